// fi_av_open(): numbers for other endpoints' names.
#pragma once

#include <set>

#include "frontends/libfabric/objects/domain.h"

namespace dts::libfabric {

// Inserting a name dials nothing. A map and a table both number their entries from zero.
class AddressVector final : public fid_av, public Shared {
 public:
  using Handle = fid_av;
  static int open(fid_domain* domain, fi_av_attr* attributes, fid_av** opened, void* context);

  Domain& domain() const { return *domain_; }
  // These two need the domain's lock.
  const Name* find(fi_addr_t address) const {
    return address < names_.size() && names_[address].id != 0 ? &names_[address] : nullptr;
  }
  fi_addr_t address_of(EndpointId id) const;

 private:
  explicit AddressVector(Domain& domain) : fid_av{}, domain_(domain) {}
  int insert(std::span<const Name::Bytes> names, fi_addr_t* addresses, int* errors);
  int remove(std::span<const fi_addr_t> addresses);

  Use<Domain> domain_;
  std::vector<Name> names_;
  std::set<fi_addr_t> free_;
  std::unordered_multimap<EndpointId, fi_addr_t> addresses_;
};

}  // namespace dts::libfabric
