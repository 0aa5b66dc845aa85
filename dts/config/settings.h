// The table of top-level keys. A new key is a field of Config and one entry in settings.cc.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "dts/config.h"
#include "dts/config/yaml.h"

namespace dts::config {

// A value that is outside its limits. It has no line number, since a config need not come from a
// file.
struct Problem {
  std::string place;  // As Yaml::place() spells it.
  std::string cause;
};

// One top-level key: its help text, and how to read, check and show its value.
struct Setting {
  std::string_view name;
  std::string limits;  // For a person.
  std::string_view help;

  // Takes any value of the right form; the limits are left to check().
  std::function<Result<>(const Yaml&, Config&)> read;
  std::function<std::optional<Problem>(const Config&)> check;
  // The value, as YAML that read() takes.
  std::function<std::string(const Config&)> show;
};

std::span<const Setting> settings();

}  // namespace dts::config
