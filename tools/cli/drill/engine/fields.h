// Typed access to one YAML mapping of a scenario. Everything here throws dts::Exception, with the
// file, the line and the key, and parse_scenario() catches it.
#pragma once

#include <initializer_list>

#include "dts/config/yaml.h"
#include "tools/cli/drill/engine/scenario.h"

namespace dts::drill {

using config::Yaml;

// The keys of one mapping. The constructor refuses any that is not in `known_keys`.
class Fields {
 public:
  Fields(const Yaml& mapping, std::initializer_list<std::string_view> known_keys);

  const Yaml* find(std::string_view key) const;
  const Yaml& need(std::string_view key) const;
  // Refuses any other key, as one that does not go with `what`.
  void allow_only(std::initializer_list<std::string_view> keys, std::string_view what) const;

 private:
  Yaml mapping_;
  std::vector<Yaml> fields_;
};

[[noreturn]] void refuse(const Yaml& value, std::string_view cause);
Place place_of(const Yaml& value);

// One line that is not empty.
std::string read_line(const Yaml& value, std::size_t bytes_max);
bool read_flag(const Yaml& value);
std::uint64_t read_count(const Yaml& value, std::uint64_t least, std::uint64_t most);
Duration read_time(const Yaml& value, Duration least = kTimeMin, Duration most = kTimeMax);
// As above, but parses `text`, which is a part of the value, such as one end of a range.
Duration read_time(const Yaml& value, std::string_view text, Duration least, Duration most);
// In bytes a second, from "1MiB/s" or "8Mbit/s".
std::uint64_t read_rate(const Yaml& value);
double read_percent(const Yaml& value);

}  // namespace dts::drill
