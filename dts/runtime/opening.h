// The start of a connection that the application asked for: a dial or an adopted socket, then the
// meeting.
#pragma once

#include <memory>

#include "base/fd.h"
#include "dts/runtime/meeting.h"
#include "dts/worker.h"

namespace dts::runtime {

// The answer to a HELLO that may be accepted.
transport::Answer answer_hello(ByteView ticket);
transport::Answer refusal(Reply reply);

class Opening final : private transport::Gate {
 public:
  Opening(Site& site, Doors& doors, const Meeting::Done& done)
      : site_(site), done_(done), meeting_(site, doors, done) {}

  Result<> connect(const Address& address);
  Result<> adopt(Fd socket, Role role);

  Meeting& meeting() { return meeting_; }
  const Address& peer() const { return peer_; }

 private:
  transport::Answer on_ticket(ByteView ticket, const Address& from) override;
  void on_path(ByteView ticket, std::unique_ptr<transport::Path> path, const Address& local,
               const Address& remote) override;
  transport::DialCallback then_lead();
  Result<> keep(Result<std::unique_ptr<transport::Dial>> dial);

  Site& site_;
  Meeting::Done done_;
  Meeting meeting_;
  Address peer_;
  std::unique_ptr<transport::Dial> dial_;
};

}  // namespace dts::runtime
