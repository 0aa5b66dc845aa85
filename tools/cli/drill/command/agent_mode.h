// `dts drill --agent`: runs the drill that another host asks for on standard input.
#pragma once

#include <atomic>

namespace dts::drill {

// Returns the exit code.
int run_as_agent(const std::atomic<bool>& signalled);

}  // namespace dts::drill
