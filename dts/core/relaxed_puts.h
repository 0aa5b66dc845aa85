// Keeps overlapping writes in order in a region whose NIC may place puts in any order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dts/core/frames.h"

namespace dts::core {

// A put is known to be in place only once the peer's software has acknowledged it. Until then this
// remembers the bytes of the puts into one such region. Any other put counts as overlapping them,
// since two regions can hold the same memory.
class RelaxedPuts {
 public:
  // A put into a region that keeps the order.
  void add_ordered(Seq seq) { newest_ordered_ = seq; }

  Seq newest() const { return std::max(newest_, newest_ordered_); }

  // Whether a put of these bytes could overtake one that it overlaps.
  bool conflicts(const Target& at, std::uint64_t size, Seq received) const {
    if (newest_ordered_ > received) return true;
    if (newest_ <= received) return false;
    const auto next = first_ending_after(at.start);
    return at.region != region_ || ranges_.size() == kRangesMax ||
           (next != ranges_.end() && next->start < at.start + size);
  }

  // For a put that does not conflict.
  void add(Seq seq, const Target& at, std::uint64_t size, Seq received) {
    if (newest_ <= received) ranges_.clear();
    newest_ = seq;
    region_ = at.region;
    const auto next = ranges_.begin() + (first_ending_after(at.start) - ranges_.cbegin());
    if (next != ranges_.begin() && next[-1].end == at.start) {
      next[-1].end += size;
    } else {
      ranges_.insert(next, {at.start, at.start + size});
    }
  }

 private:
  static constexpr std::size_t kRangesMax = 256;

  struct Range {
    std::uint64_t start, end;
  };

  std::vector<Range>::const_iterator first_ending_after(std::uint64_t offset) const {
    return std::ranges::upper_bound(ranges_, offset, {}, &Range::end);
  }

  std::vector<Range> ranges_;  // Sorted, and with no overlap.
  std::uint64_t region_ = 0;
  Seq newest_ = 0;
  Seq newest_ordered_ = 0;
};

}  // namespace dts::core
