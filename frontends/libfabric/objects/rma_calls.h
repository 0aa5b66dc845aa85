// fi_write(), fi_read() and their kin.
#pragma once

#include <rdma/fi_rma.h>

namespace dts::libfabric {

extern fi_ops_rma rma_functions;

}  // namespace dts::libfabric
