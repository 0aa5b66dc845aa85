// One other endpoint.
#pragma once

#include "frontends/libfabric/messaging/receiver.h"

namespace dts::libfabric {

// Peers owns it, until the endpoint closes.
class Peer {
 public:
  enum class State : std::uint8_t { kDialling, kOpen, kClosed, kLost };

  Peer(EndpointId its_id, Completions& completions, RegistrationCache& cache)
      : id(its_id), sender(completions, cache), receiver(sender, cache) {}

  const EndpointId id;
  std::string label = "an endpoint that dialled this one";  // For the log.
  State state = State::kDialling;
  Channel* channel = nullptr;
  Sender sender;
  Receiver receiver;
};

}  // namespace dts::libfabric
