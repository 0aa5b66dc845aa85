// One host of a fleet: its ssh, and what its agent has said.
#pragma once

#include <memory>

#include "tools/cli/drill/external/child.h"
#include "tools/cli/drill/fleet/fleet.h"

namespace dts::drill {

class RemoteHost {
 public:
  enum class State : std::uint8_t {
    kPreparing,
    kReady,
    kRunning,
    // The ends.
    kFinished,  // With a result of its own.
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
  bool has_exited();  // Its ssh has ended too, or has had time enough.
  const std::string& plan() const { return plan_; }
  // Aborted, with the cause, if it was refused or lost.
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
  OutputTail output_tail_;  // By ssh, the login and the agent's log.

  State state_ = State::kPreparing;
  std::string plan_;
  HostOutcome outcome_;
  TimePoint started_at_ = Clock::now();
  TimePoint heard_at_ = kNever;
  TimePoint called_off_at_ = kNever;
  TimePoint closed_at_ = kNever;  // When it ended, or its ssh or its output did.
};

}  // namespace dts::drill
