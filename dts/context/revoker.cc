#include "dts/context/revoker.h"

#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

// Releases a region's slot when the last transport has finished with it.
struct Release {
  explicit Release(RegionTable& table) : regions(table) {}
  ~Release() {
    if (id != 0) regions.release(id);
  }

  RegionTable& regions;
  std::uint64_t id = 0;
};

}  // namespace

Error Revoker::revoke(std::uint64_t id) {
  regions_.close(id);
  return detach(id);
}

void Revoker::revoke_async(std::uint64_t id, std::shared_ptr<void> owner) {
  regions_.close(id);
  RegionTable::Slot& slot = *regions_.slot(id);
  slot.owner = std::move(owner);
  const bool has_begun = if_memory_allows([&] {
    const auto release = std::make_shared<Release>(regions_);
    for (const auto& [kind, transport] : transports_) transport->detach_async(slot.memory, release);
    release->id = id;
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

}  // namespace dts::runtime
