#include "tests/preload/scenarios/role.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <sys/wait.h>

#include <climits>
#include <cstring>
#include <vector>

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
bool borrows() { return std::getenv("SCENARIO_BORROWS") != nullptr; }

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

int borrow(int fd) {
  for (std::uint64_t rounds = 0; borrows(); ++rounds) {
    const char mine = kernel_received(fd) < rounds ? 1 : 0;
    char theirs = 0;
    EXPECT_EQ(outcome(write(fd, &mine, 1)), 1);
    poll_for(fd, POLLIN, -1);
    EXPECT_EQ(outcome(read(fd, &theirs, 1)), 1);
    if (mine == 1 && theirs == 1) break;
    pause_briefly();
  }
  return fd;
}

void switch_to(const std::string& path) {
  if (!borrows()) return;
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

Ran shell(const std::string& command) {
  FILE* pipe = popen(("unset LD_PRELOAD; " + command + " 2>&1").c_str(), "re");
  std::string output;
  for (int byte = fgetc(pipe); byte != EOF; byte = fgetc(pipe)) output += static_cast<char>(byte);
  const int status = pclose(pipe);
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
    poll(nullptr, 0, 50);
  }
}

}  // namespace dts::scenario
