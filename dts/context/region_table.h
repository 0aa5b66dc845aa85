// A context's regions, which any thread may add or revoke while workers look them up with no lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "dts/core/ports.h"
#include "dts/error.h"
#include "transports/memory.h"

namespace dts::runtime {

// Maps a region's id to its memory. The context owns it, and any thread may call it. Workers look
// regions up through RegionRefs, and close() waits until they have released their references.
class RegionTable {
 public:
  static constexpr std::size_t kRegionsMax = std::size_t{1} << 20;

  // A slot is never freed before the table. So a stale id or pointer is safe to follow, and finds
  // that the slot's `id` no longer matches.
  struct Slot {
    std::atomic<std::uint64_t> id{0};  // 0 unless it is open to peers.
    std::atomic<std::uint32_t> refs{0};
    std::uint64_t token = 0;
    transport::Memory memory;
    std::shared_ptr<void> owner;  // Keeps the memory of a region that is being revoked.
  };

  // A region's life: reserve(), fill the slot, store its id; then close(), and release().
  Result<std::uint64_t> reserve();
  // Returns once no worker can touch the memory.
  void close(std::uint64_t id);
  void release(std::uint64_t id);

  Slot* slot(std::uint64_t id) const;
  std::vector<std::uint64_t> open_ids();

  // Is called once when a watched region closes, on the thread that closes it.
  class Watcher {
   public:
    virtual void on_closed(std::uint64_t id) = 0;

   protected:
    ~Watcher() = default;
  };
  // The caller must hold a reference to the region, so that close() cannot miss the watcher.
  void watch(std::uint64_t id, Watcher& watcher);
  void forget(const Watcher& watcher);

 private:
  static constexpr std::size_t kSlotsPerBlock = 256;
  using Block = std::array<Slot, kSlotsPerBlock>;

  std::array<std::atomic<Block*>, kRegionsMax / kSlotsPerBlock> blocks_{};
  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> owned_;
  std::deque<std::size_t> free_;
  std::unordered_multimap<std::uint64_t, Watcher*> watchers_;
  std::uint64_t serial_ = 0;
};

// One worker's references to the regions that it is touching. Only that worker's thread uses it.
// The worker releases them before it sleeps or returns to the application, so a revocation never
// waits for a peer.
class RegionRefs {
 public:
  explicit RegionRefs(const RegionTable& table) : table_(table) {}

  const transport::Memory* find(std::uint64_t region, std::uint64_t token);
  bool empty() const { return empty_; }
  void release() {
    for (RegionTable::Slot* slot : held_) slot->refs.fetch_sub(1, std::memory_order_release);
    held_.clear();
    empty_ = true;
  }

 private:
  const RegionTable& table_;
  std::vector<RegionTable::Slot*> held_;
  bool empty_ = true;  // Every poll asks, and this is cheaper than held_.empty().
};

}  // namespace dts::runtime
