// A worker's control socket, served by its reactor. Only the same user and root may use it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "base/fd.h"
#include "base/reactor.h"
#include "dts/admin/control/wire.h"

namespace dts::control {

using CallerId = std::uint64_t;

// Answers a Server's requests, on the worker's thread.
class Handler {
 public:
  virtual Reply on_request(CallerId caller, const Request& request) = 0;
  virtual void on_hang_up(CallerId caller) = 0;

 protected:
  ~Handler() = default;
};

// Accepts callers on a Unix socket in the run directory, and passes each request to its Handler.
// The worker's AdminHandler owns it, and only the worker's thread calls it.
class Server {
 public:
  // How many callers are served at once. Others wait in the socket's backlog.
  static constexpr std::size_t kCallersMax = 16;

  static Result<std::unique_ptr<Server>> open(Reactor& reactor, std::uint32_t worker,
                                              Handler& handler);
  ~Server();

 private:
  struct Caller;

  Server(Reactor& reactor, Handler& handler);
  void accept();
  void serve(Caller& caller);
  bool receive(Caller& caller);

  Reactor& reactor_;
  Handler& handler_;
  std::string file_;
  pid_t owner_;  // A forked child must leave the file alone.
  Fd socket_;
  Watch watch_;
  Timer retry_;
  std::list<Caller> callers_;
  CallerId last_caller_ = 0;
};

}  // namespace dts::control
