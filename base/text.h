// Small helpers for reading words that people typed.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace dts::config {

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
// `text` for an error message: cut short, with control characters replaced.
std::string excerpt(std::string_view text);
// The same, in quotation marks.
std::string quote(std::string_view text);
// What to say of a `word` that is not in `known`: the nearest one, or else all of them.
std::string suggest(std::string_view word, std::span<const std::string_view> known);

}  // namespace dts::config
