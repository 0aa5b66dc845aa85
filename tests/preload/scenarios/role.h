// Helpers for a role: the client or the server of a scenario, which runs in a process of its own. A
// role's first failed expectation ends that process.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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
// Whether both roles run under the shim, and should find each other.
bool protects();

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

// Call it on a socket that this process has just connected or accepted. If protects(), it waits
// until the stream has moved to dts.
void await_carried(int fd);
// Both ends call it. It does the same, and then trades a byte so that neither end runs ahead.
int protect(int fd);
inline int serve() { return protect(accept_from(listen_at())); }
inline int dial() { return protect(connect_to(await_peer())); }
std::uint64_t kernel_received(int fd);
// If protects(), switches this process's sockets to `path`, which also proves that one is on dts.
void switch_to(const std::string& path);

// Every stream has the same byte at the same offset.
std::string stream(std::size_t from, std::size_t to);
void send_stream(int fd, std::size_t from, std::size_t to);
void expect_stream(int fd, std::size_t from, std::size_t to);
void expect_end(int fd);
void echo_until_end(int fd);
void expect_echo(int fd, std::size_t size = 10'000);

void set_blocking(int fd, bool blocks);
int socket_error(int fd);
template <typename Value>
void set_option(int fd, int name, Value value) {
  ASSERT_EQ(setsockopt(fd, SOL_SOCKET, name, &value, sizeof(value)), 0);
}
// As getsockname() or getpeername() gives it.
std::string name_of(int fd, int (*get)(int, sockaddr*, socklen_t*));
// Writes until every buffer on the way is full, and returns how much that took.
std::size_t fill(int fd);
// Reads to the end. Returns the count, and 0 or the negated error that ended the stream.
std::pair<std::size_t, long> read_stream_to_end(int fd);

// Puts the process under a filter that gives `listed` for these system calls, and `others` for the
// rest.
void install_filter(const std::vector<long>& calls, std::uint32_t listed, std::uint32_t others);
// Puts it under a filter that kills it for `call` with this value as the argument of that index.
void forbid_call(long call, unsigned index, std::uint32_t value);
// The process that serves this one.
pid_t helper_pid();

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
