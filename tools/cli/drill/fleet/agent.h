// The far end of a drill over several hosts.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "tools/cli/drill/fleet/wire.h"
#include "tools/cli/drill/outcome.h"

namespace dts::drill {

// Speaks the protocol of wire.h on the standard input and output of `dts drill --agent`.
// run_as_agent() owns it and calls it from the main thread. Its own thread does all the I/O, so
// heartbeats go on while the drill blocks.
class Agent {
 public:
  explicit Agent(const std::atomic<bool>& signalled);
  ~Agent();  // Waits a bounded time for the last message to be written.

  // True once the leader has called the drill off, gone or fallen silent, or after a signal.
  const std::atomic<bool>& stop() const { return stop_; }

  // These two block until the leader's message arrives or stop() becomes true.
  Result<Request> await_request();
  bool await_go();

  void send(std::string_view kind, std::string_view text = {});
  // Rate-limited, and dropped while output is backed up.
  void send_progress(const HostOutcome& host);
  void send_result(HostOutcome host);
  void send_refusal(std::string_view cause);

 private:
  void io_loop();
  void on_message(const wire::Message& message);
  void give_up(std::string cause);

  const std::atomic<bool>& signalled_;
  std::atomic<bool> stop_ = false;

  std::mutex mutex_;  // For all below. It is never held across a wait.
  std::condition_variable changed_;
  wire::Channel channel_;
  Request request_;
  bool begun_ = false;
  bool going_ = false;
  std::string stop_cause_;
  TimePoint progress_due_at_;
  TimePoint flush_deadline_ = kNever;

  std::thread thread_;
};

}  // namespace dts::drill
