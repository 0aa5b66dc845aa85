// What a load consists of. Both ends derive its sizes and its memory from this alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dts/error.h"

namespace dts::load {

enum class Op : std::uint8_t { kSend, kWrite, kRead, kAtomic, kMixed };
inline constexpr std::string_view kOpNames[] = {"send", "write", "read", "atomic", "mixed"};

inline constexpr std::uint32_t kDepthMax = 4096;

// A good hash of a counter, so that either end can work out any choice from its number.
constexpr std::uint64_t scramble(std::uint64_t seed, std::uint64_t number) {
  std::uint64_t x = seed + (number + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// An *item* is a message or a write's notice. The server sees them in order, numbered from 0.
//
// The server's region holds, in this order: two words for atomics; *plain* slots, which are written
// with no notice and read back; and *notice* slots. Item n uses notice slot n % notice_slots().
// Without `verify` nobody looks at the bytes, so one slot of each kind serves every operation.
struct Workload {
  static constexpr std::size_t kAddWordAt = 0;
  static constexpr std::size_t kSwapWordAt = 8;

  Op op = Op::kSend;
  bool verify = false;
  std::uint32_t depth = 1;
  std::uint64_t size = 0;
  std::uint64_t seed = 0;

  Result<> validate() const;

  bool echoes() const { return op == Op::kSend && depth == 1; }
  bool has_messages() const { return op == Op::kSend || op == Op::kMixed; }
  // Whether the server's software takes any part after set-up.
  bool needs_server() const { return verify || (op != Op::kWrite && op != Op::kRead); }
  // Whether the server holds notice slots back, and tells the client when it may reuse them.
  bool releases() const { return verify && notice_slots() != 0; }

  std::size_t size_of(std::uint64_t number) const;

  // From one slot to the next. Any control message fits in one too.
  std::size_t stride() const;
  std::size_t plain_slots() const;
  std::size_t notice_slots() const;
  // How many more items the server waits for before it releases an item's slot. A write that is
  // wrongly replayed in that time overwrites the slot's marker, and is detected.
  std::size_t hold() const;
  std::size_t plain_at(std::size_t slot) const;
  std::size_t notice_at(std::uint64_t item) const;
  std::size_t slots_end() const { return plain_at(plain_slots() + notice_slots()); }
};

}  // namespace dts::load
