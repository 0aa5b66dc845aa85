// Reads the boards of this user's dts processes. It needs nothing from them, so they may be stuck.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/error.h"

namespace dts::board {

struct Process {
  pid_t pid = 0;
  std::string name;  // Of its program, with no directory.
};

// The live ones, by pid. It also clears away what dead ones left.
Result<std::vector<Process>> find_processes();

}  // namespace dts::board
