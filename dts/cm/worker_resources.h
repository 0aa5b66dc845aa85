// What the parts of one worker share.
#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "base/out_of_memory.h"
#include "base/reactor.h"
#include "dts/cm/nic_lookup.h"
#include "dts/context/context_impl.h"
#include "transports/tcp/tcp.h"
#include "transports/transport.h"

namespace dts::runtime {

// A worker's reactor, its TransportWorker for each transport, and a reference to its context. The
// worker owns it, and it outlives the worker's other parts. Only the worker's thread uses it.
class WorkerResources {
 public:
  WorkerResources(std::shared_ptr<ContextImpl> context, std::unique_ptr<Reactor> reactor)
      : context_(std::move(context)), reactor_(std::move(reactor)) {
    for (const auto& [kind, transport] : context_->transports) {
      transports_.push_back({kind, transport->make_worker(*reactor_)});
      if (kind != TransportKind::kTcp) polled_.push_back(transports_.back().transport_worker.get());
    }
  }

  const ContextImpl& context() const { return *context_; }
  RegionTable& regions() const { return context_->regions; }
  const Config& config() const { return context_->config; }
  Reactor& reactor() const { return *reactor_; }
  TimePoint now() const { return reactor_->now(); }
  NicLookup& nics() const { return nics_; }
  // The names of the paths and interfaces that an operator has drained on this host.
  const std::set<std::string>& drained() const { return drained_; }
  void set_drained(std::set<std::string> names) { drained_ = std::move(names); }

  // `kind` is TCP, or the transport of one of this end's paths.
  transport::TransportWorker& transport_worker(TransportKind kind) const {
    return *std::ranges::find(transports_, kind, &Entry::kind)->transport_worker;
  }
  transport::TcpWorker& tcp() const {
    return static_cast<transport::TcpWorker&>(transport_worker(TransportKind::kTcp));
  }

  // Returns whether any transport found work. One that runs out of memory counts as having found
  // some, so that the worker polls again instead of sleeping.
  bool poll_transports() const try {
    bool found = false;
    for (transport::TransportWorker* transport_worker : polled_) found |= transport_worker->poll();
    return found;
  } catch (const std::bad_alloc&) {
    return true;
  }
  bool transports_may_sleep() const {
    return std::ranges::all_of(
        transports_, [](const Entry& entry) { return entry.transport_worker->prepare_to_sleep(); });
  }

 private:
  struct Entry {
    TransportKind kind;
    std::unique_ptr<transport::TransportWorker> transport_worker;
  };

  std::shared_ptr<ContextImpl> context_;
  std::unique_ptr<Reactor> reactor_;
  std::vector<Entry> transports_;
  std::vector<transport::TransportWorker*> polled_;
  mutable NicLookup nics_;  // Only a cache.
  std::set<std::string> drained_;
};

}  // namespace dts::runtime
