// Receives one link's reports, and passes each to the part of the session that it is for.
#pragma once

#include <memory>
#include <vector>

#include "dts/core/session.h"

namespace dts::core {

// Its functions run inside the link's poll. They may complete operations, but they send nothing:
// they wake the session's owner, and the next run() does the sending.
class Session::Dispatcher : public SessionLink {
 public:
  Dispatcher(Session& session, PathIndex path, std::unique_ptr<transport::Link>&& link)
      : SessionLink(path, std::move(link)), session_(session) {}

  std::size_t take_frames(ByteView stream) override;
  void on_header(ByteView header, std::size_t payload_size) override;
  ByteSpan receive_buffer(std::size_t offset) override;
  void on_progress() override;
  void on_payload() override;
  void on_direct_done(std::size_t count) override;
  void on_probe_answered() override;
  void on_writable() override;
  void on_failed(const Error& error) override;
  void on_fenced() override;

 protected:
  void note_frame();
  void after_data(bool wants_turn);

  Session& session_;

 private:
  ProtocolError on_control(ByteView header);

  std::vector<std::byte> note_;  // The NOTE that is arriving, if any.
};

}  // namespace dts::core
