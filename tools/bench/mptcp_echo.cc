// 64-byte round trips over Linux MPTCP, which the suite `stall` measures beside dts.
//
// The client prints "ready" once it has a second subflow. On SIGTERM it finishes its round trip and
// prints the longest one since, in milliseconds.
#include <arpa/inet.h>
#include <linux/mptcp.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tools/bench/require.h"

namespace {

using dts::bench::require_call;
using Clock = std::chrono::steady_clock;

constexpr std::uint16_t kPort = 7472;
constexpr timeval kSilenceMax{.tv_sec = 10};
constexpr std::chrono::seconds kJoinWaitMax{5};
constexpr ssize_t kMessageBytes = 64;

std::array<char, kMessageBytes> message;
volatile std::sig_atomic_t stopping = 0;

void announce(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

void tune(int fd) {
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &kSilenceMax, sizeof(kSilenceMax));
}

bool put(int fd) { return send(fd, message.data(), kMessageBytes, MSG_NOSIGNAL) == kMessageBytes; }

bool get(int fd) {
  for (ssize_t have = 0; have < kMessageBytes;) {
    const ssize_t got = recv(fd, message.data() + have, kMessageBytes - have, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    have += std::max<ssize_t>(got, 0);
  }
  return true;
}

bool has_second_subflow(int fd) {
  mptcp_info info{};
  socklen_t size = sizeof(info);
  require_call(getsockopt(fd, SOL_MPTCP, MPTCP_INFO, &info, &size) == 0, "MPTCP_INFO");
  return info.mptcpi_subflows != 0;  // The count leaves out the initial subflow.
}

// Forks for each client, because the blackhole may drop a client's FIN and leave its server
// waiting.
[[noreturn]] void serve(int listener) {
  require_call(listen(listener, SOMAXCONN) == 0, "listen");
  std::signal(SIGCHLD, SIG_IGN);
  announce("listening on MPTCP");
  while (true) {
    const int fd = accept(listener, nullptr, nullptr);
    require_call(fd >= 0, "accept");
    if (fork() == 0) {
      tune(fd);
      while (get(fd) && put(fd)) continue;
      std::_Exit(0);
    }
    close(fd);
  }
}

void ping(int fd) {
  tune(fd);
  std::signal(SIGTERM, [](int) { stopping = 1; });
  const Clock::time_point join_by = Clock::now() + kJoinWaitMax;
  while (!has_second_subflow(fd)) {
    require_call(put(fd) && get(fd), "round trip");
    errno = ETIMEDOUT;
    require_call(Clock::now() < join_by, "second subflow");
  }
  announce("ready");
  Clock::duration longest{};
  for (Clock::time_point last = Clock::now(); stopping == 0;) {
    require_call(put(fd) && get(fd), "round trip");
    const Clock::time_point now = Clock::now();
    longest = std::max(longest, now - last);
    last = now;
  }
  std::printf("%.3f\n", std::chrono::duration<double, std::milli>(longest).count());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view role = argc == 3 ? argv[1] : "";
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(kPort)};
  if ((role != "serve" && role != "ping") || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1) {
    std::fputs("usage: mptcp_echo serve|ping IPV4_ADDRESS\n", stderr);
    return 2;
  }
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  const int fd = socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP);
  require_call(fd >= 0, "MPTCP socket");
  if (role == "serve") {
    require_call(bind(fd, name, sizeof(address)) == 0, "bind");
    serve(fd);
  }
  require_call(connect(fd, name, sizeof(address)) == 0, "connect");
  ping(fd);
}
