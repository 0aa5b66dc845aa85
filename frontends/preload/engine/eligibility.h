// Decides from the config and the state of the process whether a socket may be upgraded at all.
#pragma once

#include <memory>

#include "dts/address.h"
#include "dts/context/context_impl.h"
#include "dts/error.h"

namespace dts::preload {

// Builds the context from DTS_CONFIG. It opens no device, so the process may still fork.
Result<std::shared_ptr<runtime::ContextImpl>> load_context();

bool is_in_subnets(const runtime::ContextImpl& context, const Address& peer);
// Fails if dts would add nothing: the config names RDMA paths, none of them has a device, and at
// most one other path is left.
Result<> check_paths(const runtime::ContextImpl& context, const Address& local);
// Why this process cannot borrow one more socket now, or null.
const char* find_obstacle();

}  // namespace dts::preload
