// The direction of a stream that comes from the local program.
#pragma once

#include "frontends/preload/stream/inbound.h"

namespace dts::preload {

// Keeps what has gone over plain TCP until the peer's kernel has acknowledged it, so that it can be
// sent again over dts. Bytes that go over dts are not kept, since dts replays them itself.
class Outbound {
 public:
  bool has_started() const { return started_; }

  // What has been read from the program and not sent yet.
  Piece unsent() const { return backlog_.piece_at(next_); }
  void append(const Piece& piece) { backlog_.append(piece); }
  // `count` bytes have been sent: from unsent(), or straight from the program if that was empty.
  void note_sent(std::size_t count) {
    if (next_ == backlog_.end()) backlog_.skip(count);
    next_ += count;
    if (started_) backlog_.drop_before(next_);
  }

  std::uint64_t count_sent() const { return next_; }

  bool awaits_acknowledgement() const { return !started_ && backlog_.begin() != next_; }
  // `count` is what the network socket has had no acknowledgement for. A FIN counts as one.
  void note_unacknowledged(std::size_t count) {
    if (fin_sent && count != 0) --count;
    backlog_.drop_before(next_ - std::min<std::uint64_t>(count, next_));
  }

  // Goes back to the first byte that the peer may lack, and returns its offset.
  std::uint64_t start() {
    started_ = true;
    fin_sent = false;
    next_ = backlog_.begin();
    limit_ = next_ + kWindowMin;
    return next_;
  }

  void raise_limit(std::uint64_t limit) { limit_ = std::max(limit_, limit); }
  // How many more bytes may go over dts.
  std::uint64_t credit(bool is_closing) const {
    const std::uint64_t allowed = limit_ > next_ ? limit_ - next_ : 0;
    if (!is_closing) return allowed;
    return std::max(allowed, limit_ + kClosingAllowance - next_);
  }

  bool fin_sent = false;

 private:
  Backlog backlog_;
  bool started_ = false;
  std::uint64_t next_ = 0;  // The offset of the next byte to send.
  std::uint64_t limit_ = 0;
};

}  // namespace dts::preload
