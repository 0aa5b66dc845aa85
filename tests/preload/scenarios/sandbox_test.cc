// Programs that confine themselves, and programs that the shim is not loaded into.
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/preload/scenarios/scenario.h"

namespace dts::scenario {
namespace {

using Sandbox = Scenario;

// With nothing but read() and write().
void echo_barely(int fd) {
  char byte = 0;
  while (read(fd, &byte, 1) == 1 && write(fd, &byte, 1) == 1) {
  }
}

void expect_echo_after_a_switch() {
  const int fd = dial();
  await_peer();
  switch_to("spare");
  expect_echo(fd, 100);
}

TEST_F(Sandbox, AStreamStaysProtectedInStrictMode) {
  run(
      [] {
        const int fd = serve();
        signal_peer();
        ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), 0);
        echo_barely(fd);
        syscall(SYS_exit, 0);
      },
      [] { expect_echo_after_a_switch(); });
}

TEST_F(Sandbox, AStreamStaysProtectedWithNoDescriptorsOrProcessesLeft) {
  run(
      [] {
        const int fd = serve();
        const rlimit none{0, 0};
        for (const auto limit : {RLIMIT_NOFILE, RLIMIT_NPROC})
          ASSERT_EQ(setrlimit(limit, &none), 0);
        signal_peer();
        echo_barely(fd);
        _exit(0);
      },
      [] { expect_echo_after_a_switch(); });
}

TEST_F(Sandbox, AFilterThatWouldKillForTheShimsCallsLeavesNewConnectionsPlain) {
  expects_protection = false;
  run(
      [] {
        const int listener = listen_at();
        install_filter({SYS_accept4, SYS_read, SYS_write, SYS_exit_group}, SECCOMP_RET_ALLOW,
                       SECCOMP_RET_KILL_PROCESS);
        echo_barely(accept4(listener, nullptr, nullptr, 0));
        _exit(0);
      },
      [] {
        const int fd = dial();
        await_stat("has not accepted the connection through the shim");
        expect_echo(fd, 100);
      });
}

TEST_F(Sandbox, AFilterThatAllowsTheShimsCallsChangesNothingEvenAfterExec) {
  run(
      [] {
        install_filter({SYS_ptrace, SYS_mount}, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
        constexpr auto kSuccessor = [] { echo_until_end(serve()); };
        const Command command(kRoleId<std::decay_t<decltype(kSuccessor)>>);
        execv(command.words[0], command.words.data());
      },
      [] { expect_echo(dial()); });
}

TEST_F(Sandbox, AFilterThatForbidsSettingASocketsOwnerDoesNotKill) {
  expects_protection = false;
  run([] { echo_until_end(serve()); },
      [] {
        Address address(kLoopback, await_peer());
        const int fd = address.make_socket();
        ASSERT_EQ(fcntl(fd, F_SETOWN, getpid()), 0);
        forbid_call(SYS_fcntl, 1, F_SETOWN_EX);
        ASSERT_EQ(outcome(connect(fd, address.raw(), address.size)), 0);
        expect_echo(fd);
      });
}

// The first connect replaces the socket, since the server's helper answers for the port. It fails
// because a full backlog drops its SYN until the listener is closed.
TEST_F(Sandbox, AFilterThatForbidsNewSocketsDoesNotKillForASecondConnect) {
  run(
      [] {
        const int listener = listen_at();
        ASSERT_EQ(listen(listener, 0), 0);
        sync_with_peer();
        await_peer();
        close(listener);
      },
      [] {
        const long port = await_peer();
        sync_with_peer();
        connect_to(port);
        Address address(kLoopback, port);
        const int fd = address.make_socket();
        forbid_call(SYS_socket, 0, AF_INET);
        set_blocking(fd, false);
        ASSERT_EQ(outcome(connect(fd, address.raw(), address.size)), -EINPROGRESS);
        signal_peer();
        poll_for(fd, POLLOUT, -1);
        ASSERT_EQ(socket_error(fd), ECONNREFUSED);
        ASSERT_EQ(outcome(connect(fd, address.raw(), address.size)), -ECONNABORTED);
      });
}

TEST_F(Sandbox, AProgramThatIsStartedWithSocketsForbiddenRuns) {
  run([] {},
      [] {
        install_filter({SYS_socket, SYS_socketpair}, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
        constexpr auto kSuccessor = [] {};
        const Command command(kRoleId<std::decay_t<decltype(kSuccessor)>>);
        execv(command.words[0], command.words.data());
      });
}

TEST_F(Sandbox, AProgramWithOneDescriptorLeftStillConnects) {
  expects_protection = false;
  for (chosen = 1; chosen <= 2; ++chosen) {
    run([] { echo_until_end(serve()); },
        [] {
          const long port = await_peer();
          Address address(kLoopback, port);
          const rlimit few{static_cast<rlim_t>(kSyncFd + 1 + variant()), 1024};
          ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
          const int fd = address.make_socket();
          ASSERT_EQ(outcome(connect(fd, address.raw(), address.size)), 0);
          expect_echo(fd);
          _exit(0);
        });
  }
}

TEST_F(Sandbox, TheKernelItselfGivesTheTrueAddresses) {
  if (shell("unshare --map-root-user --net true").status != 0) {
    GTEST_SKIP() << "this host allows no user namespaces";
  }
  static constexpr auto kCheck = [](int fd) {
    using Get = int (*)(int, sockaddr*, socklen_t*);
    ASSERT_EQ(name_of(fd, reinterpret_cast<Get>(find_in_libc("getpeername"))),
              name_of(fd, getpeername));
    ASSERT_EQ(name_of(fd, reinterpret_cast<Get>(find_in_libc("getsockname"))),
              name_of(fd, getsockname));
    sync_with_peer();
  };
  run([] { kCheck(serve()); }, [] { kCheck(dial()); });
}

}  // namespace
}  // namespace dts::scenario
