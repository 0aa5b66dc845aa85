// One connected TCP socket of a relay.
#pragma once

#include "base/fd.h"
#include "frontends/preload/helper/loop.h"
#include "frontends/preload/stream/backlog.h"

namespace dts::preload {

// Reads and writes without blocking, and keeps what the kernel reports only once: an error, and
// whether a FIN came before it. Closing it resets the connection, unless the owner says otherwise.
class TcpEnd {
 public:
  // Schedules `task` whenever there may be more to do.
  TcpEnd(Loop& loop, Fd socket, Task& task);

  const Fd& socket() const { return socket_; }

  bool may_have_input() const { return readable_ && !input_ended_; }
  // The piece is empty if there is nothing to read now.
  Piece read(ByteSpan into);
  // Makes the next read() ask the kernel, although no event has come.
  void look_again() { readable_ = true; }
  bool input_ended() const { return input_ended_; }
  // Whether the input ended cleanly. A reset may still have followed.
  bool got_fin() const { return got_fin_; }

  // Returns how many bytes the kernel took.
  std::size_t write(const Piece& piece);
  void send_fin();
  std::size_t count_unsent() const;
  std::size_t count_unacknowledged() const;

  bool has_failed() const { return error_ != 0; }

 private:
  void on_events(std::uint32_t events);
  void fail(int error);

  Fd socket_;
  Watch watch_;
  int error_ = 0;
  bool readable_ = false;
  bool writable_ = true;
  bool hung_up_ = false;
  bool has_urgent_ = false;
  bool input_ended_ = false;
  bool got_fin_ = false;
};

}  // namespace dts::preload
