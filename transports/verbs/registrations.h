// Keeps every attached region registered with every device in use.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "transports/memory.h"
#include "transports/verbs/handles.h"

namespace dts::transport::verbs {

// One device's view of regions. It is good while that device has its slot.
class Keys {
 public:
  explicit Keys(std::size_t slot) : slot_(slot), page_mask_(~(page_bytes() - 1)) {}

  // Both keys, or 0 if the region is not registered there.
  std::uint64_t of(const Memory& memory) const {
    return memory.keys[slot_].load(std::memory_order_relaxed);
  }
  static std::uint64_t pack(const ibv_mr& mr) { return std::uint64_t{mr.rkey} << 32 | mr.lkey; }
  static std::uint32_t local(std::uint64_t keys) { return static_cast<std::uint32_t>(keys); }
  static std::uint32_t remote(std::uint64_t keys) { return static_cast<std::uint32_t>(keys >> 32); }

  // The device knows a region only by these addresses, in local requests too. The kernel wants
  // each to have the same offset in its page as the byte has.
  std::uint64_t address(const Memory& memory, const std::byte* byte) const {
    return memory.remote_base + (reinterpret_cast<std::uintptr_t>(byte) -
                                 (reinterpret_cast<std::uintptr_t>(memory.data) & page_mask_));
  }

 private:
  std::size_t slot_;
  std::uintptr_t page_mask_;
};

// Thread-safe. Transports may share it, and then each may attach and detach the same region.
class Registrations : public std::enable_shared_from_this<Registrations> {
 public:
  void attach(Memory& memory);
  void detach(Memory& memory);
  void note_grant_on_siw(const Memory& memory);

  // Returns the device's slot in Memory::keys. A device gives it back only after its last path has
  // gone, and the keys are cleared then, so no path ever reads another device's.
  // siw knows a region only by its virtual addresses, whatever it is told.
  Result<std::size_t> add_device(ibv_pd& domain, const std::string& name, bool is_siw);
  void remove_device(std::size_t slot);

 private:
  struct Slot {
    ibv_pd* domain = nullptr;
    std::string name;
    bool is_siw = false;
  };
  using Regions = std::array<Owned<ibv_mr>, kDevicesMax>;

  Owned<ibv_mr> register_with(std::size_t slot, const Memory& memory);

  std::mutex mutex_;
  std::array<Slot, kDevicesMax> slots_;
  std::unordered_map<const Memory*, Regions> attached_;
  std::unordered_set<const Memory*> written_by_siw_;
  Errc warned_of_ = Errc::kOk;
};

}  // namespace dts::transport::verbs
