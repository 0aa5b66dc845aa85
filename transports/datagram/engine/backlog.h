// What a path has taken and not yet cut into packets, and its copy of the frames.
#pragma once

#include <algorithm>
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
    if (pieces_.size() == 1) prepare_front();
  }

  // The next packet's worth. Every reliable packet is cut here, so `seq` rises by one each time.
  Piece cut(Seq seq, std::size_t body_bytes_max) {
    Piece& rest = pieces_.front();
    if (rest.type == Type::kBytes) {
      body_bytes_max = std::min(body_bytes_max, capacity_ - (rest.address & (capacity_ - 1)));
    }
    if (rest.size <= body_bytes_max) return cut_last(seq);
    Piece piece = rest;
    piece.size = static_cast<std::uint32_t>(body_bytes_max);
    rest.size -= piece.size;
    rest.address += piece.size;
    rest.extra += extra_step_;
    if (rest.data != nullptr) rest.data += piece.size;
    return piece;
  }
  // The body of a kBytes piece, until it is released.
  ByteView frame_bytes(const Piece& piece) const {
    return {bytes_.get() + (piece.address & (capacity_ - 1)), piece.size};
  }
  void release(const Piece& piece) { kept_from_ = piece.address + piece.size; }

  void trim();

 private:
  // A put's packets are numbered in a row, so each is one further from what it must not overtake.
  void prepare_front() {
    Piece& piece = pieces_.front();
    if (piece.type != Type::kPut) return;
    const auto earlier = transfers_.end_of_earlier(piece.extra);
    piece.extra = earlier ? static_cast<std::uint32_t>(front_seq_ - *earlier) : Label::kIndependent;
    extra_step_ = earlier ? 1 : 0;
  }
  Piece cut_last(Seq seq);
  void append(ByteView bytes);
  void grow(std::size_t needed);

  Transfers& transfers_;
  Ring<Piece> pieces_;
  std::size_t replies_ = 0;
  Seq front_seq_ = kFirstSeq;     // Of the front piece's first packet.
  std::uint32_t extra_step_ = 0;  // What each packet adds to its `extra`.
  // A ring that holds the stream of frames from `kept_from_` to `end_`.
  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
  std::uint64_t kept_from_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace dts::transport::datagram
