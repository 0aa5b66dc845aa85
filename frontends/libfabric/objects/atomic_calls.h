// fi_atomic(), fi_fetch_atomic(), fi_compare_atomic() and their kin.
#pragma once

#include <rdma/fi_atomic.h>

#include <cstdint>

namespace dts::libfabric {

extern fi_ops_atomic atomic_functions;

// As fi_query_atomic().
int query_atomic(fid_domain* domain, fi_datatype datatype, fi_op op, fi_atomic_attr* attributes,
                 std::uint64_t flags);

}  // namespace dts::libfabric
