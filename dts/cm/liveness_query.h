// Asks after a peer that no link can reach, at every TCP address that it is known by.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "dts/cm/backoff.h"
#include "dts/cm/paths.h"
#include "dts/cm/port_check.h"
#include "dts/cm/worker_resources.h"

namespace dts::runtime {

// Repeats until it is destroyed. Asking changes nothing at the peer, which may only be stopped.
class LivenessQuery {
 public:
  enum class PeerStatus : std::uint8_t {
    kAlive,      // Its software answered, and has the session.
    kRestarted,  // What answers at its listen port does not have the session.
    kRefused,    // Every port of it that has ever answered now refuses.
    kPaused,     // Its host holds a question, which its software has not read.
    kSilent,     // Not even that.
  };
  // It may not destroy the liveness query.
  using Callback = std::function<void(PeerStatus)>;

  // `port_check` is null if the peers met at that listen port.
  LivenessQuery(WorkerResources& resources, const SessionParams& params, bool leads,
                std::shared_ptr<const PortCheck> port_check, Callback callback);

 private:
  struct Target {
    transport::PathSpec spec;
    AddressPair addresses;
    bool has_answered = false;  // Ever.
    bool refused = false;
    SessionRequest request;
    std::unique_ptr<transport::Dial> dial;
    TimePoint asked_at{};
  };

  void on_timer();
  void ask(Target& target);
  void on_answer(Target& target, const Result<transport::DialResult>& dialled);
  bool is_refused_everywhere() const;

  WorkerResources& resources_;
  const Key& secret_;
  std::uint64_t session_;
  std::shared_ptr<const PortCheck> port_check_;
  Callback callback_;
  std::vector<Target> targets_;  // The first is the peer's listen port.
  Backoff backoff_;
  TimePoint ask_again_at_{};
  bool paused_ = false;
  Timer timer_;
};

}  // namespace dts::runtime
