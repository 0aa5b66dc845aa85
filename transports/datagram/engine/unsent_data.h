// What a link has taken and not yet cut into packets, and its copy of the frames.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "base/ring.h"
#include "transports/datagram/engine/fragment.h"
#include "transports/datagram/engine/transfers.h"

namespace dts::transport::datagram {

// A queue of fragments, from which packets are cut in order. Frames are copied, and kept until they
// are acknowledged; puts and replies only point at their bytes. A DatagramLink owns it, on the
// worker's thread.
class UnsentData {
 public:
  // No frame is taken while this much of earlier ones is unacknowledged.
  static constexpr std::size_t kFrameBytesMax = std::size_t{896} << 10;

  explicit UnsentData(Transfers& transfers) : transfers_(transfers) {}

  bool empty() const { return fragments_.empty(); }
  const Fragment& front() const { return fragments_.front(); }
  bool takes_frames() const { return end_ - kept_from_ < kFrameBytesMax; }
  std::size_t replies() const { return replies_; }

  void add_frame(ByteView header, ByteView payload);
  // For a kPut, `extra` says how many transfers back the one is that it must not overtake, or 0.
  void add(const Fragment& fragment) {
    fragments_.push(fragment);
    replies_ += fragment.type == Type::kReply ? 1 : 0;
    if (fragments_.size() == 1) prepare_front();
  }

  // The next packet's worth. Every reliable packet is cut here, so `seq` rises by one each time.
  Fragment cut(Seq seq, std::size_t body_bytes_max) {
    Fragment& rest = fragments_.front();
    if (rest.type == Type::kBytes) {
      body_bytes_max = std::min(body_bytes_max, capacity_ - (rest.address & (capacity_ - 1)));
    }
    if (rest.size <= body_bytes_max) return cut_last(seq);
    Fragment fragment = rest;
    fragment.size = static_cast<std::uint32_t>(body_bytes_max);
    rest.size -= fragment.size;
    rest.address += fragment.size;
    rest.extra += extra_step_;
    if (rest.data != nullptr) rest.data += fragment.size;
    return fragment;
  }
  // The body of a kBytes fragment, until it is released.
  ByteView frame_bytes(const Fragment& fragment) const {
    return {bytes_.get() + (fragment.address & (capacity_ - 1)), fragment.size};
  }
  void release(const Fragment& fragment) { kept_from_ = fragment.address + fragment.size; }

  void trim();

 private:
  // A put's packets are numbered in a row, so each is one further from what it must not overtake.
  void prepare_front() {
    Fragment& fragment = fragments_.front();
    if (fragment.type != Type::kPut) return;
    const auto earlier = transfers_.end_of_earlier(fragment.extra);
    fragment.extra =
        earlier ? static_cast<std::uint32_t>(front_seq_ - *earlier) : Label::kIndependent;
    extra_step_ = earlier ? 1 : 0;
  }
  Fragment cut_last(Seq seq);
  void append(ByteView bytes);
  void grow(std::size_t needed);

  Transfers& transfers_;
  Ring<Fragment> fragments_;
  std::size_t replies_ = 0;
  Seq front_seq_ = kFirstSeq;     // Of the front fragment's first packet.
  std::uint32_t extra_step_ = 0;  // What each packet adds to its `extra`.
  // A ring that holds the stream of frames from `kept_from_` to `end_`.
  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
  std::uint64_t kept_from_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace dts::transport::datagram
