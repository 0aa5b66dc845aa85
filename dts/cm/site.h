// What the parts of one worker share.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "base/out_of_memory.h"
#include "base/reactor.h"
#include "dts/context/shared.h"
#include "transports/tcp/tcp.h"
#include "transports/transport.h"

namespace dts::runtime {

class Site {
 public:
  Site(std::shared_ptr<Shared> shared, std::unique_ptr<Reactor> reactor)
      : shared_(std::move(shared)), reactor_(std::move(reactor)) {
    for (const auto& [kind, transport] : shared_->transports) {
      drivers_.push_back({kind, transport->make_driver(*reactor_)});
      if (kind != TransportKind::kTcp) polled_.push_back(drivers_.back().driver.get());
    }
  }

  const Shared& shared() const { return *shared_; }
  RegionTable& regions() const { return shared_->regions; }
  const Config& config() const { return shared_->config; }
  Reactor& reactor() const { return *reactor_; }
  TimePoint now() const { return reactor_->now(); }

  // `kind` is TCP, or the transport of one of this end's paths.
  transport::Driver& driver(TransportKind kind) const {
    return *std::ranges::find(drivers_, kind, &Entry::kind)->driver;
  }
  transport::TcpDriver& tcp() const {
    return static_cast<transport::TcpDriver&>(driver(TransportKind::kTcp));
  }

  bool poll_drivers() const try {
    bool found = false;
    for (transport::Driver* driver : polled_) found |= driver->poll();
    return found;
  } catch (const std::bad_alloc&) {
    return true;
  }
  bool drivers_may_sleep() const {
    return std::ranges::all_of(drivers_,
                               [](const Entry& entry) { return entry.driver->prepare_to_sleep(); });
  }

 private:
  struct Entry {
    TransportKind kind;
    std::unique_ptr<transport::Driver> driver;
  };

  std::shared_ptr<Shared> shared_;
  std::unique_ptr<Reactor> reactor_;
  std::vector<Entry> drivers_;
  std::vector<transport::Driver*> polled_;
};

}  // namespace dts::runtime
