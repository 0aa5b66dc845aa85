// Finds out whether a peer that no link can reach still has the session.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "dts/cm/backoff.h"
#include "dts/cm/paths.h"
#include "dts/cm/port_check.h"
#include "dts/cm/worker_resources.h"

namespace dts::runtime {

// Sends ASK requests to every known TCP address of the peer, again and again until it is destroyed.
// An ASK changes nothing at the peer, so it is harmless to a peer that is only stopped. The
// PathManager owns the query, and only the worker's thread calls it.
class LivenessQuery {
 public:
  enum class PeerStatus : std::uint8_t {
    kAlive,      // The peer's process answered, and has the session.
    kRestarted,  // The process at the peer's listen port does not have the session.
    kRefused,    // Every port of the peer that has ever answered now refuses.
    kPaused,     // The peer's kernel has accepted an ASK, but its process has not read it.
    kSilent,     // Not even the peer's kernel answers.
  };
  // The callback may not destroy the query.
  using Callback = std::function<void(PeerStatus)>;

  // `port_check` is null if the handshake itself showed that the peer's listen port answers.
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
