// fi_mr_reg(): opens memory to peers' writes, reads and atomics. It pins nothing, and local buffers
// need no registration.
#pragma once

#include <rdma/fi_domain.h>

namespace dts::libfabric {

extern fi_ops_mr registration_functions;

}  // namespace dts::libfabric
