// Which packets have arrived, and those that wait for an earlier one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "transports/datagram/engine/packet.h"
#include "transports/datagram/engine/packet_bitmap.h"

namespace dts::transport::datagram {

class ReorderBuffer {
 public:
  static constexpr std::size_t kHeldBytesMax = std::size_t{4} << 20;
  static constexpr std::size_t kWorkerHeldBytesMax = std::size_t{64} << 20;

  struct Held {
    Type type;
    Label label;
    std::vector<std::byte> body;
  };

  // `worker_held_bytes` counts for all of a worker's links.
  explicit ReorderBuffer(std::size_t& worker_held_bytes) : worker_held_bytes_(worker_held_bytes) {}
  ReorderBuffer(const ReorderBuffer&) = delete;
  ReorderBuffer& operator=(const ReorderBuffer&) = delete;
  ~ReorderBuffer() { worker_held_bytes_ -= held_bytes_; }

  Seq next() const { return next_; }  // The first that is missing.
  bool has_gap() const { return end_ > next_; }
  bool has(Seq seq) const { return seq < next_ || arrived_.test(seq); }

  // The next one has been taken.
  void advance() { ++next_; }
  // One beyond it has been placed.
  void mark(Seq seq) {
    arrived_.set(seq);
    end_ = std::max(end_, seq + 1);
  }
  // One beyond it must wait. False if there is no room.
  bool hold(Seq seq, Type type, const Label& label, ByteView body) {
    const std::size_t weight = kOverheadBytes + body.size();
    if (held_bytes_ + weight > kHeldBytesMax || worker_held_bytes_ + weight > kWorkerHeldBytesMax) {
      return false;
    }
    held_.emplace(seq, Held{type, label, {body.data(), body.data() + body.size()}});
    held_bytes_ += weight;
    worker_held_bytes_ += weight;
    mark(seq);
    return true;
  }

  // Passes those that a gap kept out of order, for as long as `take` accepts the held ones.
  template <typename Take>
  void catch_up(Take take) {
    for (; has_gap() && arrived_.test(next_); ++next_) {
      arrived_.clear(next_);
      const auto node = held_.extract(next_);
      if (!node) continue;
      held_bytes_ -= kOverheadBytes + node.mapped().body.size();
      worker_held_bytes_ -= kOverheadBytes + node.mapped().body.size();
      if (!take(node.mapped())) return;
    }
  }

  // As many words of an acknowledgement as there are, and as fit.
  void write_selective_acks(ByteWriter& writer, std::size_t words_max) const {
    for (Seq index = next_ / 64; has_gap() && index * 64 < end_ && words_max-- > 0; ++index) {
      writer.put(arrived_.word(index));
    }
  }

  void trim() {
    if (has_gap()) return;
    arrived_ = {};
    held_ = decltype(held_)();
  }

 private:
  static constexpr std::size_t kOverheadBytes = 128;

  Seq next_ = kFirstSeq;
  Seq end_ = kFirstSeq;  // Past the newest, while there is a gap.
  PacketBitmap arrived_;
  std::unordered_map<Seq, Held> held_;
  std::size_t held_bytes_ = 0;
  std::size_t& worker_held_bytes_;
};

}  // namespace dts::transport::datagram
