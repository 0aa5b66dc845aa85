// Helpers for a role: the client or the server of a scenario, which runs in a process of its own. A
// role's first failed expectation ends that process.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>

namespace dts::scenario {

// Roles are registered before main(), so every copy of the program gives them the same numbers.
int register_role(void (*role)());
template <typename Role>
inline const int kRoleId = register_role(Role{});

inline constexpr std::string_view kRoleFlag = "--role";
inline constexpr std::string_view kFailureMark = "a role has failed";
[[noreturn]] void run_role(int role);

// The command line that starts a role.
struct Command {
  explicit Command(int role);
  Command(const Command&) = delete;

  std::array<std::string, 3> texts;
  std::array<char*, 4> words;
};

int variant();
bool borrows();

// The two roles synchronise over a Unix socket. await_peer() returns the value that the other role
// passed to signal_peer(), or -1 once that role has gone.
inline constexpr int kSyncFd = 3;
void signal_peer(long value = 0);
long await_peer();
void sync_with_peer();

// Sockets are close-on-exec. listen_at() passes its port to the client with signal_peer().
struct Address {
  Address(const char* host, long port);
  sockaddr* raw() { return reinterpret_cast<sockaddr*>(&storage); }
  int make_socket() const { return socket(storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0); }

  sockaddr_storage storage{};
  socklen_t size = 0;
};
inline constexpr const char* kLoopback = "127.0.0.1";
int port_of(int fd);
int listen_at(const char* host = kLoopback);
int accept_from(int listener);
int connect_to(long port, const char* host = kLoopback);

// Both ends call it on a new connection. If borrows(), they trade bytes until each has read one
// that its kernel socket never saw.
int borrow(int fd);
inline int serve() { return borrow(accept_from(listen_at())); }
inline int dial() { return borrow(connect_to(await_peer())); }
std::uint64_t kernel_received(int fd);
// If borrows(), switches this process's sockets to `path`, which also proves that one is borrowed.
void switch_to(const std::string& path);

// Every stream has the same byte at the same offset.
std::string stream(std::size_t from, std::size_t to);
void send_stream(int fd, std::size_t from, std::size_t to);
void expect_stream(int fd, std::size_t from, std::size_t to);
void expect_end(int fd);
void echo_until_end(int fd);
void expect_echo(int fd, std::size_t size = 10'000);

// libc's own function, which bypasses the shim.
void* find_in_libc(const char* name);
// A call's count, or its errno negated.
inline long outcome(long result) { return result < 0 ? -errno : result; }
long read_byte(int fd, int flags = 0);
int poll_for(int fd, int events, int timeout_ms);
void expect_success_of(pid_t child);
// Between two looks at a condition that has no event.
inline void pause_briefly() { poll(nullptr, 0, 1); }

struct Ran {
  int status;
  std::string output;  // With the diagnostics.
};
Ran shell(const std::string& command);
Ran dts(const std::string& arguments);
std::string built(const std::string& path);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
// Returns what `dts stat --json` says of this process, once that includes `part`.
std::string await_stat(const std::string& part);

}  // namespace dts::scenario
