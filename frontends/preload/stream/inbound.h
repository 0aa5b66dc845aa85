// The direction of a stream that goes to the local program.
#pragma once

#include "frontends/preload/stream/backlog.h"

namespace dts::preload {

// The credit that each direction starts with. It doubles while the reader keeps up.
inline constexpr std::uint64_t kWindowMin = std::uint64_t{128} << 10;
inline constexpr std::uint64_t kWindowMax = std::uint64_t{2} << 20;
// Once its program has closed the socket, a sender may exceed its credit by this much, which is
// more than the kernel buffers of a local socket hold. So its helper need not outlive a paused
// reader.
inline constexpr std::uint64_t kClosingAllowance = std::uint64_t{64} << 20;

// Joins the bytes that came over plain TCP with those that come over dts, and grants credit. The
// two may overlap, since the peer sends again whatever its kernel had no acknowledgement for.
class Inbound {
 public:
  bool has_started() const { return started_; }

  // The peer's bytes come over dts from `offset` on. False if some before that are missing.
  [[nodiscard]] bool start(std::uint64_t offset) {
    if (started_ || offset > backlog.end()) return false;
    started_ = true;
    next_ = offset;
    limit_ = offset + kWindowMin;
    return true;
  }

  // Takes the next bytes from dts, and returns the part that is new. The caller must append or skip
  // that part. Nothing if the peer has broken the protocol.
  std::optional<ByteView> admit(ByteView bytes) {
    if (!started_ || next_ + bytes.size() > limit_ + kClosingAllowance) return std::nullopt;
    const std::size_t repeated = std::min<std::uint64_t>(backlog.end() - next_, bytes.size());
    if (ended && repeated != bytes.size()) return std::nullopt;
    next_ += bytes.size();
    return bytes.subspan(repeated);
  }

  // A new offset that the peer may send up to, if one is due.
  std::optional<std::uint64_t> grant() {
    if (!started_ || ended || backlog.begin() + window_ * 3 / 4 < limit_) return std::nullopt;
    if (backlog.empty()) window_ = std::min(2 * window_, kWindowMax);
    return limit_ = backlog.begin() + window_;
  }

  Backlog backlog;     // What the program's socket has not taken yet.
  bool ended = false;  // The peer's program will write no more.

 private:
  bool started_ = false;
  std::uint64_t next_ = 0;  // The offset of the next byte from dts.
  std::uint64_t limit_ = 0;
  std::uint64_t window_ = kWindowMin;
};

}  // namespace dts::preload
