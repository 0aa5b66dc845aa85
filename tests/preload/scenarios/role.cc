#include "tests/preload/scenarios/role.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>
#include <cstring>
#include <vector>

#include "dts/address.h"

namespace dts::scenario {
namespace {

std::vector<void (*)()>& roles() {
  static std::vector<void (*)()> all;
  return all;
}

// A role may end by exec, or have no parent, so its status is not enough.
class EndAtFailure : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::fprintf(stderr, "%s at %s:%d\n%s\n", kFailureMark.data(), result.file_name(),
                 result.line_number(), result.message());
    raise(SIGKILL);
  }
};

void install_rules(std::vector<sock_filter> rules) {
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

}  // namespace

int register_role(void (*role)()) {
  roles().push_back(role);
  return static_cast<int>(roles().size()) - 1;
}

void run_role(int role) {
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new EndAtFailure);
  roles().at(role)();
  std::exit(0);
}

Command::Command(int role) : texts{"", std::string(kRoleFlag), std::to_string(role)} {
  std::array<char, PATH_MAX> self{};
  texts[0] = realpath("/proc/self/exe", self.data());
  words = {texts[0].data(), texts[1].data(), texts[2].data(), nullptr};
}

int variant() { return std::stoi(std::getenv("SCENARIO_VARIANT")); }
bool protects() { return std::getenv("SCENARIO_PROTECTS") != nullptr; }

void signal_peer(long value) { send(kSyncFd, &value, sizeof(value), MSG_NOSIGNAL); }

long await_peer() {
  long value = -1;
  while (outcome(recv(kSyncFd, &value, sizeof(value), 0)) == -EINTR) {
  }
  return value;
}

void sync_with_peer() {
  signal_peer();
  ASSERT_EQ(await_peer(), 0) << "the other role has gone";
}

Address::Address(const char* host, long port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  EXPECT_EQ(getaddrinfo(host, std::to_string(port).c_str(), &hints, &found), 0) << port;
  size = found->ai_addrlen;
  std::memcpy(&storage, found->ai_addr, size);
  freeaddrinfo(found);
}

int port_of(int fd) {
  sockaddr_in6 name{};
  socklen_t size = sizeof(name);
  EXPECT_EQ(getsockname(fd, reinterpret_cast<sockaddr*>(&name), &size), 0);
  return ntohs(name.sin6_port);
}

int listen_at(const char* host) {
  Address address(host, 0);
  const int fd = address.make_socket();
  EXPECT_EQ(outcome(bind(fd, address.raw(), address.size)), 0);
  EXPECT_EQ(listen(fd, 8), 0);
  signal_peer(port_of(fd));
  return fd;
}

int accept_from(int listener) {
  const int fd = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  EXPECT_GE(outcome(fd), 0);
  return fd;
}

int connect_to(long port, const char* host) {
  Address address(host, port);
  const int fd = address.make_socket();
  EXPECT_EQ(outcome(connect(fd, address.raw(), address.size)), 0);
  return fd;
}

std::uint64_t kernel_received(int fd) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  EXPECT_EQ(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size), 0);
  return info.tcpi_bytes_received;
}

void await_carried(int fd) {
  if (!protects()) return;
  await_stat(R"("peer":")" + name_of(fd, getpeername) + R"(","descriptor":)" + std::to_string(fd) +
             R"(,"path")");
}

int protect(int fd) {
  if (!protects()) return fd;
  await_carried(fd);
  EXPECT_EQ(outcome(write(fd, "", 1)), 1);
  poll_for(fd, POLLIN, -1);
  EXPECT_EQ(read_byte(fd), 1);
  return fd;
}

void switch_to(const std::string& path) {
  if (!protects()) return;
  const Ran ran = dts("switch " + std::to_string(getpid()) + " " + path);
  ASSERT_EQ(ran.status, 0) << ran.output;
  await_stat(R"("path":")" + path + '"');
}

std::string stream(std::size_t from, std::size_t to) {
  std::string bytes(to - from, '\0');
  char* next = bytes.data();
  for (std::size_t at = from; at < to; ++at)
    *next++ = static_cast<char>(at + at / 251 + at / 65521);
  return bytes;
}

void send_stream(int fd, std::size_t from, std::size_t to) {
  ASSERT_EQ(outcome(write(fd, stream(from, to).data(), to - from)), static_cast<long>(to - from));
}

void expect_stream(int fd, std::size_t from, std::size_t to) {
  std::string got(to - from, '\0');
  for (std::size_t done = 0; done < got.size();) {
    const long size = outcome(read(fd, &got[done], got.size() - done));
    ASSERT_GT(size, 0) << "at offset " << from + done << " of " << to;
    done += size;
  }
  ASSERT_TRUE(got == stream(from, to)) << "wrong bytes between " << from << " and " << to;
}

void expect_end(int fd) { ASSERT_EQ(read_byte(fd), 0); }

void echo_until_end(int fd) {
  std::array<char, 16384> buffer{};
  while (const long size = outcome(read(fd, buffer.data(), buffer.size()))) {
    ASSERT_GT(size, 0);
    ASSERT_EQ(outcome(write(fd, buffer.data(), size)), size);
  }
}

void expect_echo(int fd, std::size_t size) {
  send_stream(fd, 0, size);
  expect_stream(fd, 0, size);
}

void set_blocking(int fd, bool blocks) {
  ASSERT_EQ(fcntl(fd, F_SETFL, blocks ? 0 : O_NONBLOCK), 0);
}

int socket_error(int fd) {
  int error = -1;
  socklen_t size = sizeof(error);
  EXPECT_EQ(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size), 0);
  return error;
}

std::string name_of(int fd, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_in6 name{};
  socklen_t size = sizeof(name);
  EXPECT_EQ(outcome(get(fd, reinterpret_cast<sockaddr*>(&name), &size)), 0);
  return dts::Address::from_sockaddr(reinterpret_cast<sockaddr*>(&name)).to_string();
}

std::pair<std::size_t, long> read_stream_to_end(int fd) {
  std::string got;
  std::array<char, 65536> buffer{};
  long size = 0;
  while ((size = outcome(read(fd, buffer.data(), buffer.size()))) > 0)
    got.append(buffer.data(), size);
  EXPECT_TRUE(got == stream(0, got.size()));
  return {got.size(), size};
}

void install_filter(const std::vector<long>& calls, std::uint32_t listed, std::uint32_t others) {
  std::vector<sock_filter> rules = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
  for (const long call : calls) {
    rules.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ, static_cast<std::uint32_t>(call), 0, 1));
    rules.push_back(BPF_STMT(BPF_RET, listed));
  }
  rules.push_back(BPF_STMT(BPF_RET, others));
  install_rules(rules);
}

void forbid_call(long call, unsigned index, std::uint32_t value) {
  const std::uint32_t argument = offsetof(seccomp_data, args) + index * sizeof(std::uint64_t);
  install_rules(
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
       BPF_JUMP(BPF_JMP | BPF_JEQ, static_cast<std::uint32_t>(call), 0, 3),
       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, argument), BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, 1),
       BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)});
}

pid_t helper_pid() {
  const std::string kField = R"("processes":[{"pid":)";
  const std::string stat = await_stat(kField);
  return std::stoi(stat.substr(stat.find(kField) + kField.size()));
}

std::size_t fill(int fd) {
  const std::string bytes = stream(0, 40'000'000);
  std::size_t total = 0;
  while (poll_for(fd, POLLOUT, 100) != 0) {
    total += std::max(send(fd, &bytes[total], bytes.size() - total, MSG_DONTWAIT), 0L);
  }
  return total;
}

void* find_in_libc(const char* name) {
  return dlsym(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), name);
}

long read_byte(int fd, int flags) {
  char byte = 0;
  return outcome(recv(fd, &byte, 1, flags));
}

int poll_for(int fd, int events, int timeout_ms) {
  pollfd one{fd, static_cast<short>(events), 0};
  EXPECT_GE(outcome(poll(&one, 1, timeout_ms)), 0);
  return one.revents;
}

void expect_success_of(pid_t child) {
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  ASSERT_EQ(status, 0);
}

// The shell does not load the shim, which may have been built with a sanitizer.
Ran shell(const std::string& command) {
  std::vector<char*> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) variables.push_back(*entry);
  }
  variables.push_back(nullptr);
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], fd);
  const std::array<const char*, 4> words = {"/bin/sh", "-c", command.c_str(), nullptr};
  pid_t child = 0;
  EXPECT_EQ(posix_spawn(&child, words[0], &actions, nullptr, const_cast<char**>(words.data()),
                        variables.data()),
            0);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (long size = 0; (size = read(ends[0], buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), size);
  close(ends[0]);
  int status = -1;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

std::string built(const std::string& path) { return std::getenv("SCENARIO_BUILT") + ("/" + path); }

Ran dts(const std::string& arguments) {
  return shell("'" + built("tools/cli/dts") + "' " + arguments);
}

std::string await_stat(const std::string& part) {
  while (true) {
    const Ran ran = dts("stat --json " + std::to_string(getpid()));
    if (contains(ran.output, part)) return ran.output;
    poll(nullptr, 0, 10);
  }
}

}  // namespace dts::scenario
