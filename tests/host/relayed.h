// Two real workers whose first path goes through a relay.
#pragma once

#include "tests/host/relay.h"
#include "tests/host/rig.h"

namespace dts::test {

// The first path is the dialled address, and so goes through the relay.
inline const std::string kOnePath = "paths: [{name: main, transport: tcp}]\n";
inline const std::string kTwoPaths =
    "paths: [{name: main, transport: tcp}, {name: spare, transport: tcp, address: 127.0.0.2}]\n";

class Relayed : public Rig {
 protected:
  void start(const std::string& yaml, std::string_view at = "127.0.0.1:0") {
    client = &add_end(config_of(yaml));
    server = &add_end(config_of(yaml));
    listener = server->worker->listen(address_of(at)).value();
    relay.emplace(listener.address);
    also_poll_ = [this] { relay->poll(); };
    connect(*client, relay->address(), *server);
    shared = server->context.register_region(target).value();
  }

  End* client = nullptr;
  End* server = nullptr;
  ListenerInfo listener;
  std::optional<Relay> relay;
  Bytes& source = keep(pattern(1 << 20, 1));
  Bytes& target = keep(Bytes(1 << 20));
  Region shared;
};

}  // namespace dts::test
