// The program's sockets in the configured subnets, as `dts stat` and the log show them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "dts/admin/stats/socket_list.h"
#include "frontends/preload/control.h"
#include "frontends/preload/helper/loop.h"
#include "frontends/preload/helper/open_sockets.h"

namespace dts::preload {

// Keeps a row for each socket until the program has closed it and its relay, if any, has ended.
class SocketTable {
 public:
  // Whatever serves a local socket.
  class User {
   public:
    // Whether it matters now to know that the program has closed the socket.
    virtual bool awaits_close() const = 0;
    virtual void on_program_closed() = 0;

   protected:
    ~User() = default;
  };

  struct Row {
    stats::Socket shown;
    control::Reply description;  // What a shim is told about a local socket.
    User* user = nullptr;
    bool is_listed = true;
    bool is_closed = false;
  };

  SocketTable(Loop& loop, pid_t launcher);

  // For a socket that the program keeps.
  void add_plain(const Fd& socket, stats::Socket shown);
  // For a local socket. The row stays in place until release(). Null if the kernel has no room.
  Row* add_local(const Fd& socket, stats::Socket shown, const control::Reply& description,
                 User& user);
  void release(Row& row);
  const Row* find(const Fd& socket) const;

  void show_plain(Row& row, std::string_view reason);
  void show_carried(Row& row, ConnectionId connection);
  void unlist(Row& row);

  // Looks for closed sockets now. The table also does so by itself, when that matters.
  void scan();

 private:
  Row* add(const Fd& socket, Row row);
  void note_change();
  void scan_if_needed();
  void publish();

  Loop& loop_;
  OpenSockets open_;
  std::unordered_map<ino_t, Row> rows_;
  std::optional<stats::SocketList> list_;
  Task scan_task_;
  Task publish_task_;
  // Both jobs take time in proportion to the sockets, so with many sockets they run less often.
  Duration scan_interval_;
  Duration publish_interval_;
};

}  // namespace dts::preload
