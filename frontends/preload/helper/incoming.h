// One connection that the program has accepted from a client with a helper.
#pragma once

#include <functional>
#include <memory>

#include "frontends/preload/helper/served_socket.h"
#include "frontends/preload/stream/discovery.h"

namespace dts::preload {

// Gives the program a local socket, and offers the stream to the client's helper.
class Incoming {
 public:
  // Gives the connection from the client's helper, if there is one.
  using FindPeer = std::function<Peer*()>;

  Incoming(Services& services, StreamId id, bool is_stand_in, FindPeer find_peer);
  ~Incoming();

  // Replies to a kAccept with a local socket, and takes the caller and the accepted socket. False,
  // having taken nothing, if it cannot make one.
  bool begin(std::unique_ptr<Caller>& caller, Fd& accepted, const Tuple& tuple, int descriptor);
  // Call it when the client's helper has connected.
  void wake() { task_.schedule(); }
  Delivery delivery() const { return served_.delivery(); }

  // Called last, from its own task. It must destroy this object.
  std::function<void()> on_end;

 private:
  // Returns false once the connection is over.
  bool run();

  const StreamId id_;
  const bool is_stand_in_;
  FindPeer find_peer_;
  Task task_;
  std::unique_ptr<Caller> caller_;
  Fd network_;
  ConnectionId offered_to_{};
  ServedSocket served_;
};

}  // namespace dts::preload
