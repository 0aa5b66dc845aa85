#include "tools/cli/doctor/words.h"

#include <algorithm>
#include <bit>
#include <cctype>

namespace dts::doctor {
namespace {

// The length of the printable character at the start of `text`, or zero.
std::size_t printable_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t size = std::countl_one(lead);
  if (size == 0) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  if (size == 1 || size > 4 || size > text.size()) return 0;
  char32_t code = lead & (0x7f >> size);
  for (const unsigned char next : text.substr(1, size - 1)) {
    if (std::countl_one(next) != 1) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // Below these lie the overlong forms, and the second range of control characters.
  constexpr char32_t kLeast[] = {0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[size - 2] && code <= 0x10ffff && !surrogate ? size : 0;
}

}  // namespace

std::string shell_word(std::string_view text) {
  const auto is_safe = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./:").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_safe)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

std::string plain(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t size = printable_bytes(text);
    clean += size == 0 ? "?" : text.substr(0, size);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return clean;
}

}  // namespace dts::doctor
