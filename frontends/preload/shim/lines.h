// The shim's lines on standard error. Only a thread of the program's can reach that, so a line
// waits for one. All of this needs the lock.
#pragma once

#include <string_view>

namespace dts::preload {

void queue_line(std::string_view start, std::string_view rest = {});
void print_lines();
void drop_lines();

}  // namespace dts::preload
