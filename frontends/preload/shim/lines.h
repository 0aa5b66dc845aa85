// The shim's log lines. Standard error is only in the program's descriptor table, so each line is
// queued until one of the program's threads prints it. All of this needs the lock.
#pragma once

#include <string_view>

namespace dts::preload {

void queue_line(std::string_view start, std::string_view rest = {});
void print_lines();
void drop_lines();

}  // namespace dts::preload
