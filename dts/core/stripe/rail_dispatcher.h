// Receives one link's reports in a session that stripes.
#pragma once

#include "dts/core/dispatcher.h"

namespace dts::core {

// Takes those that are for the link's rail, and leaves the rest to the Dispatcher.
class Session::RailDispatcher final : public Dispatcher {
 public:
  using Dispatcher::Dispatcher;

  void on_header(ByteView header, std::size_t payload_size) override;
  ByteSpan receive_buffer(std::size_t offset) override;
  void on_payload() override;
  void on_direct_done(std::size_t count) override;
  void on_failed(const Error& error) override;

 private:
  bool is_in_chunk() const { return rail->arriving != FrameType{}; }
  // Once this is false it stays so, and so no frame is taken only in part.
  bool takes_chunks() const { return state == State::kUp && !session_.ending(); }
};

}  // namespace dts::core
