#include "tools/cli/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "base/time.h"
#include "dts/error.h"

namespace dts::cli {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<TimePoint> first_signal_at;

// A second signal kills the process, but only after a second: timeout(1) and terminals can deliver
// one request twice.
void on_stop_signal(int number) {
  const TimePoint now = Clock::now();
  if (!stop_requested.exchange(true)) {
    first_signal_at = now;
  } else if (now - first_signal_at.load() >= std::chrono::seconds(1)) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

void prepare_process() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Opened the wrong way round, so that using it still fails.
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool on_terminal() { return isatty(STDOUT_FILENO) != 0 && environment("TERM") != "dumb"; }
bool wants_colour() { return on_terminal() && environment("NO_COLOR").empty(); }

bool is_open_for_writing(int fd) {
  const int flags = fcntl(fd, F_GETFL);
  return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY;
}

bool write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const auto size = TEMP_FAILURE_RETRY(write(fd, text.data(), text.size()));
    if (size >= 0) {
      text.remove_prefix(static_cast<std::size_t>(size));
      continue;
    }
    pollfd room{.fd = fd, .events = POLLOUT};
    if (errno != EAGAIN || TEMP_FAILURE_RETRY(poll(&room, 1, -1)) < 0) return false;
  }
  return true;
}

void print_result(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) {
    throw OutputError(error_from_errno("standard output", errno).message);
  }
}

void print_diagnostic(std::string_view line) {
  std::fputs((std::string(line) + '\n').c_str(), stderr);
}

const std::atomic<bool>& catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  return stop_requested;
}

}  // namespace dts::cli
