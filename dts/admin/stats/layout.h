// The bytes of a stats file: a header, then rows, all of one size. A change needs a new kVersion,
// unless it only gives a meaning to bytes that were zero.
#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "dts/admin/stats/totals.h"
#include "dts/config.h"

namespace dts::stats::layout {

inline constexpr std::array<char, 8> kMagic = {'d', 't', 's', 'b', 'o', 'a', 'r', 'd'};
inline constexpr std::uint64_t kVersion = 1;

inline constexpr std::size_t kRowBytes = 768;
inline constexpr std::size_t kRowsMax = std::size_t{1} << 17;
inline constexpr std::size_t kSwitchesShown = 3;
inline constexpr std::uint8_t kStriping = 0x80;
// Bits of Path::transport, beside the TransportKind.
inline constexpr std::uint8_t kEncrypted = 0x80;
inline constexpr std::uint8_t kLacksEncryption = 0x40;
inline constexpr std::uint8_t kDrained = 0x20;
inline constexpr std::uint8_t kTransportMask = 0x1f;
inline constexpr std::uint8_t kNoPath = 0xff;

struct Header {
  // These three stay in place in every version.
  std::array<char, 8> magic;
  std::uint64_t version;
  std::array<char, 256> name;

  Totals totals;          // Each is an atomic counter, to which every worker adds.
  std::uint64_t program;  // The pid that a helper of the socket shim was started for, or else 0.
  KeyStatus keys;
};

enum class Kind : std::uint8_t { kFree, kWorker, kConnection, kSocket };

struct Path {
  std::uint32_t round_trip_ns;  // It stops at its maximum.
  std::uint8_t transport;
  std::uint8_t state;
  std::uint8_t problem;
  std::uint8_t stripe;  // Its share in percent, plus kStriping while it is striping.
};

// Times are nanoseconds of the host's monotonic clock. A worker uses the first three fields alone.
// A socket uses `kind`, `connection`, `peer`, `operations` for its descriptor, `bytes` for its pid,
// and `text`.
struct Record {
  std::int64_t at;  // Of the publication, or of a worker's beat.
  std::uint32_t worker;
  Kind kind;
  std::uint8_t state;
  std::uint8_t condition;
  std::uint8_t is_protected;

  std::uint64_t connection;
  std::uint64_t operations;
  std::uint64_t bytes;
  std::uint64_t bytes_per_s;
  std::uint64_t switch_count;
  std::int64_t pin_until;
  std::array<std::int64_t, kSwitchesShown> switched_at;  // Oldest first.
  std::array<Path, kPathsMax> paths;
  sockaddr_in6 peer;  // Or a sockaddr_in.
  std::array<std::uint8_t, kSwitchesShown> switched_from;
  std::array<std::uint8_t, kSwitchesShown> switched_to;
  std::uint8_t switches;
  std::uint8_t path_count;
  std::uint8_t path;
  // Strings that each end in a zero, in the order that record.cc gives.
  std::array<char, 571> text;
};

// A sequence lock with one writer: `sequence` is odd while the words are changing.
struct Row {
  std::uint64_t sequence;
  std::array<std::uint64_t, sizeof(Record) / sizeof(std::uint64_t)> words;
};

static_assert(sizeof(Header) <= kRowBytes && sizeof(Row) == kRowBytes);
static_assert(std::has_unique_object_representations_v<Record>, "it must have no padding");

constexpr std::size_t offset_of_row(std::size_t row) { return (row + 1) * kRowBytes; }

}  // namespace dts::stats::layout
