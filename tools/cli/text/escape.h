// Makes a user's or a peer's text harmless for the place that it goes to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace dts::cli {

// One line of valid UTF-8 that cannot steer a terminal or reorder the text around it. Line breaks
// and tabs become spaces; other controls and invalid bytes become U+FFFD.
std::string plain(std::string_view text);

// plain(), for content or a quoted attribute in XML and HTML.
std::string markup(std::string_view text);

// A JSON string with its quotes. Only invalid bytes are lost.
std::string json_string(std::string_view text);

// One argument of a command that a person will paste into a shell.
std::string shell_word(std::string_view text);

// An upper bound on the columns that plain text takes: a character that may be wide counts as two.
std::size_t columns_of(std::string_view text);

// plain(), cut to `columns` with "..." at its end.
std::string clipped(std::string_view text, std::size_t columns);

enum class Tone : std::uint8_t { kPlain, kBold, kFaint, kGood, kWarning, kBad, kBoldBad };
// Wraps `text` in a terminal's escape sequences for the tone, if `colour`. It does not escape
// `text`.
std::string toned(std::string_view text, Tone tone, bool colour);

}  // namespace dts::cli
