// Separates the helper from the program that started it.
#pragma once

#include <linux/capability.h>

#include <initializer_list>

namespace dts::preload {

// Closes what the helper has inherited, but for standard error and the launch socket, and ignores
// the signals that are meant for the program. The helper ends by itself when it is no longer
// needed.
void leave_program();

// Keeps only those of `capabilities` that the process has, and can gain no others.
void drop_privileges(std::initializer_list<int> capabilities);

// Keeps a sandboxed process of the same user from tracing the helper or reading its key. It also
// closes parts of /proc/self to the helper, so call it once those are open.
void forbid_tracing();

}  // namespace dts::preload
