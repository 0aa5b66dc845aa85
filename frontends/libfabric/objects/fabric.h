// fi_fabric(): the root of the provider's objects.
#pragma once

#include "frontends/libfabric/objects/object.h"

namespace dts::libfabric {

struct Fabric : fid_fabric, Shared {
  using Handle = fid_fabric;
  static int open(fi_fabric_attr* attributes, fid_fabric** opened, void* context);
};

}  // namespace dts::libfabric
