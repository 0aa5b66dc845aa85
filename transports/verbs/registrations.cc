#include "transports/verbs/registrations.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::transport::verbs {

void Registrations::attach(Memory& memory) {
  if (memory.size == 0) return;
  const std::lock_guard lock(mutex_);
  if (attached_.contains(&memory)) return;
  Regions& regions = attached_[&memory];
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    if (slots_[slot].domain != nullptr) regions[slot] = register_with(slot, memory);
  }
}

void Registrations::detach(Memory& memory) {
  std::unique_lock lock(mutex_);
  const auto found = attached_.find(&memory);
  if (found == attached_.end()) return;
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    if (found->second[slot]) memory.keys[slot].store(0, std::memory_order_relaxed);
  }
  attached_.erase(found);
  if (written_by_siw_.erase(&memory) == 0) return;
  lock.unlock();
  // siw does not wait for a segment that another processor is placing. It places with preemption
  // off, and this returns once every processor has left such a section.
  syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
}

void Registrations::note_grant_on_siw(const Memory& memory) {
  if (!allows(memory.rights, Rights::kWrite)) return;
  const std::lock_guard lock(mutex_);
  if (attached_.contains(&memory)) written_by_siw_.insert(&memory);
}

Result<std::size_t> Registrations::add_device(ibv_pd& domain, const std::string& name,
                                              bool is_siw) {
  const std::lock_guard lock(mutex_);
  for (std::size_t slot = 0; slot < kDevicesMax; ++slot) {
    if (slots_[slot].domain != nullptr) continue;
    slots_[slot] = {&domain, name, is_siw};
    for (auto& [memory, regions] : attached_) regions[slot] = register_with(slot, *memory);
    return slot;
  }
  return Error{Errc::kExhausted,
               fmt::format("cannot use {}: a context uses at most {} devices", name, kDevicesMax)};
}

void Registrations::remove_device(std::size_t slot) {
  const std::lock_guard lock(mutex_);
  for (auto& [memory, regions] : attached_) {
    memory->keys[slot].store(0, std::memory_order_relaxed);
    regions[slot].reset();
  }
  slots_[slot] = {};
}

Owned<ibv_mr> Registrations::register_with(std::size_t slot, const Memory& memory) {
  // Atomics run in the target's software, so no device gets that right.
  const bool peer_writes = allows(memory.rights, Rights::kWrite);
  unsigned access = peer_writes ? IBV_ACCESS_REMOTE_WRITE : 0;
  if (allows(memory.rights, Rights::kRead)) access |= IBV_ACCESS_REMOTE_READ;
  if (memory.relaxed_ordering) access |= IBV_ACCESS_RELAXED_ORDERING;

  const std::uint64_t address = slots_[slot].is_siw ? reinterpret_cast<std::uintptr_t>(memory.data)
                                                    : Keys(slot).address(memory, memory.data);
  const auto with = [&](unsigned flags) {
    return ibv_reg_mr_iova2(slots_[slot].domain, memory.data, memory.size, address, flags);
  };
  ibv_mr* region = with(access | IBV_ACCESS_LOCAL_WRITE);
  if (region == nullptr && errno == EFAULT && !peer_writes) region = with(access);  // Read-only.
  if (region != nullptr) {
    memory.keys[slot].store(Keys::pack(*region), std::memory_order_relaxed);
    return Owned<ibv_mr>(region);
  }

  // A device's slot is half made here, so nothing may throw.
  if_memory_allows([&, error_number = errno] {
    const Error error =
        pinning_error("ibv_reg_mr_iova2", slots_[slot].name, error_number, memory.size);
    const bool repeated = std::exchange(warned_of_, error.code) == error.code;
    log::write(repeated ? log::Level::kDebug : log::Level::kWarning,
               fmt::format("a region of {} bytes will be copied instead of accessed directly: {}",
                           memory.size, error.message));
  });
  return nullptr;
}

}  // namespace dts::transport::verbs
