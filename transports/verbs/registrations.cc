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
  std::array<std::shared_ptr<ControlPool>, kDevicesMax> pools;
  std::array<std::future<Result<>>, kDevicesMax> results;
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    if (!entry->second.owed[slot]) continue;
    pools[slot] = slots_[slot].registrars;
    results[slot] = pools[slot]->submit([this, &memory, slot]() -> Result<> {
      Lock own(mutex_);
      register_owed(own, memory, slot);
      return {};
    });
  }
  lock.unlock();
  const TimePoint patient_until = Clock::now() + kPinTimePerByte * memory.size;
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    if (pools[slot] != nullptr) pools[slot]->await(results[slot], patient_until);
  }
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
    clear_keys(memory, slot);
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
