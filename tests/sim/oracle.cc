#include "tests/sim/oracle.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "base/bytes.h"
#include "tests/sim/violation.h"

namespace dts::sim {
namespace {

bool is_final(Errc status) {
  return status == Errc::kNotApplied || status == Errc::kOutcomeUnknown;
}

// The refusal that an operation earns whatever the timing.
Errc flaw_status(const Record& record) {
  if (!record.one_sided()) return Errc::kOk;
  if (record.flaw == Flaw::kPastSlice) return Errc::kOutOfBounds;
  if (record.flaw == Flaw::kWrongToken || record.posted_after_revocation) return Errc::kRevoked;
  if (record.region == kReadOnly && record.kind != Op::kRead) return Errc::kAccessDenied;
  if (record.flaw == Flaw::kPastRegion) return Errc::kOutOfBounds;
  return record.flaw == Flaw::kMisaligned ? Errc::kInvalidArgument : Errc::kOk;
}

// Runs the operations one after another, as if nothing had ever failed over, and compares.
class Oracle {
 public:
  Oracle(const History& history, Coverage& coverage)
      : history_(history), coverage_(coverage), known_end_(history.posted) {
    for (std::size_t region = 0; region < kRegions; ++region) {
      versions_[region].push_back({0, history.first_arenas[region]});
    }
  }

  void judge() {
    for (index_ = 0; index_ < history_.posted; ++index_) run(record());
    for (index_ = 0; index_ < history_.posted; ++index_) {
      if (record().kind == Op::kRead && record().status == Errc::kOk) check_read(record());
    }
    check_deliveries();
    check_last_arenas();
  }

 private:
  struct Version {
    std::size_t after;  // This many operations.
    Bytes bytes;
  };

  const Record& record() const { return history_.records[index_]; }

  void expect(bool holds, const char* otherwise) const {
    if (holds) return;
    std::string text = "operation " + std::to_string(index_);
    if (index_ < history_.posted && record().status) {
      text += " (" + std::string(to_string(*record().status)) + ")";
    }
    throw Violation(text + ": " + otherwise);
  }

  bool may_be_revoked(const Record& op) const {
    return history_.revoked && op.one_sided() && op.region == kRevocable;
  }

  void run(const Record& op) {
    expect(op.status.has_value(), "it never completed");
    const Errc status = *op.status;
    const bool cancelled = op.linked && index_ != 0 && !succeeds_.back();
    const Errc due = cancelled ? Errc::kCancelled : flaw_status(op);
    if (is_final(status)) {
      expect(history_.cut_short, "it failed although the connection never ended");
      coverage_.note(status == Errc::kNotApplied ? Seen::kNotApplied : Seen::kOutcomeUnknown);
      if (may_be_revoked(op)) known_end_ = std::min(known_end_, index_);
    } else if (index_ <= known_end_) {
      // An operation that is wrong in two ways may name either.
      const bool refused =
          status == flaw_status(op) || (status == Errc::kRevoked && may_be_revoked(op));
      expect(status == due || (status != Errc::kOk && refused), "that is the wrong status");
      if (status != Errc::kOk) coverage_.note(cancelled ? Seen::kCancellation : Seen::kRefusal);
    }
    succeeds_.push_back(status == Errc::kOk ||
                        (status == Errc::kOutcomeUnknown && due == Errc::kOk));

    // A write that a revocation overtook may have been placed before it.
    const bool may_land = succeeds_.back() || (status == Errc::kRevoked && due == Errc::kOk);
    if (op.own_range()) {
      expect(may_land || !op.placed_by, "it was applied");
    } else if (may_land && (op.kind == Op::kWrite || op.atomic())) {
      Bytes arena = versions_[op.region].back().bytes;
      const std::uint64_t found = apply_to(op, arena);
      versions_[op.region].push_back({index_ + 1, std::move(arena)});
      expect(!op.atomic() || status != Errc::kOk || index_ > known_end_ || op.value == found,
             "the atomic found the wrong value");
    }
  }

  // Whether each byte is as the first `from` operations left it, or as a later one before `to`
  // did. `later` tells whether the second was needed.
  struct Match {
    bool ok = true;
    bool later = false;
  };
  Match match(ByteView seen, std::size_t region, std::size_t start, std::size_t from,
              std::size_t to, bool heed_fences) const {
    if (to > known_end_) return {};
    const std::vector<Version>& all = versions_[region];
    const auto base = std::ranges::upper_bound(all, from, {}, &Version::after) - 1;
    if (std::ranges::equal(seen, ByteView(base->bytes).subspan(start, seen.size()))) return {};
    for (std::size_t at = start; at < start + seen.size(); ++at) {
      const std::byte value = seen[at - start];
      bool explained = base->bytes[at] == value;
      for (auto next = base + 1; !explained && next != all.end() && next->after <= to; ++next) {
        explained = next->bytes[at] == value && (next - 1)->bytes[at] != value &&
                    !(heed_fences && history_.records[next->after - 1].fence);
      }
      if (!explained) return {.ok = false};
    }
    return {.later = true};
  }

  void check_read(const Record& op) {
    if (op.given_up) return;
    const Match found = match(op.data, op.region, op.start, index_, op.posted_by_completion, true);
    expect(found.ok, "the read missed an earlier operation, or saw a later one with a fence");
    if (found.later) coverage_.note(Seen::kReadSawLaterWrite);
  }

  void skip_to_delivering() {
    while (index_ < history_.posted && !(record().delivers() && succeeds_[index_])) ++index_;
  }

  void check_deliveries() {
    index_ = 0;
    std::size_t writes_checked = 0;
    for (std::size_t number = 0; number < history_.deliveries.size(); ++number) {
      skip_to_delivering();
      if (index_ >= known_end_ && known_end_ != history_.posted) return;
      const Delivery& got = history_.deliveries[number];
      expect(index_ < got.posted, "the target received something that was not sent, or twice");
      check_content(got, record());
      if (got.event.status == Errc::kTooSmall) continue;
      for (; writes_checked <= index_; ++writes_checked) {
        const Record& write = history_.records[writes_checked];
        expect(!write.own_range() || !succeeds_[writes_checked] || write.size == 0 ||
                   (write.placed_by && *write.placed_by <= number),
               "it arrived before an earlier write was in place");
      }
      ++index_;
      for (std::size_t region = 0; region < kRegions; ++region) {
        expect(match(got.arenas[region], region, 0, index_, got.posted, false).ok,
               "the one before it arrived while earlier operations were not in place");
      }
    }
    skip_to_delivering();
    if (index_ == history_.posted || index_ >= known_end_ || history_.target_dropped) return;
    expect(history_.cut_short, "it never arrived");
    for (std::size_t later = index_; later < history_.posted; ++later) {
      const Record& op = history_.records[later];
      expect((op.kind != Op::kFlush && op.kind != Op::kClose) || op.status != Errc::kOk,
             "it never arrived, although a flush covered it");
    }
  }

  void check_content(const Delivery& got, const Record& op) {
    if (op.notice) {
      expect(got.event.kind == Event::Kind::kNotice && got.event.value == index_,
             "its notice was due, but something else arrived");
      return;
    }
    expect(got.event.kind == Event::Kind::kMessage && got.event.size == op.size,
           "its message was due, but something else arrived");
    const bool too_small = got.event.status == Errc::kTooSmall;
    expect(too_small == (got.room < op.size), "the receive misjudged its size");
    expect(too_small || got.data == op.data, "its message arrived with the wrong bytes");
    if (too_small) coverage_.note(Seen::kTooSmall);
  }

  void check_last_arenas() {
    for (index_ = 0; index_ < history_.posted && !is_final(*record().status);) ++index_;
    for (std::size_t region = 0; region < kRegions; ++region) {
      expect(match(history_.last_arenas[region], region, 0, index_, history_.posted, false).ok,
             "the target's memory is not what the operations before this one left");
    }
  }

  const History& history_;
  Coverage& coverage_;
  std::size_t index_ = 0;
  std::vector<bool> succeeds_;  // Or would, if it ever reached the target.
  std::array<std::vector<Version>, kRegions> versions_;
  // Here an operation of unknown outcome raced a revocation, so those linked to it are unknown too.
  std::size_t known_end_;
};

}  // namespace

std::uint64_t apply_to(const Record& record, Bytes& arena) {
  if (!record.atomic()) {
    std::ranges::copy(record.data, arena.data() + record.start);
    return 0;
  }
  std::uint64_t found = 0;
  std::memcpy(&found, &arena[record.start], sizeof found);
  const std::uint64_t left = record.kind == Op::kFetchAdd ? found + record.operand
                             : found == record.expected   ? record.operand
                                                          : found;
  std::memcpy(&arena[record.start], &left, sizeof left);
  return found;
}

void judge(const History& history, Coverage& coverage) { Oracle(history, coverage).judge(); }

}  // namespace dts::sim
