// Repeats one operation that the shim leaves to the kernel.
//
// Each line of input is a count. The answer is that count, and the CPU time for each in
// picoseconds. Under callgrind, only the last round is counted.
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <valgrind/callgrind.h>

#include <ctime>
#include <string_view>

#include "tools/bench/sockets/echo.h"
#include "tools/bench/sockets/tcp.h"

namespace dts::bench {
namespace {

std::array<std::byte, kTripBytes> buffer;

// The CPU time of all threads, and of the child processes that have ended.
long cpu_ns() {
  timespec own{};
  rusage children{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
  getrusage(RUSAGE_CHILDREN, &children);
  return (own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec) * 1'000'000'000 +
         (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000 + own.tv_nsec;
}

template <typename Operation>
void repeat(Operation operation) {
  for (long count = 0; std::cin >> count && count > 0;) {
    operation();  // Warms the caches, which another contender has just used.
    const long start = cpu_ns();
    CALLGRIND_ZERO_STATS;
    CALLGRIND_TOGGLE_COLLECT;
    for (long i = 0; i < count; ++i) operation();
    CALLGRIND_TOGGLE_COLLECT;
    const long took = cpu_ns() - start;
    std::cout << count << ' ' << took * 1000 / count << std::endl;
  }
}

void watch(int set, int fd) {
  epoll_event interest{.events = EPOLLIN};
  require_call(epoll_ctl(set, EPOLL_CTL_ADD, fd, &interest) == 0, "epoll_ctl");
}

void await_event(int set) {
  epoll_event event{};
  require_call(epoll_wait(set, &event, 1, -1) == 1, "epoll_wait");
}

void use_pipe() {
  int ends[2];
  require_call(pipe(ends) == 0, "pipe");
  repeat([&] {
    write_all(ends[1], kTrip);
    read_all(ends[0], buffer);
  });
}

void make_trips(std::string_view wait, const sockaddr_in& peer) {
  const int fd = without_delay(connect_to(peer));
  const auto trips_with = [&](auto await) {
    repeat([&] {
      write_all(fd, kTrip);
      await();
      read_all(fd, buffer);
    });
  };
  if (wait == "poll") {
    pollfd one{fd, POLLIN, 0};
    trips_with([&] { require_call(poll(&one, 1, -1) == 1, "poll"); });
  } else if (wait == "epoll") {
    const int set = epoll_create1(0);
    watch(set, fd);
    trips_with([&] { await_event(set); });
  } else {
    trips_with([] {});
  }
}

// One thread is both ends, so no context switch dilutes the shim's share.
void make_connections() {
  sockaddr_in address = address_of("127.0.0.1", "0");
  const int listener = listen_at(address);
  const int set = epoll_create1(0);
  repeat([&] {
    const int client = connect_to(address);
    const int server = accept_from(listener);
    watch(set, server);
    write_all(client, kTrip);
    await_event(set);
    read_all(server, buffer);
    write_all(server, kTrip);
    read_all(client, buffer);
    close(server);  // The server closes first, so TIME_WAIT holds no ephemeral port.
    close(client);
  });
}

void start_processes() {
  char program[] = "/bin/true";
  char* const arguments[] = {program, nullptr};
  repeat([&] {
    pid_t child = 0;
    int status = 0;
    errno = posix_spawn(&child, program, nullptr, nullptr, arguments, environ);
    require_call(errno == 0 && waitpid(child, &status, 0) == child && status == 0, program);
  });
}

}  // namespace
}  // namespace dts::bench

int main(int argc, char** argv) {
  using namespace dts::bench;
  const std::string_view what = argc > 1 ? argv[1] : "";
  if (what == "pipe") {
    use_pipe();
  } else if ((what == "read" || what == "poll" || what == "epoll") && argc == 3) {
    make_trips(what, address_of("127.0.0.1", argv[2]));
  } else if (what == "connect") {
    make_connections();
  } else if (what == "start") {
    start_processes();
  } else {
    std::cerr << "usage: unprotected pipe | read|poll|epoll PORT | connect | start\n";
    return 2;
  }
}
