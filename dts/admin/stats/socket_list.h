// Publishes the shim's sockets in its process's board.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dts/admin/stats/socket.h"
#include "dts/error.h"

namespace dts::board {

class Board;

// For a thread with a descriptor table of its own. Open it before any worker is made.
class SocketList {
 public:
  static Result<SocketList> open();

  // Replaces what was shown. Those that do not fit the board are left out.
  void show(std::vector<Socket> sockets);
  // Removes the board, since the process is about to end.
  static void retire();

 private:
  explicit SocketList(std::shared_ptr<Board> board) : board_(std::move(board)) {}

  std::shared_ptr<Board> board_;
  std::vector<std::uint32_t> rows_;
  std::vector<Socket> shown_;  // One for each row.
};

}  // namespace dts::board
