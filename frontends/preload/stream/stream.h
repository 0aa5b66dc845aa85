// The two directions of a borrowed stream. Each is in the kernel socket up to an offset, and in
// memory from there on.
#pragma once

#include <cstdint>
#include <optional>

#include "frontends/preload/stream/message.h"
#include "frontends/preload/stream/window.h"

namespace dts::preload {

// What this end's program writes. Each byte is kept until the peer's program has read it.
class SendStream {
 public:
  SendStream(std::byte* memory, std::uint64_t written) : window_(memory), written_(written) {}

  bool moved() const { return start_.has_value(); }
  // How much the kernel socket must have been given.
  std::uint64_t kernel_offset() const { return start_.value_or(written_); }
  void on_kernel_write(std::size_t size) { written_ += size; }
  void move();

  // Unread bytes in the kernel take room too, or the rest might not fit there.
  std::size_t room() const;
  bool writable() const { return room() >= kWindowBytes / 4; }
  std::size_t write(ByteView bytes);

  std::size_t unsent() const { return moved() ? written_ - sent_ : 0; }
  ByteView take_unsent();
  // False if the peer claims to have read what was never sent.
  [[nodiscard]] bool confirm(std::uint64_t peer_read);
  bool all_confirmed() const { return window_.size() == 0; }

  // The first of the unconfirmed bytes, and the call that strikes them off.
  ByteView rest() const { return window_.from(window_.begin()); }
  void on_returned(std::size_t size) { window_.drop_before(window_.begin() + size); }

 private:
  Window window_;
  std::optional<std::uint64_t> start_;
  std::uint64_t written_;
  std::uint64_t sent_ = 0;
  std::uint64_t peer_read_ = 0;
};

// What this end's program reads.
class ReceiveStream {
 public:
  ReceiveStream(std::byte* memory, std::uint64_t read)
      : window_(memory), read_(read), reported_(read) {}

  bool moved() const { return start_.has_value(); }
  // False if the program has read more than the peer says that it wrote.
  [[nodiscard]] bool move(std::uint64_t start);
  // False if the peer has overrun the window.
  [[nodiscard]] bool arrive(ByteView bytes);

  bool in_kernel() const { return !start_ || read_ < *start_; }
  // How much is still to be read there, once that is known.
  std::optional<std::uint64_t> kernel_left() const;
  void on_kernel_read(std::size_t size) { read_ += size; }

  std::size_t held() const { return window_.size(); }
  bool waiting() const { return start_ && read_ < window_.end(); }  // Here or in the kernel.
  // It may be peeked at early, but not consumed while in_kernel().
  ByteView peek(std::size_t skip) const {
    return window_.from(window_.begin() + std::min(skip, held()));
  }
  void consume(std::size_t size) { window_.drop_before(read_ += size); }

  std::uint64_t read() const { return read_; }
  std::uint64_t unreported() const { return moved() ? read_ - reported_ : 0; }
  std::uint64_t report() { return reported_ = read_; }

 private:
  Window window_;
  std::optional<std::uint64_t> start_;
  std::uint64_t read_;
  std::uint64_t reported_;
};

}  // namespace dts::preload
