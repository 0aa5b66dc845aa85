// Makes the program accept a connection that was opened over dts.
#pragma once

#include <functional>

#include "frontends/preload/helper/loop.h"
#include "frontends/preload/helper/sockets.h"
#include "frontends/preload/stream/discovery.h"

namespace dts::preload {

// While the client's own network is down, no SYN reaches the listener. So the helper connects to it
// from this host, and the shim replaces that connection when the program accepts it. A stand-in
// carries no bytes, so a program that accepts it behind the shim's back gets only an empty stream.
class StandIn {
 public:
  // `report` is called with true once the listener has the connection. It is called with false if
  // the connection fails or is closed, and may then destroy this object.
  StandIn(Loop& loop, const Address& listener, std::function<void(bool is_open)> report);

  // The stand-in's own addresses.
  const Tuple& tuple() const { return tuple_; }

 private:
  void run();

  Fd socket_;
  Tuple tuple_;
  std::function<void(bool)> report_;
  Task task_;
  Watch watch_;
  bool is_open_ = false;
};

}  // namespace dts::preload
