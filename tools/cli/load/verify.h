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

// Expects the numbers 0, 1, 2 and so on, once each, and counts what differs in the Faults that it
// borrows from its owner.
class SequenceCheck {
 public:
  explicit SequenceCheck(Faults& faults) : faults_(faults) {}

  std::uint64_t next() const { return next_; }

  // Takes a number of which only the low `bits` were sent. Returns the whole number, unless it is a
  // duplicate or is too far from the expected one.
  std::optional<std::uint64_t> on_number(std::uint64_t low, unsigned bits = 64);
  // Takes a message, which should hold an item's pattern.
  void on_message(ByteView bytes, const Workload& workload);
  // Call it at the end, with how many numbers were sent.
  void finish(std::uint64_t total);

 private:
  // A number further than this from the expected one is corrupt, not early or late.
  static constexpr std::int64_t kJumpMax = 1 << 16;
  // Past this many gaps, a late number counts as a duplicate and its gap as a loss.
  static constexpr std::size_t kMissingMax = 1024;

  std::optional<std::uint64_t> widen(std::uint64_t low, unsigned bits) const;
  void on_corrupt();

  Faults& faults_;
  std::uint64_t next_ = 0;
  std::set<std::uint64_t> missing_;
};

// Checks the results of atomics on a word that only this connection changes, and only upwards. A
// value that is too high means a duplicate, and one that is too low means a loss.
class WordCheck {
 public:
  explicit WordCheck(Faults& faults) : faults_(faults) {}

  // An atomic found the word at `found`, and left it at `left`.
  void observe(std::uint64_t found, std::uint64_t left);

 private:
  Faults& faults_;
  std::uint64_t word_ = 0;
};

}  // namespace dts::load
