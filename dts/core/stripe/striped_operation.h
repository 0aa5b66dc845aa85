// A write, read or large message whose bytes travel in chunks, over several links.
#pragma once

#include <algorithm>
#include <vector>

#include "dts/core/replay_entry.h"
#include "dts/core/stripe/frames.h"

namespace dts::core {

// Chunks are cut from it in order, and confirmed in any order. A chunk is open in between.
class StripedOperation {
 public:
  StripedOperation(Seq its_seq, const ReplayEntry& entry, std::uint32_t offset)
      : seq(its_seq), kind(entry.kind), at(entry.at), cut_(offset), end_(entry.size) {}

  std::uint32_t next_offset() const { return cut_; }
  std::uint32_t uncut() const { return end_ - cut_; }
  bool finished() const { return uncut() == 0 && open_.empty(); }
  bool dropped() const { return dropped_; }
  // The end of its leading bytes that are confirmed.
  std::uint32_t confirmed_end() const { return open_.empty() ? cut_ : open_.front().start; }

  void cut(std::uint32_t size) {
    if (open_.empty() || open_.back().end != cut_) open_.push_back({cut_, cut_});
    open_.back().end = cut_ += size;
  }
  void close(std::uint32_t offset, std::uint32_t size) {
    const auto range = std::ranges::upper_bound(open_, offset, {}, &Range::end);
    const Range before{range->start, offset};
    range->start = offset + size;
    const auto next = range->start == range->end ? open_.erase(range) : range;
    if (before.start != before.end) open_.insert(next, before);
  }
  // No chunk of it is sent any more. It finishes when those that are out cannot land.
  void drop() {
    dropped_ = true;
    end_ = cut_;
  }

  // How many bytes from `from` on lie clear of its open chunks. Two regions can hold the same
  // memory, so no byte of another region does.
  std::uint64_t clear_bytes(const Target& from) const {
    if (!open_.empty() && from.region != at.region) return 0;
    for (const Range& range : open_) {
      if (at.start + range.end > from.start) {
        return std::max(at.start + range.start, from.start) - from.start;
      }
    }
    return UINT64_MAX;
  }

  const Seq seq;
  const ReplayEntry::Kind kind;
  const Target at;            // Of a write or read.
  std::vector<Grant> grants;  // Of a large message.

 private:
  struct Range {
    std::uint32_t start, end;
  };

  std::uint32_t cut_;
  std::uint32_t end_;
  bool dropped_ = false;
  std::vector<Range> open_;  // Sorted.
};

struct Chunk {
  StripedOperation* operation = nullptr;
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

}  // namespace dts::core
