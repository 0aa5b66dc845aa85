// fi_send(), fi_recv(), fi_tsend(), fi_trecv() and their kin.
#pragma once

#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

namespace dts::libfabric {

extern fi_ops_msg message_functions;
extern fi_ops_tagged tagged_functions;

}  // namespace dts::libfabric
