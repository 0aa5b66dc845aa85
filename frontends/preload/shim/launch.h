// Starts a helper process.
#pragma once

#include <optional>

#include "frontends/preload/control.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {

// Sets process.helper_path to the file beside the shim.
void locate_helper();

// Waits until the new helper listens. It lives at least until `hold` is closed.
std::optional<control::Contact> launch_helper(kernel::Fd& hold);

}  // namespace dts::preload
