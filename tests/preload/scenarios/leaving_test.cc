// A protected socket with unread bytes passes to another process or to libc, or its process ends.
// Its stream must stay whole, and on dts.
#include <spawn.h>

#include <cstring>

#include "tests/preload/scenarios/scenario.h"

namespace dts::scenario {
namespace {

constexpr std::size_t kUnread = 100'000;
constexpr std::size_t kAll = 400'000;
constexpr int kSocket = 20;  // Not close-on-exec.

// Runs in the socket's next holder. It reads what the previous holder left unread, and continues
// the stream that the previous holder was writing.
void go_on(int fd) {
  sync_with_peer();
  expect_stream(fd, 0, kUnread);
  send_stream(fd, kUnread, kAll);
}
constexpr auto kSuccessor = [] { go_on(kSocket); };
int successor() { return kRoleId<std::decay_t<decltype(kSuccessor)>>; }

template <typename Child>
pid_t fork_for(Child child) {
  const pid_t pid = fork();
  if (pid != 0) return pid;
  child();
  _exit(0);
}

void spawn(char* const* words, const posix_spawn_file_actions_t* actions) {
  pid_t child = 0;
  ASSERT_EQ(posix_spawn(&child, words[0], actions, nullptr, words, environ), 0);
  expect_success_of(child);
}

void pass_descriptor(char* const* /*unused*/) {
  std::array<int, 2> pair{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair.data()), 0);
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  const pid_t child = fork_for([&] {
    close(kSocket);
    ASSERT_EQ(recvmsg(pair[1], &message, 0), 0);
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
    go_on(fd);
  });
  *header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &kSocket, sizeof(int));
  ASSERT_EQ(sendmsg(pair[0], &message, 0), 0);
  close(kSocket);
  expect_success_of(child);
}

void go_on_with_stdio(FILE* in, FILE* out) {
  sync_with_peer();
  std::string got(kUnread, '\0');
  ASSERT_EQ(fread(got.data(), 1, got.size(), in), got.size());
  ASSERT_TRUE(got == stream(0, kUnread));
  ASSERT_EQ(fwrite(stream(kUnread, kAll).data(), kAll - kUnread, 1, out), 1U);
}

struct Way {
  const char* name;
  void (*leave)(char* const* successor_command);
};
void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

const Way kHandOvers[] = {
    {"execv", [](char* const* w) { execv(w[0], w); }},
    {"execve_without_the_shim",
     [](char* const* w) {
       unsetenv("LD_PRELOAD");
       execve(w[0], w, environ);
     }},
    {"execvp", [](char* const* w) { execvp(w[0], w); }},
    {"execl", [](char* const* w) { execl(w[0], w[0], w[1], w[2], nullptr); }},
    {"execlp", [](char* const* w) { execlp(w[0], w[0], w[1], w[2], nullptr); }},
    {"execle", [](char* const* w) { execle(w[0], w[0], w[1], w[2], nullptr, environ); }},
    {"fexecve", [](char* const* w) { fexecve(open(w[0], O_RDONLY), w, environ); }},
    {"failed_exec",
     [](char* const* w) {
       ASSERT_EQ(outcome(execv("missing", w)), -ENOENT);
       go_on(kSocket);
     }},
    {"fork", [](char* const*) { expect_success_of(fork_for(kSuccessor)); }},
    {"fork_and_close",
     [](char* const*) {
       const pid_t child = fork_for(kSuccessor);
       close(kSocket);
       expect_success_of(child);
     }},
    {"fork_and_exit", [](char* const*) { fork_for(kSuccessor); }},
    {"fork_and_exec", [](char* const* w) { expect_success_of(fork_for([&] { execv(w[0], w); })); }},
    {"vfork_and_exec",
     [](char* const* w) {
       const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
       if (child == 0) _exit(execv(w[0], w));
       expect_success_of(child);
     }},
    {"posix_spawn", [](char* const* w) { spawn(w, nullptr); }},
    {"posix_spawn_with_dup2",
     [](char* const* w) {
       const int hidden = fcntl(kSocket, F_DUPFD_CLOEXEC, kSocket + 1);
       close(kSocket);
       posix_spawn_file_actions_t actions;
       posix_spawn_file_actions_init(&actions);
       posix_spawn_file_actions_adddup2(&actions, hidden, kSocket);
       spawn(w, &actions);
       posix_spawn_file_actions_destroy(&actions);
     }},
    {"system",
     [](char* const* w) {
       ASSERT_EQ(system(("'" + std::string(w[0]) + "' " + w[1] + " " + w[2]).c_str()), 0);
     }},
    {"daemon",
     [](char* const*) {
       ASSERT_EQ(daemon(1, 1), 0);
       go_on(kSocket);
     }},
    {"scm_rights", pass_descriptor},
    {"splice",
     [](char* const*) {
       std::array<int, 2> ends{};
       ASSERT_EQ(pipe(ends.data()), 0);
       poll_for(kSocket, POLLIN, -1);
       ASSERT_EQ(outcome(splice(kSocket, nullptr, ends[1], nullptr, 1, 0)), 1);
       expect_stream(ends[0], 0, 1);
       sync_with_peer();
       expect_stream(kSocket, 1, kUnread);
       send_stream(kSocket, kUnread, kAll);
     }},
    {"fdopen",
     [](char* const*) { go_on_with_stdio(fdopen(kSocket, "r"), fdopen(dup(kSocket), "w")); }},
    {"dup2_onto_standard_streams",
     [](char* const*) {
       dup2(kSocket, STDIN_FILENO);
       dup2(kSocket, STDOUT_FILENO);
       go_on_with_stdio(stdin, stdout);
     }},
};

const Way kEndings[] = {
    {"exit", [](char* const*) { exit(0); }},
    {"_exit", [](char* const*) { _exit(0); }},
    {"quick_exit", [](char* const*) { quick_exit(0); }},
    {"close_and_exit", [](char* const*) { close(kSocket); }},
    {"shutdown_and_exit", [](char* const*) { shutdown(kSocket, SHUT_WR); }},
    {"close_on_exec",
     [](char* const*) {
       fcntl(kSocket, F_SETFD, FD_CLOEXEC);
       execlp("true", "true", nullptr);
     }},
    {"last_thread", [](char* const*) { pthread_exit(nullptr); }},
    {"sigkill", [](char* const*) { raise(SIGKILL); }},
    {"sigkill_after_close", [](char* const*) { close(kSocket), raise(SIGKILL); }},
    {"sigkill_after_shutdown", [](char* const*) { shutdown(kSocket, SHUT_WR), raise(SIGKILL); }},
    {"sigkill_of_the_group", [](char* const*) { kill(0, SIGKILL); }},
};

void leave_by(const Way& way) {
  const int fd = dial();
  dup2(fd, kSocket);
  close(fd);
  sync_with_peer();
  send_stream(kSocket, 0, kUnread);
  way.leave(Command(successor()).words.data());
}

// Returns only when the successor has the socket, or the other end has gone.
int serve_late(std::size_t bytes_to_send) {
  const int fd = serve();
  send_stream(fd, 0, bytes_to_send);
  sync_with_peer();
  await_peer();
  return fd;
}

template <const Way* kWays>
class Ways : public Scenario, public testing::WithParamInterface<Way> {
 protected:
  Ways() {
    while (kWays[chosen].name != GetParam().name) ++chosen;
  }
  static constexpr auto kLeave = [] { leave_by(kWays[variant()]); };
};
using HandOver = Ways<kHandOvers>;
using Ending = Ways<kEndings>;

TEST_P(HandOver, KeepsBothDirectionsWhole) {
  run(
      [] {
        const int fd = serve_late(kUnread);
        switch_to("spare");
        await_carried(fd);
        signal_peer();
        expect_stream(fd, 0, kAll);
        expect_end(fd);
      },
      kLeave);
}

TEST_P(Ending, KeepsTheStreamWhole) {
  client.status = contains(GetParam().name, "sigkill") ? SIGKILL : 0;
  run(
      [] {
        const int fd = serve_late(0);
        expect_stream(fd, 0, kUnread);
        expect_end(fd);
      },
      kLeave);
}

INSTANTIATE_TEST_SUITE_P(, HandOver, testing::ValuesIn(kHandOvers),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Ending, testing::ValuesIn(kEndings), testing::PrintToStringParamName());

}  // namespace
}  // namespace dts::scenario
