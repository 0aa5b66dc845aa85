// A simulated process with one socket. It drives its BorrowedStream as the shim does, and throws a
// Violation when its program sees what a kernel socket would never show.
#pragma once

#include <deque>
#include <memory>

#include "tests/sim/preload/tcp.h"

namespace dts::preload::sim {

inline constexpr std::size_t kStreamBytesMax = 8 * kWindowBytes;
inline constexpr BorrowedStream::Limits kLimits{std::chrono::seconds(1), std::chrono::seconds(30)};

class End {
 public:
  End(End& peer, std::size_t pattern_offset)
      : tcp(peer.tcp), peer_(peer), pattern_offset_(pattern_offset) {}

  // The program's calls, which do not block. They give a count or a negative errno.
  long read(std::size_t most);
  long write(std::size_t most);
  long write_past_shim(std::size_t most);
  std::uint32_t poll() const { return is_borrowed() ? stream->readiness(tcp.poll()) : tcp.poll(); }
  void shut_down(bool reading, bool writing);
  void close(BorrowedStream::Closing how = BorrowedStream::Closing::kLast);
  void hand_back();
  void kill();

  // The steps that the shim takes between the program's calls.
  void begin_borrowing();
  void send_messages();
  // Handles one message, or the loss of the dts connection. Returns whether it handled a message.
  bool receive_message();
  void watch_kernel();
  void tick(TimePoint now, bool path_in_doubt = false);
  // Ends the dts connection. The peer still gets the first `kept` of the messages on their way.
  void drop_connection(std::size_t kept);

  // Checks that no sleeping thread would have missed an event. Call it after every step.
  void check_wake_ups();

  bool is_borrowed() const {
    return !killed && stream && stream->phase() != BorrowedStream::Phase::kOver;
  }

  Tcp tcp;
  std::optional<BorrowedStream> stream;
  std::deque<std::vector<std::byte>> inbox;
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  bool saw_end = false;
  bool saw_error = false;
  bool shut_reading = false;
  bool shut_writing = false;
  bool closed = false;
  bool killed = false;

 private:
  ByteView pattern(std::uint64_t offset, std::size_t size) const;
  long read_into(ByteSpan buffer);
  long note_write(long result);
  void withdraw();
  void notify();

  End& peer_;
  std::size_t pattern_offset_;
  std::unique_ptr<std::byte[]> memory_;
  bool bypassed_ = false;
  bool garbled_ = false;  // By the peer's write past the shim.
  bool connection_ended_ = false;
  bool released_ = false;
  bool has_work_ = false;
  bool needs_tick_ = false;
  std::uint32_t signalled_ = 0;  // The events that a sleeper would know of.
};

struct Pair {
  End a{b, 0};
  End b{a, 4099};
};

}  // namespace dts::preload::sim
