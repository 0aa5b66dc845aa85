#include "dts/admin/stats/socket_list.h"

#include "dts/admin/stats/board.h"
#include "dts/admin/stats/record.h"

namespace dts::board {

Result<SocketList> SocketList::open() {
  Board::keep_apart();
  auto board = Board::of_process();
  if (!board) return board.error();
  return SocketList(std::move(*board));
}

void SocketList::show(std::vector<Socket> sockets) {
  for (; rows_.size() > sockets.size(); rows_.pop_back()) board_->give_back(rows_.back());
  while (rows_.size() < sockets.size()) {
    const auto row = board_->take_row();
    if (!row) break;
    rows_.push_back(*row);
  }
  sockets.resize(rows_.size());
  for (std::size_t i = 0; i < sockets.size(); ++i) {
    if (i >= shown_.size() || shown_[i] != sockets[i]) board_->write(rows_[i], encode(sockets[i]));
  }
  shown_ = std::move(sockets);
}

void SocketList::retire() { Board::retire(); }

}  // namespace dts::board
