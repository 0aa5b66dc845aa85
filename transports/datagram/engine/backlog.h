// What a path has taken and not yet cut into packets, and its copy of the frames.
#pragma once

#include <cstdint>
#include <memory>

#include "base/ring.h"
#include "transports/datagram/engine/piece.h"
#include "transports/datagram/engine/transfers.h"

namespace dts::transport::datagram {

class Backlog {
 public:
  // No frame is taken while this much of earlier ones is unacknowledged.
  static constexpr std::size_t kFrameBytesMax = std::size_t{896} << 10;

  explicit Backlog(Transfers& transfers) : transfers_(transfers) {}

  bool empty() const { return pieces_.empty(); }
  const Piece& front() const { return pieces_.front(); }
  bool takes_frames() const { return end_ - kept_from_ < kFrameBytesMax; }
  std::size_t replies() const { return replies_; }

  void add_frame(ByteView header, ByteView payload);
  // For a kPut, `extra` says how many transfers back the one is that it must not overtake, or 0.
  void add(const Piece& piece) {
    pieces_.push(piece);
    replies_ += piece.type == Type::kReply ? 1 : 0;
  }

  // The next packet's worth.
  Piece cut(Seq seq, std::size_t body_bytes_max);
  // The body of a kBytes piece, until it is released.
  ByteView frame_bytes(const Piece& piece) const {
    return {bytes_.get() + (piece.address & (capacity_ - 1)), piece.size};
  }
  void release(const Piece& piece) { kept_from_ = piece.address + piece.size; }

  void trim();

 private:
  void append(ByteView bytes);
  void grow(std::size_t needed);

  Transfers& transfers_;
  Ring<Piece> pieces_;
  std::size_t replies_ = 0;
  // A ring that holds the stream of frames from `kept_from_` to `end_`.
  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
  std::uint64_t kept_from_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace dts::transport::datagram
