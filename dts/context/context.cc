#include "dts/context.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/mappings.h"
#include "base/numa.h"
#include "base/out_of_memory.h"
#include "dts/context/context_impl.h"
#include "dts/core/buffer_access.h"
#include "transports/cipher.h"

namespace dts {
namespace {

constexpr std::uint64_t kLargestPageBytes = 1 << 30;

// Null for host memory.
Result<transport::MemoryDomain*> check_memory(runtime::ContextImpl& context, ByteView bytes,
                                              const RegionOptions& options) {
  if (options.kind != MemoryKind::kHost) return context.domains.find(options.kind, bytes);
  const bool peers_write = (options.rights & (Rights::kWrite | Rights::kAtomic)) != Rights::kNone;
  const Result<> mapped = check_mapping(bytes, peers_write);
  if (mapped) return nullptr;
  return device::mistaken_for_host(bytes).value_or(mapped.error());
}

void describe(transport::Memory& memory, Buffer bytes, const RegionOptions& options,
              transport::MemoryDomain* domain, bool uses_rdma) {
  memory.data = bytes.data();
  memory.size = bytes.size();
  memory.domain = domain;
  memory.relaxed_ordering = options.relaxed_ordering;
  // Far from overflow. A NIC can use huge pages only if the low bits are those of the real address.
  const std::uint64_t page = getpagesize();
  memory.remote_base =
      (runtime::random_u64() >> 32) * kLargestPageBytes +
      reinterpret_cast<std::uintptr_t>(bytes.data()) % kLargestPageBytes / page * page;
  if (domain == nullptr) {
    memory.rights = options.rights & Rights::kAll;
    memory.numa_node = uses_rdma ? numa_node_of_memory(bytes.data()) : -1;
  } else {
    // The processor runs atomics, and could not make them atomic against the device's kernels.
    memory.rights = options.rights & (Rights::kRead | Rights::kWrite);
    memory.numa_node = domain->unregistered().numa_node;
  }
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
    std::unique_ptr<runtime::KeyRing> keys;
    if (!config.key_file.empty()) {
      auto loaded = runtime::KeyRing::load(config.key_file);
      if (!loaded) return loaded.error();
      if (auto ready = transport::load_cipher(); !ready) return ready.error();
      keys = std::move(*loaded);
    }
    return Context({new runtime::ContextImpl(config, std::move(keys)),
                    runtime::delete_unless_inherited<runtime::ContextImpl>});
  });
}

const Config& Context::config() const { return impl_->config; }

Result<Region> Context::register_region(Buffer memory, const RegionOptions& options) const {
  return catch_out_of_memory([&]() -> Result<Region> {
    if (impl_->process.is_inherited()) return runtime::inherited_error();
    if (memory.data() == nullptr || memory.size() == 0) {
      return Error{Errc::kInvalidArgument, "a region needs at least one byte of memory"};
    }
    const auto domain = check_memory(*impl_, {memory.data(), memory.size()}, options);
    if (!domain) return domain.error();
    const auto id = impl_->regions.reserve();
    if (!id) return id.error();

    runtime::RegionTable::Slot& slot = *impl_->regions.slot(*id);
    slot.token = runtime::random_u64();
    describe(slot.memory, memory, options, *domain, impl_->uses_rdma());

    Region region;  // Its destructor frees the slot if a transport runs out of memory.
    region.impl_ = impl_;
    region.memory_ = &slot.memory;
    region.slice_ = {*id, slot.token, 0, memory.size(), slot.memory.rights};
    for (const auto& [kind, transport] : impl_->transports) transport->attach(slot.memory);
    slot.id.store(*id);
    return region;
  });
}

Result<Buffer> Context::buffer(Buffer memory, MemoryKind kind) const {
  return catch_out_of_memory([&]() -> Result<Buffer> {
    if (impl_->process.is_inherited()) return runtime::inherited_error();
    if (memory.size() == 0) return Buffer();
    const auto domain = check_memory(*impl_, {memory.data(), memory.size()},
                                     {.rights = Rights::kNone, .kind = kind});
    if (!domain) return domain.error();
    return core::BufferAccess::make(memory.data(), memory.size(),
                                    *domain != nullptr ? &(*domain)->unregistered() : nullptr);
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
  Error failure = impl_->revoker.revoke(slice_.region);
  if (failure.code != Errc::kOk) return failure;
  memory_ = nullptr;
  impl_.reset();
  return {};
}

void Region::revoke_async(std::shared_ptr<void> owner) {
  if (!impl_ || impl_->process.is_inherited()) return;
  impl_->revoker.revoke_async(slice_.region, std::move(owner));
  memory_ = nullptr;
  impl_.reset();
}

}  // namespace dts
