#include "dts/context/region_table.h"

#include <string>
#include <thread>

#include "base/out_of_memory.h"
#include "transports/memory_domain.h"

namespace dts::runtime {

Result<std::uint64_t> RegionTable::reserve() {
  const std::lock_guard lock(mutex_);
  if (free_.empty()) {
    if (owned_.size() == blocks_.size()) {
      return Error{Errc::kExhausted,
                   "a context holds at most " + std::to_string(kRegionsMax) + " regions"};
    }
    const std::size_t block = owned_.size();
    blocks_[block].store(owned_.emplace_back(std::make_unique<Block>()).get());
    for (std::size_t i = 0; i < kSlotsPerBlock; ++i) free_.push_back(block * kSlotsPerBlock + i);
  }
  const std::uint64_t id = ++serial_ * kRegionsMax + free_.front();
  free_.pop_front();
  return id;
}

void RegionTable::close(std::uint64_t id) {
  Slot& closing = *slot(id);
  closing.id.store(0);
  while (closing.refs.load() != 0) std::this_thread::yield();
  // A worker may have left a copy running. One that fails is over too.
  if (transport::MemoryDomain* domain = closing.memory.domain) {
    if_memory_allows([domain] { std::ignore = domain->wait(); });
  }
  const std::lock_guard lock(mutex_);
  while (const auto entry = watchers_.extract(id)) entry.mapped()->on_closed(id);
}

void RegionTable::watch(std::uint64_t id, Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  watchers_.emplace(id, &watcher);
}

void RegionTable::forget(const Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  std::erase_if(watchers_, [&](const auto& entry) { return entry.second == &watcher; });
}

void RegionTable::release(std::uint64_t id) {
  slot(id)->owner.reset();
  const std::lock_guard lock(mutex_);
  if_memory_allows([&] { free_.push_back(id % kRegionsMax); });  // Else the slot stays unused.
}

std::vector<std::uint64_t> RegionTable::open_ids() {
  const std::lock_guard lock(mutex_);
  std::vector<std::uint64_t> ids;
  for (const auto& block : owned_) {
    for (const Slot& each : *block) {
      if (const std::uint64_t id = each.id.load()) ids.push_back(id);
    }
  }
  return ids;
}

RegionTable::Slot* RegionTable::slot(std::uint64_t id) const {
  const std::size_t index = id % kRegionsMax;
  Block* block = blocks_[index / kSlotsPerBlock].load(std::memory_order_acquire);
  return block != nullptr ? &(*block)[index % kSlotsPerBlock] : nullptr;
}

const transport::Memory* RegionRefs::find(std::uint64_t region, std::uint64_t token) {
  RegionTable::Slot* slot = region != 0 ? table_.slot(region) : nullptr;
  if (slot == nullptr || slot->id.load() != region) return nullptr;
  if (held_.empty() || held_.back() != slot) {
    held_.push_back(slot);
    empty_ = false;
    // Either close() sees this reference, or the check below sees its store.
    slot->refs.fetch_add(1);
    if (slot->id.load() != region) return nullptr;
  }
  return slot->token == token ? &slot->memory : nullptr;
}

}  // namespace dts::runtime
