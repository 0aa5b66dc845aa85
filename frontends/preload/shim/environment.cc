#include "frontends/preload/shim/environment.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>

#include "frontends/preload/shim/kernel.h"
#include "frontends/preload/shim/lines.h"

namespace dts::preload {
namespace {

constexpr std::string_view kNames[] = {"DTS_CONFIG", "DTS_RUN_DIR", "DTS_LOG"};
constexpr std::int64_t kTrafficMax = std::int64_t{1} << 40;
constexpr std::int64_t kWaitMsMax = 60'000;

char values[std::size(kNames)][2 * PATH_MAX];

// The program may change its directory before the engine reads the file.
void save(char* to, const char* value, bool is_path) {
  if (is_path && *value != '/' && kernel::call(SYS_getcwd, to, PATH_MAX) > 0) {
    to += std::strlen(to);
    *to++ = '/';
  }
  std::memcpy(to, value, strnlen(value, PATH_MAX - 1));
}

std::int64_t number_in(const char* name, std::int64_t usual, std::int64_t most,
                       std::string_view warning) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return usual;
  const char* end = value + std::strlen(value);
  std::int64_t number = -1;
  if (std::from_chars(value, end, number).ptr == end && number >= 0 && number <= most)
    return number;
  queue_line(name, warning);
  print_lines();
  return usual;
}

}  // namespace

constinit Environment environment;

void read_environment() {
  for (std::size_t i = 0; i < std::size(kNames); ++i) {
    const char* value = secure_getenv(kNames[i].data());
    if (value != nullptr && *value != '\0') save(values[i], value, kNames[i] != "DTS_LOG");
  }
  const std::string_view level = values[2];
  environment.is_verbose = level == "info" || level == "debug";
  environment.is_quiet = level == "off";
  environment.traffic_min = number_in("DTS_PRELOAD_AFTER", environment.traffic_min, kTrafficMax,
                                      " is ignored: it takes a number of bytes, up to 2^40");
  environment.wait = std::chrono::milliseconds(number_in(
      "DTS_PRELOAD_WAIT", 0, kWaitMsMax, " is ignored: it takes milliseconds, up to 60000"));
}

const char* saved_variable(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  const char* value = found != std::end(kNames) ? values[found - kNames] : "";
  return *value != '\0' ? value : nullptr;
}

}  // namespace dts::preload
