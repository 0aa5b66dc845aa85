#include "frontends/preload/helper/socket_table.h"

#include "base/log.h"

namespace dts::preload {
namespace {

constexpr Duration kScanIntervalMin = std::chrono::milliseconds(100);
constexpr Duration kPublishIntervalMin = std::chrono::milliseconds(10);
constexpr int kIdleRatio = 100;  // So each job takes 1% of the time at most.

}  // namespace

SocketTable::SocketTable(Loop& loop, pid_t launcher)
    : loop_(loop),
      scan_task_(loop, [this] { scan_if_needed(); }),
      publish_task_(loop, [this] { publish(); }),
      scan_interval_(kScanIntervalMin),
      publish_interval_(kPublishIntervalMin) {
  if (auto opened = stats::SocketList::open(launcher)) list_ = std::move(*opened);
}

SocketTable::Row* SocketTable::add(const Fd& socket, Row row) {
  if (!open_.add(socket)) return nullptr;
  Row& slot = rows_[inode_of(socket)];
  if (slot.user != nullptr) return nullptr;  // A program has passed a local socket off as its own.
  slot = std::move(row);
  scan_task_.schedule_by(loop_.now() + scan_interval_);
  note_change();
  return &slot;
}

void SocketTable::add_plain(const Fd& socket, stats::Socket shown) {
  log::info("{}: not protected: {}", shown.peer.to_string(), shown.reason);
  add(socket, {std::move(shown)});
}

SocketTable::Row* SocketTable::add_local(const Fd& socket, stats::Socket shown,
                                         const control::Reply& description, User& user) {
  return add(socket, {std::move(shown), description, &user});
}

void SocketTable::release(Row& row) {
  row.user = nullptr;
  unlist(row);
}

void SocketTable::unlist(Row& row) {
  row.is_listed = false;
  note_change();
}

const SocketTable::Row* SocketTable::find(const Fd& socket) const {
  const auto found = rows_.find(inode_of(socket));
  return found != rows_.end() ? &found->second : nullptr;
}

void SocketTable::show_plain(Row& row, std::string_view reason) {
  if (row.shown.reason == reason) return;
  log::info("{}: not protected: {}", row.shown.peer.to_string(), reason);
  row.shown.connection = 0;
  row.shown.reason = reason;
  note_change();
}

void SocketTable::show_carried(Row& row, ConnectionId connection) {
  if (row.shown.connection == static_cast<std::uint64_t>(connection)) return;
  log::info("{}: carried over dts", row.shown.peer.to_string());
  row.shown.connection = static_cast<std::uint64_t>(connection);
  row.shown.reason = std::string();
  note_change();
}

void SocketTable::note_change() { publish_task_.schedule_by(loop_.now() + publish_interval_); }

void SocketTable::scan_if_needed() {
  const bool needed = std::ranges::any_of(rows_, [](const auto& entry) {
    const Row& row = entry.second;
    return row.user == nullptr || (!row.is_closed && row.user->awaits_close());
  });
  if (needed) scan();
  if (!rows_.empty()) scan_task_.schedule_by(Clock::now() + scan_interval_);
}

void SocketTable::scan() {
  const TimePoint began = Clock::now();
  const auto open = open_.list();
  if (!open) return;
  for (auto& [inode, row] : rows_) {
    if (row.is_closed || open->contains(inode)) continue;
    row.is_closed = true;
    if (row.user != nullptr) row.user->on_program_closed();
  }
  const auto is_over = [](const auto& entry) {
    return entry.second.is_closed && entry.second.user == nullptr;
  };
  if (std::erase_if(rows_, is_over) != 0) note_change();
  scan_interval_ = std::max(kScanIntervalMin, kIdleRatio * (Clock::now() - began));
}

void SocketTable::publish() {
  if (!list_) return;
  const TimePoint began = Clock::now();
  std::vector<stats::Socket> sockets;
  for (const auto& [inode, row] : rows_) {
    if (row.is_listed) sockets.push_back(row.shown);
  }
  list_->show(std::move(sockets));
  publish_interval_ = std::clamp<Duration>(kIdleRatio * (Clock::now() - began), kPublishIntervalMin,
                                           std::chrono::seconds(1));
}

}  // namespace dts::preload
