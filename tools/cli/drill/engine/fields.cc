#include "tools/cli/drill/engine/fields.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "base/units.h"

namespace dts::drill {
namespace {

std::string word_of(const Yaml& value) {
  return config::lower_case(config::trim(value.text().value()));
}

// The number before `unit`, if that is all there is to `text`.
std::optional<double> number_before(std::string_view text, std::string_view unit) {
  if (!text.ends_with(unit)) return std::nullopt;
  text = config::trim(text.substr(0, text.size() - unit.size()));
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<double> bytes_per_s(std::string_view text) {
  if (text.ends_with("/s")) text.remove_suffix(2);
  for (const auto& [unit, bits] : {std::pair("kbit", 1e3), {"mbit", 1e6}, {"gbit", 1e9}}) {
    if (const auto number = number_before(text, unit)) return *number * bits / 8;
  }
  const Result<std::uint64_t> size = config::parse_size(text);
  return size ? std::optional(static_cast<double>(*size)) : std::nullopt;
}

}  // namespace

Fields::Fields(const Yaml& mapping, std::initializer_list<std::string_view> known_keys)
    : mapping_(mapping), fields_(mapping.fields(known_keys).value()) {}

const Yaml* Fields::find(std::string_view key) const {
  const auto found = std::ranges::find(fields_, key, &Yaml::key);
  return found == fields_.end() ? nullptr : &*found;
}

const Yaml& Fields::need(std::string_view key) const {
  if (const Yaml* field = find(key)) return *field;
  const std::string above = mapping_.place().empty() ? "" : mapping_.place() + '.';
  throw Exception(mapping_.error_at(above + std::string(key), "missing"));
}

void Fields::allow_only(std::initializer_list<std::string_view> keys, std::string_view what) const {
  for (const Yaml& field : fields_) {
    if (std::ranges::find(keys, field.key()) == keys.end()) {
      refuse(field, "does not go with " + std::string(what));
    }
  }
}

void refuse(const Yaml& value, std::string_view cause) { throw Exception(value.error(cause)); }

Place place_of(const Yaml& value) { return {value.error("").message}; }

std::string read_line(const Yaml& value, std::size_t bytes_max) {
  std::string line(config::trim(value.text().value()));
  if (line.empty()) refuse(value, "is empty");
  if (line.size() > bytes_max) refuse(value, "is over " + std::to_string(bytes_max) + " bytes");
  if (std::ranges::any_of(line, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
    refuse(value, config::quote(line) + " has a control character");
  }
  return line;
}

bool read_flag(const Yaml& value) {
  constexpr std::string_view kWords[] = {"false", "true", "no", "yes", "off", "on"};
  return value.keyword(kWords).value() % 2 != 0;
}

std::uint64_t read_count(const Yaml& value, std::uint64_t least, std::uint64_t most) {
  const std::uint64_t count = value.as(config::parse_count).value();
  if (count < least || count > most) {
    refuse(value,
           "is outside its limits, " + std::to_string(least) + " to " + std::to_string(most));
  }
  return count;
}

Duration read_time(const Yaml& value, Duration least, Duration most) {
  return read_time(value, value.text().value(), least, most);
}

Duration read_time(const Yaml& value, std::string_view text, Duration least, Duration most) {
  const Result<Duration> time = config::parse_duration(text);
  if (!time) refuse(value, time.error().message);
  if (*time < least || *time > most) {
    refuse(value, "is outside its limits, " + config::format_duration(least) + " to " +
                      config::format_duration(most));
  }
  return *time;
}

std::uint64_t read_rate(const Yaml& value) {
  const std::optional<double> rate = bytes_per_s(word_of(value));
  if (!rate) {
    refuse(value, config::quote(*value.text()) + " is not a rate, such as 1MiB/s or 8Mbit/s");
  }
  if (!(*rate >= transport::Fault::kBytesPerSecondMin &&
        *rate <= transport::Fault::kBytesPerSecondMax)) {
    refuse(value, "is outside its limits, 1KiB/s to 1TiB/s");
  }
  return static_cast<std::uint64_t>(*rate);
}

double read_percent(const Yaml& value) {
  // The % sign is required, because a bare 0.5 might be meant as a half.
  const std::optional<double> percent = number_before(word_of(value), "%");
  if (!percent) refuse(value, config::quote(*value.text()) + " is not a percentage, such as 0.5%");
  if (!(*percent >= 0.001 && *percent <= 100)) {
    refuse(value, "is outside its limits, 0.001% to 100%");
  }
  return *percent;
}

}  // namespace dts::drill
