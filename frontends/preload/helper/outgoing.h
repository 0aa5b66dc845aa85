// One connection that the program makes, from its connect() to its end.
#pragma once

#include <functional>
#include <memory>

#include "frontends/preload/helper/search.h"
#include "frontends/preload/helper/served_socket.h"

namespace dts::preload {

// The first connection to a server must be protected too, and a socket can be replaced only inside
// connect(). So unless the server is known in time to have no helper, the program gets a local
// socket, whose connect ends when the real one does.
class Outgoing {
 public:
  // Replies to a kConnect. Null if the helper leaves the socket to the program.
  static std::unique_ptr<Outgoing> begin(Services& services, Dialler& dialler,
                                         std::unique_ptr<Caller>& caller, Caller::Message& message);

  Outgoing(Services& services, Dialler& dialler, std::unique_ptr<Caller> caller, Fd network,
           const Tuple& tuple, const control::Request& request, bool has_route);
  ~Outgoing();

  StreamId id() const { return id_; }
  Delivery delivery() const { return served_.delivery(); }

  // Called last, from its own task. It must destroy this object.
  std::function<void()> on_end;

 private:
  enum class Phase : std::uint8_t {
    kInvited,     // The shim is about to connect.
    kDeciding,    // The shim waits to hear whether it gets a local socket.
    kReplacing,   // It has been sent one.
    kConnecting,  // The program has that, and waits for the connect to end.
    kRelaying,
    kOver,
  };

  void run();
  void await(control::Ask ask, Phase next);
  void decide();
  void leave_plain(std::string_view reason);
  void finish_connect();
  void connected(Fd network);
  void fail(int error);
  void relay();

  Services& services_;
  const StreamId id_;
  Task task_;
  std::unique_ptr<Caller> caller_;
  Fd network_;
  Watch watch_;
  const Tuple tuple_;
  const pid_t pid_;
  const int descriptor_;
  const bool blocking_;
  const bool has_route_;
  const TimePoint began_;
  Phase phase_ = Phase::kInvited;
  int error_ = 0;  // Of the real connect.
  std::unique_ptr<Search> search_;
  ServedSocket served_;
};

}  // namespace dts::preload
