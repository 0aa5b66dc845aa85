// fi_eq_open(). The provider has no events of its own, but many programs open a queue for them.
#pragma once

#include <rdma/fi_eq.h>

namespace dts::libfabric {

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** opened, void* context);

}  // namespace dts::libfabric
