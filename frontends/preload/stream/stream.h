// The two directions of a borrowed stream. Each direction travels through the kernel socket up to
// an agreed offset, and over dts from there on; it has "moved" once that offset is fixed. A
// BorrowedStream owns one of each.
#pragma once

#include <cstdint>
#include <optional>

#include "frontends/preload/stream/message.h"
#include "frontends/preload/stream/window.h"

namespace dts::preload {

// The bytes that this end's program writes. Each byte is kept until the peer confirms that its
// program has read it, because a hand-back must write the unread ones to the kernel socket.
class SendStream {
 public:
  SendStream(std::byte* memory, std::uint64_t written) : window_(memory), written_(written) {}

  bool moved() const { return start_.has_value(); }
  // How many bytes the kernel socket should have been given, before any hand-back.
  std::uint64_t kernel_offset() const { return start_.value_or(written_); }
  void on_kernel_write(std::size_t size) { written_ += size; }
  // From now on, the program's bytes go over dts.
  void move();

  // Bytes that the peer has yet to read from the kernel socket count against the window too.
  // Otherwise a hand-back might find no room for the window's bytes in that socket.
  std::size_t room() const;
  bool writable() const { return room() >= kWindowBytes / 4; }
  std::size_t write(ByteView bytes);

  std::size_t unsent() const { return moved() ? written_ - sent_ : 0; }
  ByteView take_unsent();
  // Frees the bytes that the peer's program has read. False if the peer claims to have read bytes
  // that were never sent.
  [[nodiscard]] bool confirm(std::uint64_t peer_read);
  bool all_confirmed() const { return window_.size() == 0; }

  // For a hand-back: rest() gives the first contiguous run of unconfirmed bytes, and on_returned()
  // drops those that the kernel socket has taken.
  ByteView rest() const { return window_.from(window_.begin()); }
  void on_returned(std::size_t size) { window_.drop_before(window_.begin() + size); }

 private:
  Window window_;
  std::optional<std::uint64_t> start_;
  std::uint64_t written_;
  std::uint64_t sent_ = 0;
  std::uint64_t peer_read_ = 0;
};

// The bytes that this end's program reads: first those left in the kernel socket, and then those
// that have arrived over dts.
class ReceiveStream {
 public:
  ReceiveStream(std::byte* memory, std::uint64_t read)
      : window_(memory), read_(read), reported_(read) {}

  bool moved() const { return start_.has_value(); }
  // The peer's bytes come over dts from `start` on. False if that cannot be true, as when the
  // program has already read past `start`.
  [[nodiscard]] bool move(std::uint64_t start);
  // False if the peer has overrun the window.
  [[nodiscard]] bool arrive(ByteView bytes);

  // Whether the program's next byte comes from the kernel socket.
  bool in_kernel() const { return !start_ || read_ < *start_; }
  // How many bytes remain to be read from the kernel socket, once the direction has moved.
  std::optional<std::uint64_t> kernel_left() const;
  void on_kernel_read(std::size_t size) { read_ += size; }

  std::size_t held() const { return window_.size(); }
  // Whether the program has bytes to read, in memory or in the kernel socket.
  bool waiting() const { return start_ && read_ < window_.end(); }
  // The held bytes may be peeked at any time, but must not be consumed while in_kernel().
  ByteView peek(std::size_t skip) const {
    return window_.from(window_.begin() + std::min(skip, held()));
  }
  void consume(std::size_t size) { window_.drop_before(read_ += size); }

  std::uint64_t read() const { return read_; }
  std::uint64_t unreported() const { return moved() ? read_ - reported_ : 0; }
  // Returns read(), and notes that the peer is being told of it.
  std::uint64_t report() { return reported_ = read_; }

 private:
  Window window_;
  std::optional<std::uint64_t> start_;
  std::uint64_t read_;
  std::uint64_t reported_;
};

}  // namespace dts::preload
