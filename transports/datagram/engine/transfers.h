// This end's puts and gets, from when they are taken until they are done.
#pragma once

#include <cstdint>
#include <optional>

#include "base/ring.h"
#include "transports/datagram/engine/packet.h"
#include "transports/memory.h"

namespace dts::transport::datagram {

class Transfers {
 public:
  static constexpr std::size_t kCountMax = 512;
  static constexpr Seq kUnknown = UINT64_MAX;

  struct Transfer {
    bool is_get = false;
    bool overlaps = false;  // A get's local bytes overlap an earlier one's.
    std::uint32_t size = 0;
    std::byte* local = nullptr;
    std::uint64_t target = 0;  // What it changes: remote bytes for a put, local ones for a get.
    Seq sent_end = kUnknown;   // Past its last packet.
    Seq reply_end = kUnknown;  // Past the last packet of a get's reply.
  };

  bool empty() const { return transfers_.empty(); }
  bool full() const { return transfers_.size() >= kCountMax; }

  // Returns how many transfers back the latest one is that it must not overtake, or 0.
  std::uint32_t add(bool is_get, const Segment& local, RemoteKey remote) {
    const Transfer added{
        .is_get = is_get,
        .size = static_cast<std::uint32_t>(local.size),
        .local = local.data,
        .target = is_get ? reinterpret_cast<std::uintptr_t>(local.data) : remote.address};
    const std::uint32_t back = find_overlap(added);
    transfers_.push(added);
    transfers_.back().overlaps = back != 0;
    return back;
  }

  // The packets of each transfer are cut in turn. These are about the one whose turn it is.
  void on_cut(Seq end) { transfers_[cut_++].sent_end = end; }
  // Past the last packet of the transfer that is `back` before it, unless that is done.
  std::optional<Seq> end_of_earlier(std::uint32_t back) const {
    if (back == 0 || back > cut_) return std::nullopt;
    return transfers_[cut_ - back].sent_end;
  }

  // The get that this packet asked for.
  Transfer* find_get(Seq request) {
    std::size_t low = 0;
    for (std::size_t high = cut_; low < high && transfers_[low].sent_end <= request;) {
      const std::size_t middle = (low + high) / 2;
      transfers_[middle].sent_end <= request ? low = middle + 1 : high = middle;
    }
    const bool found =
        low < cut_ && transfers_[low].is_get && transfers_[low].sent_end == request + 1;
    return found ? &transfers_[low] : nullptr;
  }

  // Drops those that are done, and counts them. Each argument is a direction's first missing
  // packet.
  std::size_t take_done(Seq acknowledged, Seq arrived) {
    std::size_t count = 0;
    for (; count < cut_; ++count, transfers_.pop()) {
      const Transfer& oldest = transfers_.front();
      if (oldest.sent_end > acknowledged || (oldest.is_get && oldest.reply_end > arrived)) break;
    }
    cut_ -= count;
    return count;
  }

  void trim() {
    if (empty()) transfers_ = {};
  }

 private:
  // Anything older is taken to overlap, which bounds the search.
  static constexpr std::uint32_t kSearchMax = 64;

  std::uint32_t find_overlap(const Transfer& added) const {
    for (std::uint32_t back = 1; back <= transfers_.size(); ++back) {
      const Transfer& other = transfers_[transfers_.size() - back];
      const bool overlaps =
          added.target - other.target < other.size || other.target - added.target < added.size;
      if ((overlaps && other.is_get == added.is_get) || back > kSearchMax) return back;
    }
    return 0;
  }

  Ring<Transfer> transfers_;
  std::size_t cut_ = 0;  // How many of them have been cut into packets.
};

}  // namespace dts::transport::datagram
