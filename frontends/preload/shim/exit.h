// Holds a process's exit until its streams are delivered, where the helper may be killed with it.
#pragma once

namespace dts::preload {

// Arranges this for exit(), quick_exit() and a return from main(). _exit() is wrapped.
void deliver_at_exit();

}  // namespace dts::preload
