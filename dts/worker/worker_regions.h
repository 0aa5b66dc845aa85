// One worker's use of its context's regions.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "base/out_of_memory.h"
#include "dts/context/region_table.h"
#include "dts/core/ports.h"

namespace dts::runtime {

// Looks regions up for a worker's sessions, and remembers which connections' peers were given each
// region's key. The worker owns it and calls it from its thread. Only on_closed() runs on the
// thread that revokes.
//
// A peer that is told of a revocation stops using the key. Otherwise its next access would end its
// RDMA link. Telling the peer only saves that switch, so it is skipped when memory is short.
class WorkerRegions final : public core::RegionLookup, private RegionTable::Watcher {
 public:
  // `alert` runs on the thread that revokes, and must lead to take_revoked().
  WorkerRegions(RegionTable& table, std::function<void()> alert)
      : table_(table), refs_(table), alert_(std::move(alert)) {}
  ~WorkerRegions() { table_.forget(*this); }

  RegionRefs& refs() { return refs_; }
  const RegionRefs& refs() const { return refs_; }

  const transport::Memory* find(std::uint64_t region, std::uint64_t token) override {
    return refs_.find(region, token);
  }

  void on_key_given(std::uint64_t region, ConnectionId connection) override {
    if_memory_allows([&] {
      const auto [holders, added] = holders_.try_emplace(region);
      if (added) table_.watch(region, *this);
      keys_.emplace(connection, region);
      holders->second.insert(connection);
    });
  }

  void forget(ConnectionId connection) {
    auto key = keys_.lower_bound({connection, 0});
    for (; key != keys_.end() && key->first == connection; key = keys_.erase(key)) {
      if (const auto holders = holders_.find(key->second); holders != holders_.end()) {
        holders->second.erase(connection);
      }
    }
  }

  // Calls `notify(connection, region)` for each key that has been revoked since the last call.
  template <typename Notify>
  void take_revoked(Notify notify) {
    std::unique_lock lock(mutex_);
    const std::vector<std::uint64_t> revoked = std::exchange(revoked_, {});
    lock.unlock();
    for (const std::uint64_t region : revoked) {
      const auto holders = holders_.extract(region);
      for (const ConnectionId connection : holders.mapped()) {
        keys_.erase({connection, region});
        notify(connection, region);
      }
    }
  }

 private:
  void on_closed(std::uint64_t region) override {
    const std::lock_guard lock(mutex_);
    if (if_memory_allows([&] { revoked_.push_back(region); })) alert_();
  }

  RegionTable& table_;
  RegionRefs refs_;
  std::function<void()> alert_;
  std::map<std::uint64_t, std::set<ConnectionId>> holders_;
  std::set<std::pair<ConnectionId, std::uint64_t>> keys_;  // The same, by connection.
  std::mutex mutex_;
  std::vector<std::uint64_t> revoked_;
};

}  // namespace dts::runtime
