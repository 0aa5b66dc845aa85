// The start of a connection that the application asked for: a dial or an adopted socket, then the
// meeting.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>

#include "base/fd.h"
#include "dts/cm/dial_race.h"
#include "dts/cm/meeting.h"
#include "dts/worker.h"

namespace dts::runtime {

// The answer to a HELLO that may be accepted.
transport::Answer answer_hello(ByteView ticket);
transport::Answer refusal(Reply reply);

class Opening final : private transport::Gate, private DialRace::Owner {
 public:
  // `on_over` is as in Meeting.
  Opening(Site& site, Doors& doors, Meeting::Done done, std::function<void()> on_over);

  Result<> connect(std::span<const Address> addresses);
  Result<> adopt(Fd socket, Role role);

  // These two are as in Meeting.
  void discard(std::unique_ptr<transport::Path> path) { meetings_.back().discard(std::move(path)); }
  bool over() const { return finished_ && meetings_.back().over(); }
  const Address& peer() const { return peer_; }
  // Whether the peer's listener has answered at the address of the meeting.
  bool has_dialled() const { return race_.has_value(); }

 private:
  transport::Answer on_ticket(ByteView ticket, const Address& from) override;
  void on_path(ByteView ticket, std::unique_ptr<transport::Path> path, const Address& local,
               const Address& remote) override;
  Bytes hello(const Meeting::Target& target) override;
  void on_answer(transport::Dialled dialled, const Meeting::Target& target) override;
  void on_all_failed(const Error& why) override;

  void add_meeting();
  void on_met(Result<Agreement> agreement, std::unique_ptr<transport::Path> link);
  Result<> keep(Result<std::unique_ptr<transport::Dial>> dial);

  Site& site_;
  Doors& doors_;
  Meeting::Done done_;
  std::function<void()> on_over_;
  std::list<Meeting> meetings_;  // All but the last have failed.
  bool meeting_used_ = false;
  bool finished_ = false;
  Address peer_;
  std::optional<DialRace> race_;
  std::unique_ptr<transport::Dial> dial_;  // Over an adopted socket.
};

}  // namespace dts::runtime
