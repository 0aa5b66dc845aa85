// This end's puts and gets, from when they are taken until they are done.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/ring.h"
#include "transports/datagram/engine/packet.h"
#include "transports/memory.h"

namespace dts::transport::datagram {

// Completes them in order, and finds which of them overlap, so that only those wait for each other.
// A DatagramLink owns it, on the worker's thread.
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

  // Returns how many transfers back the latest one is that the new one must not overtake, or 0 if
  // there is none.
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

  // Transfers are cut into packets in order. These two calls are about the one that is being cut.
  void on_cut(Seq end) { transfers_[cut_++].sent_end = end; }
  // Past the last packet of the transfer that is `back` before it, unless that is done.
  std::optional<Seq> end_of_earlier(std::uint32_t back) const {
    if (back == 0 || back > cut_) return std::nullopt;
    return transfers_[cut_ - back].sent_end;
  }

  // The get that was sent in packet `request`, or null.
  [[gnu::always_inline]] Transfer* find_get(Seq request) {
    const auto is_it = [&](std::size_t index) {
      return index < cut_ && transfers_[index].sent_end == request + 1 && transfers_[index].is_get;
    };
    if (is_it(found_) || is_it(++found_)) [[likely]]
      return &transfers_[found_];
    found_ = 0;
    for (std::uint32_t high = cut_; found_ < high;) {
      const std::uint32_t middle = (found_ + high) / 2;
      transfers_[middle].sent_end <= request ? found_ = middle + 1 : high = middle;
    }
    return is_it(found_) ? &transfers_[found_] : nullptr;
  }

  // Drops those that are done, and counts them. Each argument is a direction's first missing
  // packet.
  std::size_t take_done(Seq acknowledged, Seq arrived) {
    std::uint32_t count = 0;
    for (; count < cut_; ++count, transfers_.pop()) {
      const Transfer& oldest = transfers_.front();
      if (oldest.sent_end > acknowledged || (oldest.is_get && oldest.reply_end > arrived)) break;
    }
    cut_ -= count;
    found_ -= std::min(found_, count);
    return count;
  }

  void trim() {
    if (empty()) transfers_ = {};
  }

 private:
  // Anything older is taken to overlap, which bounds the search.
  static constexpr std::uint32_t kSearchMax = 64;

  // How many of the latest transfers `added` is known not to overlap, with no search. If their
  // addresses ascend, it is clear of them all when it lies beyond the last and before the first.
  // The arithmetic wraps, so this also holds for a walk round a ring of buffers.
  std::uint32_t count_cleared(const Transfer& added) {
    const auto count = std::min(ascending_, static_cast<std::uint32_t>(transfers_.size()));
    if (count == 0) return 0;
    const std::uint64_t origin = transfers_[transfers_.size() - count].target;
    const std::uint64_t last_taken = transfers_.back().target - origin + transfers_.back().size - 1;
    const std::uint64_t from = added.target - origin;
    return from > last_taken && from + added.size - 1 >= from ? count : 0;
  }

  std::uint32_t find_overlap(const Transfer& added) {
    ascending_ = count_cleared(added) + 1;
    for (std::uint32_t back = ascending_; back <= transfers_.size(); ++back) {
      const Transfer& other = transfers_[transfers_.size() - back];
      const bool overlaps =
          added.target - other.target < other.size || other.target - added.target < added.size;
      if ((overlaps && other.is_get == added.is_get) || back >= ascending_ + kSearchMax)
        return back;
    }
    return 0;
  }

  Ring<Transfer> transfers_;
  std::uint32_t cut_ = 0;  // How many of them have been cut into packets.
  std::uint32_t ascending_ = 0;
  std::uint32_t found_ = 0;  // Where find_get() looks first.
};

}  // namespace dts::transport::datagram
