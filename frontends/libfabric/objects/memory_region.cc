#include "frontends/libfabric/objects/memory_region.h"

#include "dts/context/secrets.h"
#include "frontends/libfabric/objects/domain.h"

namespace dts::libfabric {
namespace {

constexpr std::uint64_t kRemoteAccess = FI_REMOTE_READ | FI_REMOTE_WRITE;

struct MemoryRegion : fid_mr {
  using Handle = fid_mr;
  Use<Domain> domain;
  bool has_key;  // Only memory that peers may reach needs one.
};

// The application may free the memory next, so this waits for the accesses that are under way.
int close_region(fid_t handle) {
  auto& region = object_of<MemoryRegion>(handle);
  const ssize_t result = region.domain->call([&](progress::Lock& lock) {
    if (!region.has_key) return 0;
    const auto entry = region.domain->keys().remove(region.key);
    while (!entry.expired()) {
      region.domain->wait(lock, std::chrono::milliseconds(1), [&] { return entry.expired(); });
    }
    return 0;
  });
  if (result != 0 && result != -FI_ESHUTDOWN) return static_cast<int>(result);
  delete &region;
  return 0;
}

int register_attributes(fid_t handle, const fi_mr_attr* attributes, std::uint64_t flags,
                        fid_mr** opened) {
  static fi_ops common = common_functions(
      close_region,
      [](fid_t, fid_t to, std::uint64_t) { return to->fclass == FI_CLASS_EP ? 0 : -FI_ENOSYS; },
      [](fid_t, int command, void*) { return command == FI_ENABLE ? 0 : -FI_ENOSYS; });
  if (flags != 0) return -FI_EBADFLAGS;
  if (attributes == nullptr || attributes->iov_count > 1 || attributes->offset != 0)
    return -FI_EINVAL;
  const iovec memory = attributes->iov_count != 0 ? attributes->mr_iov[0] : iovec{};
  const auto address = reinterpret_cast<std::uintptr_t>(memory.iov_base);
  if (!fits(address, memory.iov_len, UINTPTR_MAX)) return -FI_EINVAL;

  auto& domain = object_of<Domain>(handle);
  const bool is_basic = domain.has_basic_registration();
  const std::uint64_t key = is_basic ? runtime::random_u64() : attributes->requested_key;
  const std::uint64_t access = attributes->access & kRemoteAccess;
  return domain.call([&] {
    std::unique_ptr<MemoryRegion> region(new MemoryRegion{
        {{FI_CLASS_MR, attributes->context, &common}, nullptr, key}, Use(domain), access != 0});
    if (access != 0 &&
        !domain.keys().add(key, {address, memory.iov_len, is_basic ? address : 0, access})) {
      return -FI_ENOKEY;
    }
    *opened = region.release();
    return 0;
  });
}

int register_list(fid_t domain, const iovec* list, std::size_t count, std::uint64_t access,
                  std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** opened,
                  void* context) {
  const fi_mr_attr attributes{list, count, access, offset, key, context};
  return register_attributes(domain, &attributes, flags, opened);
}

int register_one(fid_t domain, const void* memory, std::size_t size, std::uint64_t access,
                 std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr** opened,
                 void* context) {
  const iovec one{const_cast<void*>(memory), size};
  return register_list(domain, &one, 1, access, offset, key, flags, opened, context);
}

}  // namespace

fi_ops_mr registration_functions{sizeof(fi_ops_mr), register_one, register_list,
                                 register_attributes};

}  // namespace dts::libfabric
