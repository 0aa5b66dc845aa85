#include "tools/preload/shim/environment.h"

#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>
#include <utility>

#include "tools/preload/shim/kernel.h"

namespace dts::preload {
namespace {

constexpr std::string_view kNames[] = {"DTS_CONFIG", "DTS_RUN_DIR", "DTS_LOG"};
constexpr std::int64_t kTrafficMax = std::int64_t{1} << 40;
constexpr std::int64_t kWaitMsMax = 60'000;

char values[std::size(kNames)][2 * PATH_MAX];
char lines[PIPE_BUF];
std::size_t lines_size = 0;

// The program may change its directory before the engine reads the file.
void save(char* to, const char* value, bool is_path) {
  if (is_path && *value != '/' && kernel::call(SYS_getcwd, to, PATH_MAX) > 0) {
    to += std::strlen(to);
    *to++ = '/';
  }
  std::memcpy(to, value, strnlen(value, PATH_MAX - 1));
}

std::int64_t number_in(const char* name, std::int64_t usual, std::int64_t most,
                       std::string_view complaint) {
  const char* value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return usual;
  const char* end = value + std::strlen(value);
  std::int64_t number = -1;
  if (std::from_chars(value, end, number).ptr == end && number >= 0 && number <= most)
    return number;
  queue_line(name, complaint);
  print_lines();
  return usual;
}

// A program may have closed it and opened its data there, or have a client on it, as under inetd.
bool stderr_takes_lines() {
  struct stat status {};
  int domain = AF_UNIX;
  kernel::get_option(STDERR_FILENO, SOL_SOCKET, SO_DOMAIN, domain);
  if (domain != AF_UNIX || fstat(STDERR_FILENO, &status) != 0) return false;
  const long flags = kernel::call(SYS_fcntl, STDERR_FILENO, F_GETFL);
  if (S_ISREG(status.st_mode) && (flags & O_APPEND) == 0 && (flags & O_ACCMODE) != O_WRONLY) {
    return false;
  }
  return (kernel::poll_now(STDERR_FILENO) & (POLLOUT | POLLERR | POLLHUP)) == POLLOUT;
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

void queue_line(std::string_view start, std::string_view rest) {
  constexpr std::string_view kPrefix = "dts: ";
  const char* level = saved_variable("DTS_LOG");
  if ((level != nullptr && std::string_view(level) == "off") ||
      kPrefix.size() + start.size() + rest.size() + 1 > sizeof(lines) - lines_size) {
    return;
  }
  for (const std::string_view part : {kPrefix, start, rest, std::string_view("\n")}) {
    lines_size = std::ranges::copy(part, lines + lines_size).out - lines;
  }
}

void print_lines() {
  const std::size_t size = std::exchange(lines_size, 0);
  const int saved = errno;
  if (size != 0 && stderr_takes_lines()) kernel::call(SYS_write, STDERR_FILENO, lines, size);
  errno = saved;
}

void drop_lines() { lines_size = 0; }

}  // namespace dts::preload
