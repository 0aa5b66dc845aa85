// Finds out, once, whether a peer's port can be reached from here at all.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "dts/cm/backoff.h"
#include "dts/cm/worker_resources.h"

namespace dts::runtime {

// Dials a peer's listen port once, while the peer is known to be alive. A firewall refuses a dial
// just as a dead process does, so LivenessQuery takes a refusal as the peer's death only at a port
// that has answered before. Connections share ownership, and only the worker's thread calls it.
class PortCheck {
 public:
  PortCheck(WorkerResources& resources, const Address& port, ByteView request)
      : timer_(resources.reactor(), [this] { finish(dial_ && dial_->host_answers()); }) {
    auto dial = resources.tcp().dial({}, {}, port, request, [this](const auto& dialled) {
      // A port that closes the connection has first accepted it.
      finish(dialled || dialled.code() == Errc::kClosed);
    });
    if (!dial) return;
    dial_ = std::move(*dial);
    timer_.arm(resources.now() + kDialTimeout);
  }

  bool has_answered() const { return answered_; }

 private:
  void finish(bool answered) {
    answered_ = answered;
    timer_.cancel();
    dial_.reset();
  }

  bool answered_ = false;
  std::unique_ptr<transport::Dial> dial_;
  Timer timer_;
};

// Lets a worker's connections to the same port share one PortCheck. Each worker owns one.
class PortChecks {
 public:
  std::shared_ptr<const PortCheck> share(WorkerResources& resources, const Address& port,
                                         ByteView request) {
    if (checks_.size() >= sweep_at_) {
      std::erase_if(checks_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * checks_.size() + 16;
    }
    std::weak_ptr<const PortCheck>& known = checks_[port.to_string()];
    std::shared_ptr<const PortCheck> check = known.lock();
    if (!check) known = check = std::make_shared<PortCheck>(resources, port, request);
    return check;
  }

 private:
  std::map<std::string, std::weak_ptr<const PortCheck>> checks_;
  std::size_t sweep_at_ = 0;
};

}  // namespace dts::runtime
