// Who owns each file of the run directory, and the clearing away of those that nobody does.
//
// A board's owner holds two locks on it. The kernel drops them however the process ends, so a pid
// that is used again fools nobody. They belong to the open file, not to the process, so a process
// may open and close its own board as any reader does.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "dts/error.h"

namespace dts::board {

std::string board_path(const std::string& directory, pid_t pid);

// Makes this process's board, empty. Readers pass over it until announce().
Result<Fd> claim_board(const std::string& directory);
Result<> announce(const Fd& board);
// Whether it still has its name.
bool is_linked(const Fd& board);
// Removes this process's board and sockets.
void retire_board(const std::string& directory, const Fd& board);

// Removes the files of dead processes, and returns the live ones in order.
Result<std::vector<pid_t>> sweep(const std::string& directory);

}  // namespace dts::board
