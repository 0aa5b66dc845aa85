// Keeps the shim from making a system call that the program's seccomp filter would punish. The
// wrappers in sandbox.cc check each filter before it is installed.
#pragma once

namespace dts::preload {

// Only at start-up. It reads /proc, since a filter may forbid the prctl() that would tell.
unsigned count_seccomp_filters();

}  // namespace dts::preload
