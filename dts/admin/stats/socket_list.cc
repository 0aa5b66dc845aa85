#include "dts/admin/stats/socket_list.h"

#include "dts/admin/stats/record.h"
#include "dts/admin/stats/stats_file.h"

namespace dts::stats {

Result<SocketList> SocketList::open(pid_t program) {
  auto stats_file = StatsFile::of_process();
  if (!stats_file) return stats_file.error();
  (*stats_file)->set_program(program);
  return SocketList(std::move(*stats_file));
}

void SocketList::show(std::vector<Socket> sockets) {
  for (; rows_.size() > sockets.size(); rows_.pop_back()) stats_file_->give_back(rows_.back());
  while (rows_.size() < sockets.size()) {
    const auto row = stats_file_->take_row();
    if (!row) break;
    rows_.push_back(*row);
  }
  sockets.resize(rows_.size());
  for (std::size_t i = 0; i < sockets.size(); ++i) {
    if (i >= shown_.size() || shown_[i] != sockets[i])
      stats_file_->write(rows_[i], encode(sockets[i]));
  }
  shown_ = std::move(sockets);
}

}  // namespace dts::stats
