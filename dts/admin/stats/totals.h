// What a process has done since it began. These outlive its connections and its workers.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace dts::stats {

struct CauseClass {
  std::string_view name;
  std::string_view prefix;  // Of the reasons that belong to it.
};

// The order is part of the stats file's layout. The last one takes whatever is left.
inline constexpr std::array<CauseClass, 9> kCauses = {{
    {"dead_path", "dead path"},
    {"refused_access", "refused access"},
    {"failback", "failback"},
    {"congested_path", "congested path"},
    {"undone", "undone"},
    {"pinned", "pinned"},
    {"policy", "chosen by"},
    {"peer", "the peer"},
    {"other", ""},
}};

constexpr std::size_t cause_of(std::string_view reason) {
  if (reason.starts_with("drained")) reason = "pinned";  // Both are an operator's doing.
  std::size_t cause = 0;
  while (!reason.starts_with(kCauses[cause].prefix)) ++cause;
  return cause;
}

struct Totals {
  std::uint64_t opened = 0;  // Connections.
  std::uint64_t closed = 0;
  std::uint64_t failed = 0;  // Those that ended with an error.
  std::uint64_t operations = 0;
  std::uint64_t bytes = 0;
  std::array<std::uint64_t, kCauses.size()> switches{};

  bool operator==(const Totals&) const = default;
};

// The keys of the process's latest worker to say so.
struct KeyStatus {
  std::array<std::uint64_t, 4> ids{};  // In the file's order, and then zeros.
  std::uint64_t is_stale = 0;          // The file has gone bad, so these are what it last held.
};

}  // namespace dts::stats
