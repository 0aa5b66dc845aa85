// How the library starts a thread.
#pragma once

#include <functional>
#include <thread>

#include "dts/error.h"

namespace dts {

// The thread never takes a signal that the application waits for. `name` has at most 15 letters.
Result<std::thread> start_thread(const char* name, std::function<void()> body);

}  // namespace dts
