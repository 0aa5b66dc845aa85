#include "frontends/libfabric/objects/address_vector.h"

#include <cstdio>

namespace dts::libfabric {
namespace {

const char* describe(fid_av* /*vector*/, const void* address, char* into, std::size_t* room) {
  guarded([&] {
    const auto name = Name::decode(*static_cast<const Name::Bytes*>(address));
    *room =
        std::snprintf(into, *room, "%s", name ? name->to_string().c_str() : "(not a dts name)") + 1;
    return 0;
  });
  return into;
}

}  // namespace

int AddressVector::open(fid_domain* domain, fi_av_attr* attributes, fid_av** opened,
                        void* context) {
  static fi_ops common = common_functions(close_unless_busy<AddressVector>);
  static fi_ops_av functions{
      .size = sizeof functions,
      .insert = [](fid_av* handle, const void* names, std::size_t count, fi_addr_t* addresses,
                   std::uint64_t flags, void* errors) -> int {
        if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) return -FI_EBADFLAGS;
        if ((names == nullptr && count != 0) || count > INT_MAX) return -FI_EINVAL;
        auto& self = object_of<AddressVector>(handle);
        return self.domain_->call([&] {
          return self.insert({static_cast<const Name::Bytes*>(names), count}, addresses,
                             (flags & FI_SYNC_ERR) != 0 ? static_cast<int*>(errors) : nullptr);
        });
      },
      .insertsvc = kUnsupported,
      .insertsym = kUnsupported,
      .remove = [](fid_av* handle, fi_addr_t* addresses, std::size_t count,
                   std::uint64_t flags) -> int {
        if (flags != 0) return -FI_EBADFLAGS;
        auto& self = object_of<AddressVector>(handle);
        return self.domain_->call([&] { return self.remove({addresses, count}); });
      },
      .lookup = [](fid_av* handle, fi_addr_t address, void* into, std::size_t* room) -> int {
        auto& self = object_of<AddressVector>(handle);
        return self.domain_->call([&] {
          const Name* name = self.find(address);
          if (name != nullptr) give_bytes(name->encode().data(), sizeof(Name::Bytes), into, room);
          return name != nullptr ? 0 : -FI_EINVAL;
        });
      },
      .straddr = describe,
      .av_set = kUnsupported};
  if (attributes == nullptr || attributes->type > FI_AV_TABLE) return -FI_EINVAL;
  if (attributes->name != nullptr || (attributes->flags & ~FI_SYMMETRIC) != 0) return -FI_ENOSYS;
  if (attributes->type == FI_AV_UNSPEC) attributes->type = FI_AV_TABLE;
  return guarded([&] {
    *opened = new AddressVector(object_of<Domain>(domain));
    **opened = {{FI_CLASS_AV, context, &common}, &functions};
    return 0;
  });
}

// Returns how many were names.
int AddressVector::insert(std::span<const Name::Bytes> names, fi_addr_t* addresses, int* errors) {
  int inserted = 0;
  for (std::size_t index = 0; index < names.size(); ++index) {
    std::optional<Name> name = Name::decode(names[index]);
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    if (name) {
      address = free_.empty() ? names_.size() : free_.extract(free_.begin()).value();
      if (address == names_.size()) names_.emplace_back();
      addresses_.emplace(name->id, address);
      names_[address] = std::move(*name);
      ++inserted;
    }
    if (addresses != nullptr) addresses[index] = address;
    if (errors != nullptr) errors[index] = name ? 0 : FI_EINVAL;
  }
  return inserted;
}

int AddressVector::remove(std::span<const fi_addr_t> addresses) {
  for (const fi_addr_t address : addresses) {
    const Name* name = find(address);
    if (name == nullptr) return -FI_EINVAL;
    free_.insert(address);
    const auto [from, to] = addresses_.equal_range(name->id);
    addresses_.erase(
        std::find_if(from, to, [&](const auto& entry) { return entry.second == address; }));
    names_[address] = {};
  }
  return 0;
}

fi_addr_t AddressVector::address_of(EndpointId id) const {
  const auto found = addresses_.find(id);
  return found != addresses_.end() ? found->second : FI_ADDR_NOTAVAIL;
}

}  // namespace dts::libfabric
