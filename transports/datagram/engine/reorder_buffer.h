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

// A packet that arrives beyond a gap is either placed at once and only marked here, or copied and
// held until its turn. A DatagramLink owns it, on the worker's thread.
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

  // The packet next() has been applied.
  void advance() { ++next_; }
  // A packet beyond next() has been placed.
  void mark(Seq seq) {
    arrived_.set(seq);
    end_ = std::max(end_, seq + 1);
  }
  // Keeps a packet beyond next() until its turn. False if there is no room.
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

  // Once a gap is filled, moves next() past the packets that had arrived behind it. It gives the
  // held ones to `take`, and stops if that returns false.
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

  // Writes the bitmap of an acknowledgement, or as much of it as fits.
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
