#include "dts/context/revoker.h"

#include <algorithm>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/verbs/control_pool.h"

namespace dts::runtime {
namespace {

bool is_known_to_a_device(const transport::Memory& memory) {
  return memory.keys_to_come != 0 ||
         std::ranges::any_of(memory.keys, [](const auto& keys) { return keys != 0; });
}

}  // namespace

Error Revoker::revoke(std::uint64_t id) {
  regions_.close(id);
  return detach(id);
}

void Revoker::revoke_async(std::uint64_t id, std::shared_ptr<void> owner) {
  regions_.close(id);
  RegionTable::Slot& slot = *regions_.slot(id);
  slot.owner = std::move(owner);
  bool has_begun = false;
  if_memory_allows([&] {
    auto* const pool = is_known_to_a_device(slot.memory) ? started_pool() : nullptr;
    if (pool == nullptr) return;
    const auto done = pool->submit([this, id]() -> Result<> {
      detach(id);
      return {};
    });
    has_begun = true;
    pool->await(done);  // So that memory is free at once unless the device is slow.
  });
  if (!has_begun) detach(id);
}

// After a failure the slot is not released, and so keeps its owner until the context goes.
Error Revoker::detach(std::uint64_t id) {
  Error failure;
  for (const auto& [kind, transport] : transports_) {
    const Result<> detached = transport->detach(regions_.slot(id)->memory);
    if (detached) continue;
    failure = out_of_memory();
    if_memory_allows([&] {
      failure = {detached.code(),
                 "a device may still reach the revoked region: " + detached.error().message};
    });
  }
  if (failure.code == Errc::kOk) {
    regions_.release(id);
  } else {
    log::warning("{}", failure.message);
  }
  return failure;
}

transport::verbs::ControlPool* Revoker::started_pool() {
  const std::lock_guard lock(mutex_);
  if (pool_ != nullptr) return pool_.get();
  if (auto pool = transport::verbs::ControlPool::start()) pool_ = std::move(*pool);
  return pool_.get();
}

}  // namespace dts::runtime
