// The socket at which shims reach the helper.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "frontends/preload/helper/caller.h"

namespace dts::preload {

// Accepts callers, and passes on each one's first request.
class ControlServer {
 public:
  // The handler may take the caller, to go on with the conversation. Otherwise the server keeps it
  // until it hangs up.
  using Handler = std::function<void(std::unique_ptr<Caller>& caller, Caller::Message& message)>;

  // Throws if it cannot listen. `launch` is the socket of the process that started the helper.
  ControlServer(Loop& loop, Fd launch, Handler handler);

  // Whether a process with the secret is in the middle of a conversation.
  bool is_busy() const;

 private:
  struct Entry {
    std::unique_ptr<Caller> caller;
    TimePoint deadline;  // For the first request; kNever after it.
  };

  void run();
  void accept_callers();
  bool admits(uid_t user) const;

  Loop& loop_;
  Handler handler_;
  control::Contact contact_{};
  Fd listener_;
  Task task_;
  Watch watch_;
  std::list<Entry> entries_;
};

}  // namespace dts::preload
