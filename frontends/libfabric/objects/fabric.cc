#include "frontends/libfabric/objects/fabric.h"

#include "frontends/libfabric/objects/domain.h"
#include "frontends/libfabric/objects/event_queue.h"

namespace dts::libfabric {

int Fabric::open(fi_fabric_attr* /*attributes*/, fid_fabric** opened, void* context) {
  static fi_ops common = common_functions(close_unless_busy<Fabric>);
  static fi_ops_fabric functions{sizeof functions, Domain::open, kUnsupported, open_event_queue,
                                 kUnsupported,     kUnsupported, kUnsupported};
  return guarded([&] {
    *opened = new Fabric{{{FI_CLASS_FABRIC, context, &common}, &functions}};
    return 0;
  });
}

}  // namespace dts::libfabric
