#include "transports/datagram/engine/backlog.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "transports/frame_stream.h"

namespace dts::transport::datagram {
namespace {

constexpr std::size_t kCapacityMin = 256;

}  // namespace

void Backlog::add_frame(ByteView header, ByteView payload) {
  const std::size_t size = kFramePrefixBytes + header.size() + payload.size();
  if (end_ - kept_from_ + size > capacity_) [[unlikely]]
    grow(end_ - kept_from_ + size);
  if (pieces_.empty() || pieces_.back().type != Type::kBytes) {
    pieces_.push({.type = Type::kBytes, .address = end_});
  }
  pieces_.back().size += static_cast<std::uint32_t>(size);

  std::array<std::byte, kFramePrefixBytes + kHeaderBytesMax> start;
  ByteWriter writer(start);
  put_frame_prefix(writer, header.size(), payload.size());
  writer.put_bytes(header);
  append(writer.written());
  append(payload);
}

void Backlog::append(ByteView bytes) {
  while (!bytes.empty()) {
    const std::size_t at = end_ & (capacity_ - 1);
    const std::size_t size = std::min(bytes.size(), capacity_ - at);
    std::memcpy(bytes_.get() + at, bytes.data(), size);
    bytes = bytes.subspan(size);
    end_ += size;
  }
}

// No piece spans the ring's end. That stays true, since each capacity divides the next.
void Backlog::grow(std::size_t needed) {
  const std::size_t old_capacity =
      std::exchange(capacity_, std::bit_ceil(std::max(needed, kCapacityMin)));
  const auto old = std::exchange(bytes_, std::make_unique_for_overwrite<std::byte[]>(capacity_));
  for (const std::uint64_t end = std::exchange(end_, kept_from_); end_ < end;) {
    const std::size_t at = end_ & (old_capacity - 1);
    append({old.get() + at, std::min<std::size_t>(end - end_, old_capacity - at)});
  }
}

Piece Backlog::cut(Seq seq, std::size_t body_bytes_max) {
  Piece& rest = pieces_.front();
  Piece piece = rest;
  if (piece.type == Type::kBytes) {
    body_bytes_max = std::min(body_bytes_max, capacity_ - (piece.address & (capacity_ - 1)));
  } else if (piece.type == Type::kPut) {
    const auto earlier = transfers_.end_of_earlier(piece.extra);
    piece.extra = earlier ? static_cast<std::uint32_t>(seq - *earlier) : Label::kIndependent;
  }
  if (piece.size > body_bytes_max) {
    piece.size = static_cast<std::uint32_t>(body_bytes_max);
    rest.size -= piece.size;
    rest.address += piece.size;
    if (rest.data != nullptr) rest.data += piece.size;
    return piece;
  }
  if (piece.type == Type::kPut || piece.type == Type::kGet) transfers_.on_cut(seq + 1);
  replies_ -= piece.type == Type::kReply ? 1 : 0;
  pieces_.pop();
  return piece;
}

void Backlog::trim() {
  if (!empty() || kept_from_ != end_) return;
  pieces_ = {};
  bytes_.reset();
  capacity_ = 0;
}

}  // namespace dts::transport::datagram
