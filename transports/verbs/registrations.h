// Keeps every attached region registered with every device in use.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "transports/memory.h"
#include "transports/verbs/control_pool.h"
#include "transports/verbs/handles.h"

namespace dts::transport::verbs {

// Looks up a region's keys and addresses on one device. It is a plain value, valid for as long as
// that device has its slot in Memory::keys.
class Keys {
 public:
  explicit Keys(std::size_t slot) : slot_(slot), page_mask_(~(page_bytes() - 1)) {}

  // Both keys, or 0 if the region is not registered there.
  std::uint64_t of(const Memory& memory) const {
    return memory.keys[slot_].load(std::memory_order_relaxed);
  }
  // The same, for a put from the region or a get into it.
  std::uint64_t of(const Memory& memory, ibv_wr_opcode opcode) const {
    return (opcode == IBV_WR_RDMA_READ ? memory.sink_keys : memory.keys)[slot_].load(
        std::memory_order_relaxed);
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

// Owns the memory registrations of a context. Any thread may call it. Transports may share it, and
// then each may attach and detach the same region.
//
// Pinning a large region takes seconds, and a sick device may never answer. So each device has
// threads that do nothing but register and deregister, and no region is pinned under the lock.
class Registrations : public std::enable_shared_from_this<Registrations> {
 public:
  struct DeviceView {
    ibv_pd* domain = nullptr;
    std::string name;
    bool is_siw = false;  // siw knows a region only by its virtual addresses, whatever it is told.
    std::function<bool()> is_gone;  // It then touches no memory, whatever its verbs return.
  };

  // As in Transport.
  void attach(Memory& memory);
  Result<> detach(Memory& memory);
  void detach_async(Memory& memory, const std::shared_ptr<void>& hold);
  // A peer may now write the region through siw, so detach() must wait for siw too.
  void note_remote_key_on_siw(const Memory& memory);

  // Returns the device's slot in Memory::keys. A device gives it back only after its last link has
  // gone, and the keys are cleared then, so no link ever reads another device's.
  Result<std::size_t> add_device(DeviceView device);
  void remove_device(std::size_t slot);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Slot {
    DeviceView device;
    bool leaving = false;
    unsigned calls = 0;  // Verbs calls that are under way on its domain, outside the lock.
    std::shared_ptr<ControlPool> registrars;
  };
  struct Region {
    std::array<Owned<ibv_mr>, kDevicesMax> by_slot;
    std::bitset<kDevicesMax> owed;  // The slots that have yet to begin registering it.
    std::bitset<kDevicesMax> busy;  // Those that are making a verbs call for it, outside the lock.
    std::bitset<kDevicesMax> freeing;  // Those that have a task of detach_async() for it.
    std::shared_ptr<void> hold;        // From detach_async().

    bool is_idle() const { return busy.none() && freeing.none(); }
  };
  // A task in each of several devices' threads.
  class Tasks;

  template <typename Call>
  void call_unlocked(Lock& lock, Region& region, std::size_t slot, Call call);
  void register_owed(Lock& lock, const Memory& memory, std::size_t slot);
  Owned<ibv_mr> register_with(std::size_t slot, const Memory& memory);
  Result<> deregister(Lock& lock, const Memory& memory, Region& region, std::size_t slot);
  void keep_deregistering(const Memory& memory, Region& region, std::size_t slot);
  bool forget_if_freed(Lock& lock, const Memory& memory, Region& region);
  void wait_for_siw(const Memory& memory);

  std::mutex mutex_;
  std::condition_variable call_ended_;
  std::array<Slot, kDevicesMax> slots_;
  std::unordered_map<const Memory*, Region> attached_;
  std::atomic<Errc> warned_of_ = Errc::kOk;
  std::mutex siw_mutex_;  // Apart from mutex_, because workers take it.
  std::unordered_set<const Memory*> written_by_siw_;
};

}  // namespace dts::transport::verbs
