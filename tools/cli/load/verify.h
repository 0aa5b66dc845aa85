// The checks behind a verified load. None of them does any I/O.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "base/bytes.h"
#include "tools/cli/load/workload.h"

namespace dts::load {

struct Faults {
  std::uint64_t lost = 0;
  std::uint64_t duplicated = 0;
  std::uint64_t reordered = 0;
  std::uint64_t corrupt = 0;
  std::uint64_t late_writes = 0;

  Faults& operator+=(const Faults& other);
  bool operator==(const Faults&) const = default;
};

// "0 lost, 0 duplicated, ..."
std::string to_string(const Faults& faults);

// The pattern starts with `number`, and every later word depends on the seed, the number and its
// own place. It costs one addition a word.
void fill_pattern(ByteSpan bytes, std::uint64_t seed, std::uint64_t number);
bool has_pattern(ByteView bytes, std::uint64_t seed, std::uint64_t number);

void fill_marker(ByteSpan bytes);
bool has_marker(ByteView bytes);

// Expects the numbers 0, 1, 2 and so on, once each.
class SequenceCheck {
 public:
  explicit SequenceCheck(Faults& faults) : faults_(faults) {}

  std::uint64_t next() const { return next_; }

  // Takes a number of which only the low `bits` travelled. Yields all of it, unless it was seen
  // before or makes no sense.
  std::optional<std::uint64_t> on_number(std::uint64_t low, unsigned bits = 64);
  // Takes a message, which should hold an item's pattern.
  void on_message(ByteView bytes, const Workload& workload);
  // `total` were sent.
  void finish(std::uint64_t total);

 private:
  // A number further than this from the expected one is corrupt, not early or late.
  static constexpr std::int64_t kJumpMax = 1 << 16;
  // Past this many gaps, a latecomer counts as a duplicate and its gap as a loss.
  static constexpr std::size_t kMissingMax = 1024;

  std::optional<std::uint64_t> widen(std::uint64_t low, unsigned bits) const;
  void on_corrupt();

  Faults& faults_;
  std::uint64_t next_ = 0;
  std::set<std::uint64_t> missing_;
};

// Follows a word that only this connection changes, and only ever upwards.
class WordCheck {
 public:
  explicit WordCheck(Faults& faults) : faults_(faults) {}

  // The word was `found`, and has been `left` since.
  void observe(std::uint64_t found, std::uint64_t left);

 private:
  Faults& faults_;
  std::uint64_t word_ = 0;
};

}  // namespace dts::load
