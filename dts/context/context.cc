#include "dts/context.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/mappings.h"
#include "base/numa.h"
#include "base/out_of_memory.h"
#include "dts/context/context_impl.h"
#include "dts/core/buffer_access.h"

namespace dts {
namespace {

std::string_view name_of(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::kHost:
      return "host";
    case MemoryKind::kCuda:
      return "CUDA";
    case MemoryKind::kRocm:
      return "ROCm";
    case MemoryKind::kDmaBuf:
      return "dma-buf";
  }
  return "this kind of";
}

}  // namespace

Result<Context> Context::create() {
  return catch_out_of_memory([&]() -> Result<Context> {
    const auto config = Config::from_environment();
    if (!config) return config.error();
    return create(*config);
  });
}

Result<Context> Context::create(const Config& config) {
  return catch_out_of_memory([&]() -> Result<Context> {
    if (auto valid = config.validate(); !valid) return valid.error();
    if (auto ready = runtime::init_secrets(); !ready) return ready.error();
    std::optional<runtime::Key> key;
    if (!config.key_file.empty()) {
      const auto loaded = runtime::load_key_file(config.key_file);
      if (!loaded) return loaded.error();
      key = *loaded;
    }
    return Context({new runtime::ContextImpl(config, key),
                    runtime::delete_unless_inherited<runtime::ContextImpl>});
  });
}

const Config& Context::config() const { return impl_->config; }

Result<Region> Context::register_region(Buffer memory, const RegionOptions& options) const {
  return catch_out_of_memory([&]() -> Result<Region> {
    if (impl_->process.is_inherited()) return runtime::inherited_error();
    if (options.kind != MemoryKind::kHost) {
      return Error{Errc::kUnsupported, std::string(name_of(options.kind)) +
                                           " memory is not supported; only host memory is"};
    }
    if (memory.data() == nullptr || memory.size() == 0) {
      return Error{Errc::kInvalidArgument, "a region needs at least one byte of memory"};
    }
    const bool peers_write = (options.rights & (Rights::kWrite | Rights::kAtomic)) != Rights::kNone;
    if (auto mapped = check_mapping({memory.data(), memory.size()}, peers_write); !mapped) {
      return mapped.error();
    }
    const auto id = impl_->regions.reserve();
    if (!id) return id.error();

    runtime::RegionTable::Slot& slot = *impl_->regions.slot(*id);
    slot.token = runtime::random_u64();
    slot.memory.data = memory.data();
    slot.memory.size = memory.size();
    slot.memory.rights = options.rights & Rights::kAll;
    slot.memory.relaxed_ordering = options.relaxed_ordering;
    slot.memory.numa_node = impl_->uses_rdma() ? numa_node_of_memory(memory.data()) : -1;
    // Aligned to the largest page, and far from overflow.
    slot.memory.remote_base = runtime::random_u64() >> 32 << 30;

    Region region;  // Its destructor frees the slot if a transport runs out of memory.
    region.impl_ = impl_;
    region.memory_ = &slot.memory;
    region.slice_ = {*id, slot.token, 0, memory.size(), slot.memory.rights};
    for (const auto& [kind, transport] : impl_->transports) transport->attach(slot.memory);
    slot.id.store(*id);
    return region;
  });
}

Region::Region(Region&& other) noexcept { *this = std::move(other); }

Region& Region::operator=(Region&& other) noexcept {
  if (this != &other) {
    revoke();
    impl_ = std::move(other.impl_);
    memory_ = std::exchange(other.memory_, nullptr);
    slice_ = std::exchange(other.slice_, {});
  }
  return *this;
}

Region::~Region() { revoke(); }

Buffer Region::buffer(std::size_t offset, std::size_t size) const {
  if (memory_ == nullptr) return {};
  offset = std::min(offset, memory_->size);
  return core::BufferAccess::make(memory_->data + offset, std::min(size, memory_->size - offset),
                                  memory_);
}

Error Region::revoke() {
  if (!impl_) return {};
  if (impl_->process.is_inherited()) return runtime::inherited_error();
  runtime::RegionTable& regions = impl_->regions;
  regions.close(slice_.region);
  Error failure;
  for (const auto& [kind, transport] : impl_->transports) {
    const Result<> detached = transport->detach(regions.slot(slice_.region)->memory);
    if (detached) continue;
    failure = out_of_memory();
    if_memory_allows([&] {
      failure = {detached.code(),
                 "a device may still reach the revoked region: " + detached.error().message};
    });
  }
  if (failure.code != Errc::kOk) {
    log::warning("{}", failure.message);
    return failure;
  }
  regions.release(slice_.region);
  memory_ = nullptr;
  impl_.reset();
  return {};
}

}  // namespace dts
