// The names and numbers that every form of report shares.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "tools/cli/drill/outcome.h"
#include "tools/cli/text/figures.h"

namespace dts::drill::report {

using cli::duration_text;
using cli::in_seconds;
using cli::rate_text;

// In the order of the enumerators. Stored reports hold these names.
inline constexpr std::array<std::string_view, 4> kVerdictNames = {"pass", "inconclusive", "aborted",
                                                                  "fail"};
inline constexpr std::array<std::string_view, 4> kStateNames = {"met", "missed", "unproven",
                                                                "not_run"};

std::string_view name_of(Verdict verdict);
std::string_view name_of(Check::State state);
std::string headline_of(Verdict verdict);       // "PASS"
std::string_view label_of(Check::State state);  // "not run"

// A moment of the run, to the millisecond: "2.016 s", "12:05.250".
std::string moment_text(Duration at);
// "2026-03-01T12:00:00", in UTC.
std::string timestamp_text(std::int64_t unix_ms);
std::string integrity_text(const Integrity& integrity);

// `text` in the colour of a verdict, if `colour`.
std::string painted(std::string_view text, Verdict verdict, bool colour);
// The state's label at a fixed width, and in its colour if `colour`.
std::string state_column(Check::State state, bool colour);
// `text` made plain, and cut or filled with spaces to exactly `columns`.
std::string padded(std::string_view text, std::size_t columns);

// A host that never began has no figures, and zeros would look like good results.
inline bool has_run(const HostOutcome& host) {
  return host.elapsed > Duration::zero() || !host.points.empty();
}

}  // namespace dts::drill::report
