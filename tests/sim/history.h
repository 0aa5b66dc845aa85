// What one application asked for, and what it and its peer then saw.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "dts/event.h"
#include "dts/operation.h"

namespace dts::sim {

using Bytes = std::vector<std::byte>;
using Op = Operation::Kind;

// Every host has these regions. Each begins with an arena, where operations overlap.
enum RegionName : std::uint8_t { kStable, kRevocable, kReadOnly };
inline constexpr std::size_t kRegions = 3;
using Arenas = std::array<Bytes, kRegions>;

enum class Flaw : std::uint8_t { kNone, kPastSlice, kPastRegion, kWrongToken, kMisaligned };

// One operation of an application's plan.
struct Step {
  Op kind = Op::kSend;
  std::size_t size = 0;
  RegionName region = kStable;
  // Where in the arena. A write without one gets a range of its own, behind the arena, which the
  // target overwrites as soon as it may.
  std::optional<std::size_t> offset;
  bool notice = false;
  bool fence = false;
  bool linked = false;
  Flaw flaw = Flaw::kNone;
  std::size_t pieces = 1;
  bool registered = true;
  std::uint64_t operand = 1;
  bool swap_matches = true;  // A compare_swap expects what the plan so far should leave there.

  bool atomic() const { return kind == Op::kFetchAdd || kind == Op::kCompareSwap; }
  bool one_sided() const { return kind == Op::kWrite || kind == Op::kRead || atomic(); }
  bool own_range() const { return kind == Op::kWrite && !offset; }
  bool delivers() const { return kind == Op::kSend || notice; }
};

struct Record : Step {
  std::size_t start = 0;  // In the region.
  Bytes data;             // Sent, written or read.
  std::uint64_t expected = 0;
  bool posted_after_revocation = false;
  bool given_up = false;  // Its buffer was replaced, so a read yields nothing certain.

  std::optional<Errc> status;
  std::uint64_t value = 0;
  std::size_t posted_by_completion = 0;  // How many operations had been posted by then.

  // For a range of its own: how many deliveries the target had seen before it held the bytes.
  std::optional<std::size_t> placed_by;
  bool overwritten = false;
};

// A receive that took a message or a notice, or was too small.
struct Delivery {
  Event event;
  std::size_t room = 0;
  Bytes data;
  Arenas arenas;           // Empty for a region that has been revoked.
  std::size_t posted = 0;  // By the sender, so far.
};

// One direction of a connection.
struct History {
  Arenas first_arenas;
  std::vector<Record> records;  // The plan; the first `posted` were taken.
  std::size_t posted = 0;
  std::vector<Delivery> deliveries;
  Arenas last_arenas;
  bool revoked = false;
  bool cut_short = false;       // The connection ended before the plan did, or may have.
  bool target_dropped = false;  // The target gave up the messages that it had not received.
};

// What a write or an atomic does to its arena. Returns the word that an atomic finds.
std::uint64_t apply_to(const Record& record, Bytes& arena);

}  // namespace dts::sim
