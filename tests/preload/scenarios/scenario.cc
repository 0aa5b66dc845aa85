#include "tests/preload/scenarios/scenario.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>

namespace dts::scenario {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kRunTimeMax(60);
constexpr const char* kLoopbackPaths =
    "[{name: fast, transport: tcp, address: 127.0.0.1},"
    " {name: spare, transport: tcp, address: 127.0.0.2}]";

// False if a process still held it at the limit.
bool read_until_closed(int fd, std::string& text) {
  const auto limit = std::chrono::steady_clock::now() + kRunTimeMax;
  while (std::chrono::steady_clock::now() < limit) {
    if (pollfd one{fd, POLLIN, 0}; poll(&one, 1, 1000) != 1) continue;
    std::array<char, 4096> buffer{};
    const ssize_t size = read(fd, buffer.data(), buffer.size());
    if (size <= 0) return true;
    text.append(buffer.data(), size);
  }
  return false;
}

// A helper keeps a stats file while it lives. `dts stat` removes the file of one that was killed.
bool await_no_helper() {
  const auto has_stats_file = [] {
    return std::ranges::any_of(fs::directory_iterator("."), [](const fs::directory_entry& entry) {
      return entry.path().extension() == ".board";
    });
  };
  const auto limit = std::chrono::steady_clock::now() + kRunTimeMax;
  for (int looks = 1; has_stats_file(); ++looks, pause_briefly()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    if (looks % 500 == 0) dts("stat");
  }
  return true;
}

}  // namespace

void Scenario::SetUp() {
  directory_ = "/tmp/dts-XXXXXX";  // Short, for the sake of the control socket's name.
  ASSERT_NE(mkdtemp(directory_.data()), nullptr);
  fs::current_path(directory_);
  setenv("DTS_RUN_DIR", directory_.c_str(), 1);
  setenv("DTS_CONFIG", (directory_ + "/dts.yaml").c_str(), 1);
  for (const char* options : {"ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
    setenv(options, ("atexit_sleep_ms=0:log_path=" + directory_ + "/sanitizer").c_str(), 1);
  }
  write_config("dts.yaml");
  ASSERT_EQ(dts("keygen key").status, 0);
}

void Scenario::TearDown() {
  EXPECT_TRUE(await_no_helper()) << dts("stat").output;
  // A helper has no standard error, so its sanitizer writes to a file.
  for (const auto& entry : fs::directory_iterator(".")) {
    if (entry.path().stem() == "sanitizer") ADD_FAILURE() << std::ifstream(entry.path()).rdbuf();
  }
  fs::current_path("/");
  fs::remove_all(directory_);
}

void Scenario::write_file(const std::string& name, const std::string& text) {
  std::ofstream(name) << text << '\n';
}

// The times are long, since all of a test's processes may share one emulated core.
void Scenario::write_config(const std::string& name, const std::string& key,
                            const std::string& spin, const std::string& more) {
  const char* paths = std::getenv("DTS_TEST_PATHS");
  write_file(name, std::string("paths: ") + (paths != nullptr ? paths : kLoopbackPaths) +
                       "\nkey_file: " + key +
                       "\npreload: {subnets: [127.0.0.0/8, '::1/128'], spin: " + spin +
                       "}\nconnect_timeout: 30s\nfirst_path_wait: 20s\nhold_down: 10ms\n" + more);
}

pid_t Scenario::start(const ProcessOptions& options, int role, int sync_fd, int output) const {
  const pid_t pid = fork();
  if (pid != 0) return pid;
  setpgid(0, 0);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  dup2(sync_fd, kSyncFd);
  fcntl(kSyncFd, F_SETFD, 0);
  closefrom(kSyncFd + 1);
  setenv("DTS_CONFIG", options.config.c_str(), 1);
  if (!options.may_unshare) {
    install_filter({SYS_unshare}, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
  }
  setenv("SCENARIO_VARIANT", std::to_string(chosen).c_str(), 1);
  if (expects_protection && server.shimmed && client.shimmed) setenv("SCENARIO_PROTECTS", "1", 1);
  const Command command(role);
  std::vector<std::string> texts = options.wrapper;
  if (options.shimmed) {
    texts.insert(texts.end(),
                 {"env", "LD_PRELOAD=" + built("frontends/preload/libdts_preload.so")});
  }
  texts.insert(texts.end(), command.texts.begin(), command.texts.end());
  std::vector<char*> words;
  for (std::string& text : texts) words.push_back(text.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  _exit(127);
}

std::string Scenario::run_by_id(int server_role, int client_role) {
  std::array<int, 2> sync_fds{};
  std::array<int, 2> output{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sync_fds.data()), 0);
  EXPECT_EQ(pipe(output.data()), 0);
  const std::array pids = {start(server, server_role, sync_fds[0], output[1]),
                           start(client, client_role, sync_fds[1], output[1])};
  for (const int fd : {sync_fds[0], sync_fds[1], output[1]}) close(fd);

  std::string text;
  const bool ended = read_until_closed(output[0], text);
  close(output[0]);
  std::array<int, 2> statuses{};
  for (const int i : {0, 1}) {
    if (pids[i] < 0) continue;
    if (!ended) kill(-pids[i], SIGKILL);
    waitpid(pids[i], &statuses[i], 0);
  }
  EXPECT_TRUE(ended && !contains(text, kFailureMark) && statuses[0] == server.status &&
              statuses[1] == client.status)
      << (ended ? "" : "timed out; ") << "the server's status was " << statuses[0]
      << " and the client's " << statuses[1] << '\n'
      << text;
  return text;
}

}  // namespace dts::scenario

int main(int argc, char** argv) {
  if (argc == 3 && argv[1] == dts::scenario::kRoleFlag) dts::scenario::run_role(std::stoi(argv[2]));
  // Bazel runs it among its data, and the lab at the top of the tree.
  const char* top = std::filesystem::exists("bazel-bin") ? "bazel-bin" : ".";
  setenv("SCENARIO_BUILT", std::filesystem::absolute(top).c_str(), 1);
  testing::InitGoogleTest(&argc, argv);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // These load the shim into the system's own programs, forbid what a sanitizer needs, or count
  // threads and libraries.
  if (GTEST_FLAG_GET(filter) == "*") {
    GTEST_FLAG_SET(filter,
                   "-Sandbox.*:Libraries.*:Tools.Run*:*/system:*/close_on_exec:*/last_thread:"
                   "Helper.HoldsNo*:Helper.IsNoChild*");
  }
#endif
  return RUN_ALL_TESTS();
}
