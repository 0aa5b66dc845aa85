// The leader's view of one host of a fleet.
#pragma once

#include <memory>

#include "tools/cli/drill/external/child.h"
#include "tools/cli/drill/fleet/fleet.h"

namespace dts::drill {

// Owns the ssh process to one host, and tracks the state and the latest outcome of the agent there.
// The leader owns one for each host, and polls them all from one thread.
class RemoteHost {
 public:
  enum class State : std::uint8_t {
    kPreparing,
    kReady,
    kRunning,
    // The remaining states are final.
    kFinished,  // The agent sent its result.
    kDryRunDone,
    kRefused,
    kLost,
  };

  static Result<std::unique_ptr<RemoteHost>> start(const Fleet& fleet, const std::string& host);
  RemoteHost(std::string host, Child ssh, wire::Channel channel, Fd errors);

  // None of these blocks. Every state but kRunning has a time limit.
  bool update();  // True if outcome() has changed.
  void go();
  void call_off();
  void add_interest(std::vector<pollfd>& interest) const;

  State state() const { return state_; }
  bool has_ended() const { return state_ >= State::kFinished; }
  bool has_exited();  // The host has ended, and its ssh has exited or has had its time to.
  const std::string& plan() const { return plan_; }
  // If the host refused or was lost, the verdict is aborted and the reason gives the cause.
  const HostOutcome& outcome() const { return outcome_; }

 private:
  bool on_message(const wire::Message& message);
  void check_timeouts(TimePoint now);
  void end(State state);
  void fail(State state, std::string cause);

  std::string host_;
  Child ssh_;
  wire::Channel channel_;
  Fd errors_;
  OutputTail output_tail_;  // From ssh, the login scripts and the agent's log.

  State state_ = State::kPreparing;
  std::string plan_;
  HostOutcome outcome_;
  TimePoint started_at_ = Clock::now();
  TimePoint heard_at_ = kNever;
  TimePoint called_off_at_ = kNever;
  TimePoint closed_at_ = kNever;  // When the host ended, its ssh exited or its output closed.
};

}  // namespace dts::drill
