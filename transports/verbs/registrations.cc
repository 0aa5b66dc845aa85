#include "transports/verbs/registrations.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <thread>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/memory_domain.h"

namespace dts::transport::verbs {

namespace {

constexpr int kDeregisterTries = 5;
constexpr std::chrono::milliseconds kDeregisterPause{20};
constexpr std::chrono::seconds kRefusalPause{1};        // Between two series of such tries.
constexpr std::chrono::nanoseconds kPinTimePerByte{2};  // On a slow but healthy host.

struct Registered {
  Owned<ibv_mr> mr;
  bool is_writable = true;
};

void clear_keys(const Memory& memory, std::size_t slot) {
  memory.keys[slot].store(0, std::memory_order_relaxed);
  memory.sink_keys[slot].store(0, std::memory_order_relaxed);
}

// Atomics run in the target's software, so no device gets that right.
unsigned remote_access(const Memory& memory) {
  unsigned access = allows(memory.rights, Rights::kWrite) ? IBV_ACCESS_REMOTE_WRITE : 0;
  if (allows(memory.rights, Rights::kRead)) access |= IBV_ACCESS_REMOTE_READ;
  if (memory.relaxed_ordering) access |= IBV_ACCESS_RELAXED_ORDERING;
  return access;
}

Result<Registered> register_host_memory(const Registrations::DeviceView& device,
                                        const Memory& memory, std::uint64_t address) {
  const auto with = [&](unsigned flags) {
    return ibv_reg_mr_iova2(device.domain, memory.data, memory.size, address, flags);
  };
  if (ibv_mr* region = with(remote_access(memory) | IBV_ACCESS_LOCAL_WRITE)) {
    return Registered{Owned<ibv_mr>(region)};
  }
  // It is mapped read-only, or is a shared mapping of a file, which Linux 6.12 pins only so.
  if (errno == EFAULT && !allows(memory.rights, Rights::kWrite)) {
    if (ibv_mr* region = with(remote_access(memory))) {
      return Registered{Owned<ibv_mr>(region), /*is_writable=*/false};
    }
  }
  return pinning_error("ibv_reg_mr_iova2", device.name, errno, memory.size);
}

// As a dma-buf, or else by its address, which a peer memory module in the kernel may know.
Result<Registered> register_device_memory(const Registrations::DeviceView& device,
                                          const Memory& memory, std::uint64_t address) {
  if (memory.domain->may_move({memory.data, memory.size})) {
    return Error{Errc::kUnsupported, "it is managed memory, whose pages the GPU's driver moves"};
  }
  const unsigned access = remote_access(memory) | IBV_ACCESS_LOCAL_WRITE;
  Result<MemoryDomain::DmaBuf> dma_buf = memory.domain->export_dma_buf({memory.data, memory.size});
  if (dma_buf) {
    const Fd descriptor(dma_buf->descriptor);
    Owned<ibv_mr> region(ibv_reg_dmabuf_mr(device.domain, dma_buf->offset, memory.size, address,
                                           descriptor.get(), static_cast<int>(access)));
    if (region != nullptr) return Registered{std::move(region)};
    dma_buf = call_error("ibv_reg_dmabuf_mr", device.name, errno);
  }
  Owned<ibv_mr> region(ibv_reg_mr_iova2(device.domain, memory.data, memory.size, address, access));
  if (region != nullptr) return Registered{std::move(region)};
  const Error as_peer_memory = call_error("ibv_reg_mr_iova2", device.name, errno);
  return Error{
      Errc::kUnsupported,
      fmt::format("the NIC takes GPU memory neither as a dma-buf ({}) nor as peer memory ({})",
                  dma_buf.error().message, as_peer_memory.message)};
}

Result<Registered> register_memory(const Registrations::DeviceView& device, const Keys& keys,
                                   const Memory& memory) {
  if (!device.is_siw) {
    const std::uint64_t address = keys.address(memory, memory.data);
    return memory.domain == nullptr ? register_host_memory(device, memory, address)
                                    : register_device_memory(device, memory, address);
  }
  if (memory.domain != nullptr) {
    return Error{Errc::kUnsupported, device.name + " is software, and cannot reach GPU memory"};
  }
  return register_host_memory(device, memory, reinterpret_cast<std::uintptr_t>(memory.data));
}

}  // namespace

class Registrations::Tasks {
 public:
  template <typename Work>
  void submit(const std::shared_ptr<ControlPool>& pool, Work work) {
    results_[count_] = pool->submit([work]() -> Result<> {
      work();
      return {};
    });
    pools_[count_++] = pool;
  }
  void await(TimePoint patient_until = {}) const {
    ControlPool::WaitBudget budget{patient_until};
    for (std::size_t i = 0; i < count_; ++i) pools_[i]->await(results_[i], budget);
  }

 private:
  std::array<std::shared_ptr<ControlPool>, kDevicesMax> pools_;
  std::array<std::future<Result<>>, kDevicesMax> results_;
  std::size_t count_ = 0;
};

template <typename Call>
void Registrations::call_unlocked(Lock& lock, Region& region, std::size_t slot, Call call) {
  region.busy.set(slot);
  ++slots_[slot].calls;
  lock.unlock();
  call();
  lock.lock();
  region.busy.reset(slot);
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
  Tasks tasks;
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    if (!entry->second.owed[slot]) continue;
    tasks.submit(slots_[slot].registrars, [this, &memory, slot] {
      Lock own(mutex_);
      register_owed(own, memory, slot);
    });
  }
  lock.unlock();
  tasks.await(Clock::now() + kPinTimePerByte * memory.size);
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
  Result<> result;
  std::bitset<kDevicesMax> refused;
  // A device that is added meanwhile may begin another registration.
  while (true) {
    call_ended_.wait(lock, [&] { return region.is_idle(); });
    memory.keys_to_come -= std::exchange(region.owed, {}).count();
    std::size_t slot = 0;
    while (slot < kDevicesMax && (region.by_slot[slot] == nullptr || refused[slot])) ++slot;
    if (slot == kDevicesMax) break;
    if (Result<> freed = deregister(lock, memory, region, slot); !freed) {
      refused.set(slot);
      result = std::move(freed);
    }
  }
  if (!result) return result;
  attached_.erase(&memory);
  lock.unlock();
  wait_for_siw(memory);
  return {};
}

void Registrations::detach_async(Memory& memory, const std::shared_ptr<void>& hold) {
  Lock lock(mutex_);
  const auto found = attached_.find(&memory);
  if (found == attached_.end() || found->second.hold != nullptr) return;
  Region& region = found->second;
  memory.keys_to_come -= std::exchange(region.owed, {}).count();
  Tasks tasks;
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    // A device that is leaving frees all that it holds.
    if (slots_[slot].leaving || (!region.busy[slot] && region.by_slot[slot] == nullptr)) continue;
    tasks.submit(slots_[slot].registrars,
                 [this, &memory, &region, slot] { keep_deregistering(memory, region, slot); });
    region.freeing.set(slot);
  }
  // Last, so that after an exception the tasks leave the region to detach().
  region.hold = hold;
  if (forget_if_freed(lock, memory, region)) return;
  lock.unlock();
  tasks.await();  // So that the memory is free at once unless a device is slow.
}

void Registrations::keep_deregistering(const Memory& memory, Region& region, std::size_t slot) {
  Lock lock(mutex_);
  call_ended_.wait(lock, [&] { return !region.busy[slot]; });
  const auto may_try = [&] { return region.hold != nullptr && !slots_[slot].leaving; };
  for (bool has_warned = false; region.by_slot[slot] != nullptr && may_try();) {
    const Result<> freed = deregister(lock, memory, region, slot);
    if (freed) break;
    if (!std::exchange(has_warned, true)) {
      lock.unlock();
      if_memory_allows([&] {
        log::warning("a revoked region is kept until its device lets go: {}",
                     freed.error().message);
      });
      lock.lock();
    }
    call_ended_.wait_for(lock, kRefusalPause, [&] { return !may_try(); });
  }
  region.freeing.reset(slot);
  call_ended_.notify_all();
  forget_if_freed(lock, memory, region);
}

// Ends a detach_async() that no device holds up any more. If it returns true, it has unlocked.
bool Registrations::forget_if_freed(Lock& lock, const Memory& memory, Region& region) {
  if (region.hold == nullptr || !region.is_idle() ||
      std::ranges::any_of(region.by_slot, [](const auto& mr) { return mr != nullptr; })) {
    return false;
  }
  const std::shared_ptr<void> hold = std::move(region.hold);
  attached_.erase(&memory);
  lock.unlock();
  wait_for_siw(memory);
  return true;
}

Result<> Registrations::deregister(Lock& lock, const Memory& memory, Region& region,
                                   std::size_t slot) {
  clear_keys(memory, slot);
  const DeviceView& device = slots_[slot].device;
  Owned<ibv_mr>& mr = region.by_slot[slot];
  int status = 0;
  call_unlocked(lock, region, slot, [&] {
    for (int tries = 1;; ++tries) {
      status = ibv_dereg_mr(mr.get());
      if (status == 0 || device.is_gone()) std::ignore = mr.release();
      if (mr == nullptr || tries == kDeregisterTries) return;
      std::this_thread::sleep_for(kDeregisterPause);
    }
  });
  if (mr == nullptr) return {};
  return catch_out_of_memory(
      [&]() -> Result<> { return call_error("ibv_dereg_mr", device.name, status); });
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
  const auto keys = std::views::keys(attached_);
  auto register_earlier = [this, slot, all = std::vector(keys.begin(), keys.end())] {
    Lock own(mutex_);
    for (const Memory* memory : all) register_owed(own, *memory, slot);
  };
  auto registrars = ControlPool::start();
  if (!registrars) return registrars.error();
  (*registrars)->post(std::move(register_earlier));
  slots_[slot].registrars = std::move(*registrars);
  slots_[slot].device = std::move(device);
  for (auto& [memory, region] : attached_) {
    if (region.hold != nullptr) continue;
    region.owed.set(slot);
    ++memory->keys_to_come;
  }
  return slot;
}

void Registrations::remove_device(std::size_t slot) {
  Lock lock(mutex_);
  Slot& leaving = slots_[slot];
  leaving.leaving = true;
  call_ended_.notify_all();
  lock.unlock();
  leaving.registrars->stop();
  lock.lock();
  call_ended_.wait(lock, [&] { return leaving.calls == 0; });
  for (auto& [memory, region] : attached_) {
    clear_keys(*memory, slot);
    if (region.owed[slot]) --memory->keys_to_come;
    region.owed.reset(slot);
  }
  // The table may change during each call, so the search goes round until it finds nothing.
  for (bool found = true; std::exchange(found, false);) {
    call_ended_.wait(lock, [&] { return leaving.calls == 0; });
    for (auto next = attached_.begin(); next != attached_.end(); ++next) {
      Region& region = next->second;
      if (leaving.calls != 0 || region.by_slot[slot] == nullptr) continue;
      found = true;
      const Memory* const memory = next->first;
      Owned<ibv_mr> mr = std::move(region.by_slot[slot]);
      call_unlocked(lock, region, slot, [&] { mr.reset(); });
      next = attached_.find(memory);
    }
    found |= leaving.calls != 0;
  }
  leaving = {};
  for (auto next = attached_.begin(); next != attached_.end();) {
    if (forget_if_freed(lock, *next->first, next->second)) {
      lock.lock();
      next = attached_.begin();
    } else {
      ++next;
    }
  }
}

// The caller has yet to count this call as ended, so nothing may throw.
Owned<ibv_mr> Registrations::register_with(std::size_t slot, const Memory& memory) {
  Registered region;
  if_memory_allows([&] {
    Result<Registered> made = register_memory(slots_[slot].device, Keys(slot), memory);
    if (made) return std::swap(region, *made);
    const Error& failure = made.error();
    const bool repeated = warned_of_.exchange(failure.code) == failure.code;
    log::write(repeated ? log::Level::kDebug : log::Level::kWarning,
               fmt::format("a region of {} bytes will be copied instead of accessed directly: {}",
                           memory.size, failure.message));
  });
  if (region.mr == nullptr) return nullptr;
  const std::uint64_t keys = Keys::pack(*region.mr);
  if (region.is_writable) memory.sink_keys[slot].store(keys, std::memory_order_relaxed);
  memory.keys[slot].store(keys, std::memory_order_relaxed);
  return std::move(region.mr);
}

}  // namespace dts::transport::verbs
