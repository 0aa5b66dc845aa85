#include "base/units.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/text.h"

namespace dts::config {
namespace {

struct Unit {
  std::uint64_t scale;
  std::string_view name;
  std::string_view spellings;  // In lower case, each between spaces.
};

// Largest first.
constexpr Unit kTimeUnits[] = {
    {3'600'000'000'000, "h", " h hr hrs hour hours "},
    {60'000'000'000, "min", " m min mins minute minutes "},
    {1'000'000'000, "s", " s sec secs second seconds "},
    {1'000'000, "ms", " ms msec millisecond milliseconds "},
    {1'000, "us", " us \u00b5s \u03bcs usec microsecond microseconds "},
    {1, "ns", " ns nsec nanosecond nanoseconds "},
};
constexpr Unit kSizeUnits[] = {
    {1 << 30, "GiB", " g gi gib "},
    {1 << 20, "MiB", " m mi mib "},
    {1 << 10, "KiB", " k ki kib "},
    {1, "", " b byte bytes "},
};

// With no more than this, the digits fit in 64 bits and their product with a scale in 128.
constexpr std::size_t kDigitsMax = 19;

// digits / divisor, and the word after it.
struct Quantity {
  std::uint64_t digits = 0;
  std::uint64_t divisor = 1;
  std::string unit;
};

Error refuse(std::string_view text, const std::string& why) {
  return {Errc::kInvalidArgument, quote(text) + " " + why};
}

Result<Quantity> split(std::string_view text, const std::string& expected) {
  std::string_view rest = trim(text);
  if (rest.starts_with('-')) return refuse(text, "is negative");
  if (rest.starts_with('+')) rest.remove_prefix(1);
  const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789."));
  const auto points = static_cast<std::size_t>(std::ranges::count(number, '.'));
  if (points > 1 || points == number.size()) return refuse(text, "is not " + expected);
  if (number.size() - points > kDigitsMax) return refuse(text, "has too many digits");

  Quantity quantity{.unit = lower_case(trim(rest.substr(number.size())))};
  if (quantity.unit.starts_with(',')) {
    return refuse(text, "is ambiguous; write no commas, and a point before a fraction");
  }
  bool in_fraction = false;
  for (const char letter : number) {
    if (letter == '.') {
      in_fraction = true;
      continue;
    }
    quantity.digits = quantity.digits * 10 + static_cast<std::uint64_t>(letter - '0');
    if (in_fraction) quantity.divisor *= 10;
  }
  return quantity;
}

std::optional<std::uint64_t> scale_of(const std::string& word, std::span<const Unit> units) {
  if (word.find(' ') != std::string::npos) return std::nullopt;
  for (const Unit& unit : units) {
    if (unit.spellings.find(' ' + word + ' ') != std::string_view::npos) return unit.scale;
  }
  return std::nullopt;
}

Result<std::uint64_t> scaled(std::string_view text, const Quantity& quantity, std::uint64_t scale,
                             const std::string& smallest) {
  const __uint128_t product = __uint128_t{quantity.digits} * scale;
  if (product / quantity.divisor > INT64_MAX) return refuse(text, "is too large");
  if (product % quantity.divisor != 0) return refuse(text, "is not a whole number of " + smallest);
  return static_cast<std::uint64_t>(product / quantity.divisor);
}

std::string format(std::uint64_t value, std::span<const Unit> units) {
  if (value == 0) return "0";
  const Unit& unit =
      *std::ranges::find_if(units, [&](const Unit& each) { return value % each.scale == 0; });
  return std::to_string(value / unit.scale).append(unit.name);
}

}  // namespace

Result<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  const auto quantity = split(text, "a duration such as 10ms or 1.5s");
  if (!quantity) return quantity.error();
  if (quantity->unit.empty()) {
    if (quantity->digits == 0) return std::chrono::nanoseconds{};
    const std::string number(trim(text));
    return refuse(text, "has no unit; write " + number + "ms or " + number + "s, for example");
  }
  const auto scale = scale_of(quantity->unit, kTimeUnits);
  if (!scale) return refuse(text, "has an unknown unit; use one of ns, us, ms, s, min, h");
  const auto count = scaled(text, *quantity, *scale, "nanoseconds");
  if (!count) return count.error();
  return std::chrono::nanoseconds(*count);
}

Result<std::uint64_t> parse_size(std::string_view text) {
  const auto quantity = split(text, "a size such as 4096 or 64KiB");
  if (!quantity) return quantity.error();
  const std::string& unit = quantity->unit;
  if (unit == "kb" || unit == "mb" || unit == "gb") {
    return refuse(text, "is ambiguous; write KiB, MiB or GiB, or a plain number of bytes");
  }
  const auto scale = unit.empty() ? 1 : scale_of(unit, kSizeUnits);
  if (!scale) return refuse(text, "has an unknown unit; use one of B, KiB, MiB, GiB");
  // "4.000" is four thousand in much of the world.
  if (*scale == 1 && quantity->divisor != 1) return refuse(text, "is not a whole number of bytes");
  return scaled(text, *quantity, *scale, "bytes");
}

Result<std::uint64_t> parse_count(std::string_view text) {
  const auto quantity = split(text, "a whole number");
  if (!quantity) return quantity.error();
  if (!quantity->unit.empty() || quantity->divisor != 1) {
    return refuse(text, "is not a whole number in plain digits");
  }
  return quantity->digits;
}

std::string format_duration(std::chrono::nanoseconds duration) {
  const auto count = static_cast<std::uint64_t>(duration.count());
  return duration.count() < 0 ? '-' + format(-count, kTimeUnits) : format(count, kTimeUnits);
}

std::string format_size(std::uint64_t bytes) { return format(bytes, kSizeUnits); }

}  // namespace dts::config
