// What libfabric finds when it loads libdts-fi.so.
#include <rdma/providers/fi_prov.h>

#include "dts/version.h"
#include "frontends/libfabric/objects/fabric.h"
#include "frontends/libfabric/objects/info.h"

// libfabric skips a provider that claims an older interface than a program asks for. This one
// checks the size of no struct, and reads only the fields that every version has.
extern "C" fi_provider* fi_prov_ini() {
  using namespace dts::libfabric;
  static fi_provider provider{.version = FI_VERSION(DTS_VERSION_MAJOR, DTS_VERSION_MINOR),
                              .fi_version = FI_VERSION(2, 99),
                              .name = kProviderName,
                              .getinfo = get_info,
                              .fabric = Fabric::open};
  return &provider;
}
