#include "frontends/preload/shim/lines.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

char lines[PIPE_BUF];
std::size_t lines_size = 0;

// Whether descriptor 2 is safe to write to. A program may have closed it and opened a data file
// there, or may have a client's connection on it, as under inetd.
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

void queue_line(std::string_view start, std::string_view rest) {
  constexpr std::string_view kPrefix = "dts: ";
  if (environment.is_quiet ||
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
