#include "transports/verbs/registrations.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "base/thread.h"

namespace dts::transport::verbs {

namespace {

constexpr int kDeregisterTries = 5;
constexpr std::chrono::milliseconds kDeregisterPause{20};

}  // namespace

template <typename Call>
void Registrations::call_unlocked(Lock& lock, Region& region, std::size_t slot, Call call) {
  ++region.calls;
  ++slots_[slot].calls;
  lock.unlock();
  call();
  lock.lock();
  --region.calls;
  --slots_[slot].calls;
  call_ended_.notify_all();
}

void Registrations::attach(Memory& memory) {
  if (memory.size == 0) return;
  Lock lock(mutex_);
  const auto [entry, added] = attached_.try_emplace(&memory);
  if (!added) return;
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    entry->second.owed[slot] = slots_[slot].device.domain != nullptr && !slots_[slot].leaving;
  }
  memory.keys_to_come += entry->second.owed.count();
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) register_owed(lock, memory, slot);
}

void Registrations::register_owed(Lock& lock, const Memory& memory, std::size_t slot) {
  const auto found = attached_.find(&memory);
  if (found == attached_.end() || !found->second.owed[slot] || slots_[slot].leaving) return;
  Region& region = found->second;
  region.owed.reset(slot);
  call_unlocked(lock, region, slot, [&] {
    region.by_slot[slot] = register_with(slot, memory);
    --memory.keys_to_come;
  });
}

Result<> Registrations::detach(Memory& memory) {
  Lock lock(mutex_);
  const auto found = attached_.find(&memory);
  if (found == attached_.end()) return {};
  Region& region = found->second;
  // A device that is added meanwhile may begin another registration.
  for (bool settled = false; !settled;) {
    call_ended_.wait(lock, [&] { return region.calls == 0; });
    memory.keys_to_come -= std::exchange(region.owed, {}).count();
    const auto held = std::ranges::find_if(region.by_slot, [](auto& mr) { return mr != nullptr; });
    settled = held == region.by_slot.end();
    if (settled) continue;
    const std::size_t slot = held - region.by_slot.begin();
    memory.keys[slot].store(0, std::memory_order_relaxed);
    Result<> freed;
    call_unlocked(lock, region, slot, [&] {
      freed = catch_out_of_memory([&] { return deregister(slots_[slot].device, *held); });
    });
    if (!freed) return freed;
  }
  attached_.erase(&memory);
  lock.unlock();
  wait_for_siw(memory);
  return {};
}

Result<> Registrations::deregister(const DeviceView& device, Owned<ibv_mr>& mr) {
  for (int tries = 1;; ++tries) {
    const int status = ibv_dereg_mr(mr.get());
    if (status == 0 || device.is_gone()) break;
    if (tries == kDeregisterTries) return call_error("ibv_dereg_mr", device.name, status);
    std::this_thread::sleep_for(kDeregisterPause);
  }
  std::ignore = mr.release();
  return {};
}

// siw does not wait for a segment that another processor is placing. It places with preemption off,
// and this returns once every processor has left such a section.
void Registrations::wait_for_siw(const Memory& memory) {
  Lock lock(siw_mutex_);
  if (written_by_siw_.erase(&memory) == 0) return;
  lock.unlock();
  syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
}

void Registrations::note_remote_key_on_siw(const Memory& memory) {
  if (!allows(memory.rights, Rights::kWrite)) return;
  const std::lock_guard lock(siw_mutex_);
  written_by_siw_.insert(&memory);
}

Result<std::size_t> Registrations::add_device(DeviceView device) {
  const std::lock_guard lock(mutex_);
  const std::size_t slot =
      std::ranges::find(slots_, nullptr, [](const Slot& each) { return each.device.domain; }) -
      slots_.begin();
  if (slot == kDevicesMax) {
    return Error{Errc::kExhausted, fmt::format("cannot use {}: a context uses at most {} devices",
                                               device.name, kDevicesMax)};
  }
  if (!attached_.empty()) {
    const auto keys = std::views::keys(attached_);
    auto registrar =
        start_thread("dts-register", [this, slot, all = std::vector(keys.begin(), keys.end())] {
          Lock own(mutex_);
          for (const Memory* memory : all) register_owed(own, *memory, slot);
        });
    if (!registrar) return registrar.error();
    slots_[slot].registrar = std::move(*registrar);
  }
  slots_[slot].device = std::move(device);
  for (auto& [memory, region] : attached_) {
    region.owed.set(slot);
    ++memory->keys_to_come;
  }
  return slot;
}

void Registrations::remove_device(std::size_t slot) {
  Lock lock(mutex_);
  Slot& leaving = slots_[slot];
  leaving.leaving = true;
  lock.unlock();
  if (leaving.registrar.joinable()) leaving.registrar.join();
  lock.lock();
  call_ended_.wait(lock, [&] { return leaving.calls == 0; });
  for (auto& [memory, region] : attached_) {
    memory->keys[slot].store(0, std::memory_order_relaxed);
    if (region.owed[slot]) --memory->keys_to_come;
    region.owed.reset(slot);
    region.by_slot[slot].reset();
  }
  leaving = {};
}

Owned<ibv_mr> Registrations::register_with(std::size_t slot, const Memory& memory) {
  // Atomics run in the target's software, so no device gets that right.
  const bool peer_writes = allows(memory.rights, Rights::kWrite);
  unsigned access = peer_writes ? IBV_ACCESS_REMOTE_WRITE : 0;
  if (allows(memory.rights, Rights::kRead)) access |= IBV_ACCESS_REMOTE_READ;
  if (memory.relaxed_ordering) access |= IBV_ACCESS_RELAXED_ORDERING;

  const std::uint64_t address = slots_[slot].device.is_siw
                                    ? reinterpret_cast<std::uintptr_t>(memory.data)
                                    : Keys(slot).address(memory, memory.data);
  const auto with = [&](unsigned flags) {
    return ibv_reg_mr_iova2(slots_[slot].device.domain, memory.data, memory.size, address, flags);
  };
  ibv_mr* region = with(access | IBV_ACCESS_LOCAL_WRITE);
  if (region == nullptr && errno == EFAULT && !peer_writes) region = with(access);  // Read-only.
  if (region != nullptr) {
    memory.keys[slot].store(Keys::pack(*region), std::memory_order_relaxed);
    return Owned<ibv_mr>(region);
  }

  // The caller has yet to count this call as ended, so nothing may throw.
  if_memory_allows([&, error_number = errno] {
    const Error error =
        pinning_error("ibv_reg_mr_iova2", slots_[slot].device.name, error_number, memory.size);
    const bool repeated = warned_of_.exchange(error.code) == error.code;
    log::write(repeated ? log::Level::kDebug : log::Level::kWarning,
               fmt::format("a region of {} bytes will be copied instead of accessed directly: {}",
                           memory.size, error.message));
  });
  return nullptr;
}

}  // namespace dts::transport::verbs
