// What the config allows: whether a connection is to be tried at all.
#pragma once

#include <memory>

#include "dts/address.h"
#include "dts/context/context_impl.h"
#include "dts/error.h"

namespace dts::preload {

// From DTS_CONFIG. It opens no device, so a process may still fork.
Result<std::shared_ptr<runtime::ContextImpl>> load_context();

bool is_in_subnets(const runtime::ContextImpl& context, const Address& peer);
// Fails where dts would add nothing: RDMA was asked for, there is none, and one path is left.
Result<> check_paths(const runtime::ContextImpl& context, const Address& local);
// What this host or process lacks for one more borrowed socket, or null.
const char* find_obstacle();

}  // namespace dts::preload
