#include "transports/datagram/engine/unsent_data.h"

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

void UnsentData::add_frame(ByteView header, ByteView payload) {
  const std::size_t size = kFramePrefixBytes + header.size() + payload.size();
  if (end_ - kept_from_ + size > capacity_) [[unlikely]]
    grow(end_ - kept_from_ + size);
  if (fragments_.empty() || fragments_.back().type != Type::kBytes) {
    fragments_.push({.type = Type::kBytes, .address = end_});
  }
  fragments_.back().size += static_cast<std::uint32_t>(size);

  std::array<std::byte, kFramePrefixBytes + kHeaderBytesMax> start;
  ByteWriter writer(start);
  put_frame_prefix(writer, header.size(), payload.size());
  writer.put_bytes(header);
  append(writer.written());
  append(payload);
}

void UnsentData::append(ByteView bytes) {
  while (!bytes.empty()) {
    const std::size_t at = end_ & (capacity_ - 1);
    const std::size_t size = std::min(bytes.size(), capacity_ - at);
    std::memcpy(bytes_.get() + at, bytes.data(), size);
    bytes = bytes.subspan(size);
    end_ += size;
  }
}

// No fragment spans the ring's end. That stays true, since each capacity divides the next.
void UnsentData::grow(std::size_t needed) {
  const std::size_t old_capacity =
      std::exchange(capacity_, std::bit_ceil(std::max(needed, kCapacityMin)));
  const auto old = std::exchange(bytes_, std::make_unique_for_overwrite<std::byte[]>(capacity_));
  for (const std::uint64_t end = std::exchange(end_, kept_from_); end_ < end;) {
    const std::size_t at = end_ & (old_capacity - 1);
    append({old.get() + at, std::min<std::size_t>(end - end_, old_capacity - at)});
  }
}

Fragment UnsentData::cut_last(Seq seq) {
  const Fragment fragment = fragments_.front();
  if (fragment.type == Type::kPut || fragment.type == Type::kGet) transfers_.on_cut(seq + 1);
  replies_ -= fragment.type == Type::kReply ? 1 : 0;
  fragments_.pop();
  front_seq_ = seq + 1;
  extra_step_ = 0;
  if (!empty()) prepare_front();
  return fragment;
}

void UnsentData::trim() {
  if (!empty() || kept_from_ != end_) return;
  fragments_ = {};
  bytes_.reset();
  capacity_ = 0;
}

}  // namespace dts::transport::datagram
