// Waits, duplicates, signals and threads. Each test also runs on the kernel alone, which shows that
// it expects what the kernel does.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "tests/preload/scenarios/scenario.h"

namespace dts::scenario {
namespace {

using Switches = ScenarioInEveryMode;
using Calls = ScenarioInEveryMode;

constexpr auto kEcho = [] { echo_until_end(serve()); };

// Runs `call` in a thread, and returns once that sleeps.
template <typename Call>
std::thread block_in(Call call) {
  std::atomic<pid_t> id = 0;
  std::thread thread([&id, call] { id = gettid(), call(); });
  for (std::string status; !contains(status, ") S "); pause_briefly()) {
    std::ifstream file("/proc/self/task/" + std::to_string(id) + "/stat");
    std::getline(file, status);
  }
  return thread;
}

constexpr std::uint64_t kSocketTag = 0xfeed'0000'0000'beef;
constexpr std::uint64_t kPipeTag = 2;
constexpr std::uint64_t kTimerTag = 3;

struct Epoll {
  void set(int operation, int member, std::uint32_t events, std::uint64_t tag = kSocketTag) const {
    epoll_event event{events | EPOLLET, {.u64 = tag}};
    ASSERT_EQ(epoll_ctl(fd, operation, member, &event), 0);
  }
  void expect(std::uint64_t tag, std::uint32_t events) const {
    std::array<epoll_event, 4> got{};
    ASSERT_EQ(epoll_wait(fd, got.data(), got.size(), -1), 1);
    ASSERT_EQ(+got[0].data.u64, tag);
    ASSERT_EQ(+got[0].events, events);
  }
  void expect_nothing() const {
    epoll_event got{};
    ASSERT_EQ(epoll_wait(fd, &got, 1, 0), 0) << +got.events;
  }

  int fd = epoll_create1(EPOLL_CLOEXEC);
};

TEST_P(Switches, AnEdgeTriggeredEntryFromBeforeConnectSurvives) {
  constexpr auto kLateEcho = [] {
    const int fd = accept_from(listen_at());
    await_peer();
    echo_until_end(protect(fd));
  };
  run(kLateEcho, [] {
    Address address(kLoopback, await_peer());
    const int fd = address.make_socket();
    const int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    std::array<int, 2> pipe{};
    ASSERT_EQ(pipe2(pipe.data(), O_CLOEXEC), 0);
    const Epoll epoll;
    epoll.set(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
    epoll.set(EPOLL_CTL_ADD, pipe[0], EPOLLIN, kPipeTag);
    epoll.set(EPOLL_CTL_ADD, timer, EPOLLIN, kTimerTag);
    ASSERT_EQ(connect(fd, address.raw(), address.size), 0);
    epoll.expect(kSocketTag, EPOLLOUT);
    signal_peer();
    protect(fd);

    epoll.set(EPOLL_CTL_MOD, fd, 0);
    send_stream(fd, 0, 1);
    ASSERT_EQ(poll_for(fd, POLLIN, -1), POLLIN);
    ASSERT_EQ(poll_for(fd, 0, 0), 0);
    epoll.expect_nothing();
    epoll.set(EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLRDHUP);
    epoll.expect(kSocketTag, EPOLLIN);
    epoll.expect_nothing();
    expect_stream(fd, 0, 1);

    for (const char* path : {"spare", "fast"}) {
      std::thread waiter = block_in([&] { epoll.expect(kSocketTag, EPOLLIN); });
      switch_to(path);
      send_stream(fd, 0, 1);
      waiter.join();
      expect_stream(fd, 0, 1);
      ASSERT_EQ(write(pipe[1], "x", 1), 1);
      epoll.expect(kPipeTag, EPOLLIN);
      const itimerspec soon{{}, {0, 1'000'000}};
      timerfd_settime(timer, 0, &soon, nullptr);
      epoll.expect(kTimerTag, EPOLLIN);
    }
    epoll.expect_nothing();
  });
}

// More than the buffers between two programs hold.
constexpr std::size_t kFileBytes = 40'000'000;

// One write of each kind in turn, whatever its count.
long write_somehow(int fd, int file, std::size_t at, unsigned turn) {
  const std::size_t size = std::min<std::size_t>(50'001, kFileBytes - at);
  std::string bytes = stream(at, at + size);
  const std::array<iovec, 2> halves{{{&bytes[0], size / 2}, {&bytes[size / 2], size - size / 2}}};
  if (turn % 5 == 0) return outcome(write(fd, bytes.data(), size));
  if (turn % 5 == 1) return outcome(writev(fd, halves.data(), halves.size()));
  const bool by_position = turn % 5 == 2;
  const off_t position = lseek(file, by_position ? static_cast<off_t>(at) : 7, SEEK_SET);
  auto offset = static_cast<off_t>(at);
  const long sent =
      outcome(turn % 5 == 3 ? sendfile64(fd, file, &offset, size)
                            : sendfile(fd, file, by_position ? nullptr : &offset, size));
  const long moved = std::max(sent, 0L);
  EXPECT_EQ(lseek(file, 0, SEEK_CUR) - position, by_position ? moved : 0);
  EXPECT_EQ(offset - static_cast<off_t>(at), by_position ? 0 : moved);
  return sent;
}

TEST_P(Switches, DuplicatesShareOneStreamAndTheLastCloseEndsIt) {
  write_file("file", stream(0, kFileBytes));
  run(
      [] {
        const int fd = serve();
        await_peer();
        expect_stream(fd, 0, kFileBytes);
        sync_with_peer();
        ASSERT_EQ(read_byte(fd, MSG_DONTWAIT), -EAGAIN);
        sync_with_peer();
        expect_end(fd);
      },
      [] {
        const int original = dial();
        set_option(original, SO_SNDBUF, 65536);
        const std::array copies = {fcntl(original, F_DUPFD_CLOEXEC, 0),
                                   dup3(original, 30, O_CLOEXEC)};
        close(original);
        set_blocking(copies[0], false);
        ASSERT_NE(fcntl64(copies[1], F_GETFL) & O_NONBLOCK, 0);
        const int file = open("file", O_RDONLY | O_CLOEXEC);
        std::thread switcher;
        unsigned turn = 0;
        for (std::size_t at = 0; at < kFileBytes; ++turn) {
          const int fd = copies[turn % 2];
          const long sent = write_somehow(fd, file, at, turn);
          if (sent == -EAGAIN) {
            // The first switch finds the window full, and the second meets the stream in flow.
            if (!switcher.joinable()) {
              switch_to("spare");
              switcher = std::thread(switch_to, "fast");
              signal_peer();
            }
            ASSERT_EQ(poll_for(fd, POLLOUT, -1), POLLOUT);
            continue;
          }
          ASSERT_GT(sent, 0);
          at += sent;
        }
        switcher.join();
        close(copies[0]);
        sync_with_peer();
        sync_with_peer();
        close(copies[1]);
      });
}

TEST_P(Switches, OneThreadConnectsBeforeItAccepts) {
  run([] { await_peer(), await_peer(); },
      [] {
        const int listener = listen_at();
        const std::array ends = {connect_to(port_of(listener)), accept_from(listener)};
        for (const int end : ends) await_carried(end);
        send_stream(ends[0], 0, 1000);
        close(ends[0]);
        expect_stream(ends[1], 0, 1000);
        expect_end(ends[1]);
      });
}

TEST_P(Switches, NonBlockingConnectsAndEmptyReadsAnswerAsTheKernelDoes) {
  run(kEcho, [] {
    Address open(kLoopback, await_peer());
    Address any(kLoopback, 0);
    const int never_listens = any.make_socket();
    ASSERT_EQ(bind(never_listens, any.raw(), any.size), 0);
    Address closed(kLoopback, port_of(never_listens));
    const int refused = closed.make_socket();
    set_blocking(refused, false);
    ASSERT_EQ(outcome(connect(refused, closed.raw(), closed.size)), -EINPROGRESS);
    ASSERT_EQ(poll_for(refused, POLLOUT, -1), POLLOUT | POLLERR | POLLHUP);
    ASSERT_EQ(socket_error(refused), ECONNREFUSED);
    ASSERT_EQ(socket_error(refused), 0);

    const int fd = open.make_socket();
    set_blocking(fd, false);
    ASSERT_EQ(outcome(connect(fd, open.raw(), open.size)), -EINPROGRESS);
    ASSERT_EQ(poll_for(fd, POLLOUT, -1), POLLOUT);
    ASSERT_EQ(socket_error(fd), 0);
    ASSERT_EQ(outcome(connect(fd, open.raw(), open.size)), 0);
    protect(fd);
    ASSERT_EQ(outcome(connect(fd, open.raw(), open.size)), -EISCONN);

    std::atomic<bool> switched = false;
    std::thread switcher([&] { switch_to("spare"), switch_to("fast"), switched = true; });
    do {
      ASSERT_EQ(read_byte(fd), -EAGAIN);
      ASSERT_EQ(poll_for(fd, POLLIN | POLLOUT | POLLRDHUP, 0), POLLOUT);
      ASSERT_EQ(socket_error(fd), 0);
      ASSERT_EQ(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
      pause_briefly();
    } while (!switched);
    switcher.join();
    set_blocking(fd, true);
    expect_echo(fd);
  });
}

std::atomic<int> signals = 0;
int handlers_socket = -1;

// It repeats, so that one signal is sure to find the call asleep.
void keep_signalling(void (*handler)(int), int flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 2000}, {0, 2000}};
  setitimer(ITIMER_REAL, &often, nullptr);
}

// How often the process has gone to sleep.
long count_sleeps(pid_t pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  for (std::string word; status >> word && word != "voluntary_ctxt_switches:";) {
  }
  long count = 0;
  EXPECT_TRUE(status >> count);
  return count;
}

TEST_P(Calls, ASignalInterruptsAReadAndCutsAWriteShort) {
  run(
      [] {
        const int fd = serve();
        expect_stream(fd, 0, await_peer());
        expect_end(fd);
      },
      [] {
        const int fd = dial();
        set_option(fd, SO_SNDBUF, 65536);
        const std::string bytes = stream(0, kFileBytes);
        keep_signalling([](int) {}, 0);
        ASSERT_EQ(read_byte(fd), -EINTR);
        const long sent = outcome(write(fd, bytes.data(), bytes.size()));
        ASSERT_TRUE(sent > 0 && sent < std::ssize(bytes)) << sent;
        signal_peer(sent);
      });
}

// The server watches for the signals, since ThreadSanitizer runs no handler until a read returns.
TEST_P(Calls, SaRestartResumesAReadButNotAPollOrATimedRead) {
  run(
      [] {
        const int fd = serve();
        const auto reader = static_cast<pid_t>(await_peer());
        for (const long first = count_sleeps(reader); count_sleeps(reader) < first + 10;) {
          pause_briefly();
        }
        send_stream(fd, 0, 1);
        expect_end(fd);
      },
      [] {
        const int fd = dial();
        keep_signalling([](int) {}, SA_RESTART);
        signal_peer(getpid());
        ASSERT_EQ(read_byte(fd), 1);
        pollfd one{fd, POLLIN, 0};
        ASSERT_EQ(outcome(poll(&one, 1, -1)), -EINTR);
        set_option(fd, SO_RCVTIMEO, timeval{1000, 0});
        ASSERT_EQ(read_byte(fd), -EINTR);
        close(fd);
        await_peer();
      });
}

#ifdef __SANITIZE_THREAD__
constexpr bool kHandlersRunInARead = false;
#else
constexpr bool kHandlersRunInARead = true;
#endif

TEST_P(Calls, AHandlerMayWriteToTheSocketThatItsThreadIsUsing) {
  run(kEcho, [] {
    constexpr int kSignals = 100;
    const int fd = handlers_socket = dial();
    keep_signalling(
        [](int) {
          const int saved = errno;
          const auto next = static_cast<char>(signals);
          if (next < kSignals && write(handlers_socket, &next, 1) == 1) ++signals;
          errno = saved;
        },
        SA_RESTART);
    for (char expected = 0; expected < kSignals;) {
      char got = -1;
      const bool blocks = kHandlersRunInARead && expected % 2 != 0;
      const long size = outcome(recv(fd, &got, 1, blocks ? 0 : MSG_DONTWAIT));
      if (size == -EAGAIN) continue;
      ASSERT_EQ(size, 1);
      ASSERT_EQ(got, expected++);
    }
  });
}

TEST_P(Calls, WritingAfterShutdownRaisesSigpipeUnlessAskedNotTo) {
  run(kEcho, [] {
    const int fd = dial();
    signal(SIGPIPE, [](int) { ++signals; });
    shutdown(fd, SHUT_WR);
    ASSERT_EQ(outcome(send(fd, "x", 1, MSG_NOSIGNAL)), -EPIPE);
    ASSERT_EQ(signals, 0);
    ASSERT_EQ(outcome(write(fd, "x", 1)), -EPIPE);
    ASSERT_EQ(signals, 1);
  });
}

TEST_P(Calls, WritingToAPeerThatHasGoneEndsInSigpipe) {
  client.status = SIGPIPE;
  run([] { close(serve()); },
      [] {
        const int fd = dial();
        signal(SIGPIPE, SIG_DFL);
        expect_end(fd);
        while (outcome(write(fd, "x", 1)) != -EPIPE) pause_briefly();
      });
}

TEST_P(Calls, TimeoutsEndAReadAndAWrite) {
  run(
      [] {
        const int fd = serve();
        expect_stream(fd, 0, await_peer());
        expect_end(fd);
      },
      [] {
        const int fd = dial();
        set_option(fd, SO_SNDBUF, 65536);
        for (const int name : {SO_RCVTIMEO, SO_SNDTIMEO}) set_option(fd, name, timeval{0, 10'000});
        ASSERT_EQ(read_byte(fd), -EAGAIN);
        const std::string bytes = stream(0, kFileBytes);
        long total = 0;
        long sent = 0;
        while ((sent = outcome(write(fd, &bytes[total], kFileBytes - total))) > 0) total += sent;
        ASSERT_EQ(sent, -EAGAIN);
        signal_peer(total);
      });
}

TEST_P(Calls, LingerOfZeroResets) {
  run([] { ASSERT_EQ(read_byte(serve()), -ECONNRESET); },
      [] {
        const int fd = connect_to(await_peer());
        set_option(protect(fd), SO_LINGER, linger{1, 0});
        close(fd);
      });
}

TEST_P(Calls, TheProgramSeesItsOwnLingerAndALingeringCloseOutlastsAKill) {
  client.status = SIGKILL;
  run(
      [] {
        const int fd = serve();
        expect_stream(fd, 0, 50'000);
        expect_end(fd);
      },
      [] {
        const int fd = dial();
        send_stream(fd, 0, 50'000);
        linger shown{-1, -1};
        socklen_t size = sizeof(shown);
        ASSERT_EQ(getsockopt(fd, SOL_SOCKET, SO_LINGER, &shown, &size), 0);
        ASSERT_EQ(shown.l_onoff, 0);
        set_option(fd, SO_LINGER, linger{1, 1000});
        ASSERT_EQ(close(fd), 0);
        raise(SIGKILL);
      });
}

TEST_P(Calls, AnIdlePeerThatIsKilledGivesAnEndOfFile) {
  client.status = SIGKILL;
  run([] { expect_end(serve()); }, [] { dial(), raise(SIGKILL); });
}

TEST_P(Calls, ClosingWithUnreadInputResetsAfterWhatWasWritten) {
  run(
      [] {
        const int fd = serve();
        send_stream(fd, 0, 1);
        await_peer();
        poll_for(fd, 0, -1);
        ASSERT_EQ(read_stream_to_end(fd), std::pair(std::size_t{1000}, long{-ECONNRESET}));
      },
      [] {
        const int fd = dial();
        poll_for(fd, POLLIN, -1);
        send_stream(fd, 0, 1000);
      });
}

TEST_P(Calls, AResetAfterAShutdownLeavesTheEndOfFileAndFailsWrites) {
  run(
      [] {
        const int fd = serve();
        ASSERT_EQ(read_stream_to_end(fd), std::pair(std::size_t{1000}, 0L));
        signal_peer();
        ASSERT_EQ(poll_for(fd, 0, -1), POLLERR | POLLHUP);
        ASSERT_EQ(outcome(send(fd, "x", 1, MSG_NOSIGNAL)), -EPIPE);
      },
      [] {
        const int fd = dial();
        send_stream(fd, 0, 1000);
        shutdown(fd, SHUT_WR);
        await_peer();
        set_option(fd, SO_LINGER, linger{1, 0});
      });
}

TEST_P(Calls, AnUrgentByteKeepsItsPlace) {
  run(
      [] {
        const int fd = serve();
        ASSERT_EQ(poll_for(fd, POLLPRI, -1), POLLPRI);
        char urgent = 0;
        ASSERT_EQ(outcome(recv(fd, &urgent, 1, MSG_OOB)), 1);
        ASSERT_EQ(urgent, '!');
        expect_stream(fd, 0, 100);
        ASSERT_EQ(sockatmark(fd), 1);
        expect_stream(fd, 100, 200);
        expect_end(fd);
      },
      [] {
        const int fd = dial();
        send_stream(fd, 0, 100);
        ASSERT_EQ(send(fd, "!", 1, MSG_OOB), 1);
        send_stream(fd, 100, 200);
      });
}

TEST_P(Calls, OptionsAndFlagsFromBeforeConnectAndFromTheListenerHold) {
  static constexpr auto kSet = [](int fd) {
    set_option(fd, SO_KEEPALIVE, 1);
    set_option(fd, SO_RCVTIMEO, timeval{77, 0});
    set_option(fd, SO_SNDBUF, 50'000);
    const int idle = 33;
    ASSERT_EQ(setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle)), 0);
  };
  static constexpr auto kCheck = [](int fd, int descriptor_flags) {
    const auto get = [fd](int level, int name) {
      timeval value{};
      socklen_t size = sizeof(value);
      EXPECT_EQ(getsockopt(fd, level, name, &value, &size), 0);
      return value.tv_sec;
    };
    ASSERT_EQ(get(SOL_SOCKET, SO_KEEPALIVE), 1);
    ASSERT_EQ(get(SOL_SOCKET, SO_RCVTIMEO), 77);
    ASSERT_EQ(get(SOL_SOCKET, SO_SNDBUF), 100'000);
    ASSERT_EQ(get(IPPROTO_TCP, TCP_KEEPIDLE), 33);
    ASSERT_EQ(fcntl(fd, F_GETFD), descriptor_flags);
    ASSERT_EQ(fcntl(fd, F_GETFL), O_RDWR);
  };
  run(
      [] {
        const int listener = listen_at();
        kSet(listener);
        signal_peer();
        kCheck(protect(accept(listener, nullptr, nullptr)), 0);
        sync_with_peer();
      },
      [] {
        Address address(kLoopback, await_peer());
        const int fd = address.make_socket();
        kSet(fd);
        await_peer();
        ASSERT_EQ(outcome(connect(fd, address.raw(), address.size)), 0);
        kCheck(protect(fd), FD_CLOEXEC);
        sync_with_peer();
      });
}

TEST_P(Calls, BothEndsSeeTheSameAddresses) {
  run(
      [] {
        const int listener = listen_at();
        Address from(kLoopback, 0);
        const int fd = protect(accept(listener, from.raw(), &from.size));
        const std::string peer = "127.0.0.1:" + std::to_string(await_peer());
        ASSERT_EQ(name_of(fd, getpeername), peer);
        ASSERT_EQ("127.0.0.1:" +
                      std::to_string(ntohs(reinterpret_cast<sockaddr_in*>(from.raw())->sin_port)),
                  peer);
        ASSERT_EQ(name_of(fd, getsockname), name_of(listener, getsockname));
        // A program that the process has exec'd remembers nothing.
        setenv("SCENARIO_PEER", peer.c_str(), 1);
        dup2(fd, STDIN_FILENO);
        constexpr auto kSuccessor = [] {
          ASSERT_EQ(name_of(STDIN_FILENO, getpeername), std::getenv("SCENARIO_PEER"));
        };
        const Command command(kRoleId<std::decay_t<decltype(kSuccessor)>>);
        execv(command.words[0], command.words.data());
      },
      [] {
        const long port = await_peer();
        const int fd = protect(connect_to(port));
        ASSERT_EQ(name_of(fd, getpeername), "127.0.0.1:" + std::to_string(port));
        signal_peer(port_of(fd));
        expect_end(fd);
      });
}

TEST_P(Calls, ABurstOfShortConnectionsLosesNothing) {
  static constexpr int kThreads = 4;
  static constexpr int kEach = 50;
  run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < kThreads * kEach; ++i) {
          const int fd = accept_from(listener);
          const auto [size, ending] = read_stream_to_end(fd);
          ASSERT_EQ(ending, 0);
          send_stream(fd, 0, size);
          close(fd);
        }
      },
      [] {
        const long port = await_peer();
        std::array<std::jthread, kThreads> threads;
        for (std::jthread& thread : threads) {
          thread = std::jthread([port] {
            for (std::size_t i = 0; i < kEach; ++i) {
              const int fd = connect_to(port);
              send_stream(fd, 0, i * i * 50);
              shutdown(fd, SHUT_WR);
              ASSERT_EQ(read_stream_to_end(fd), std::pair(i * i * 50, 0L));
              close(fd);
            }
          });
        }
      });
}

TEST_P(Calls, OneThreadReadsWhileAnotherWrites) {
  run(kEcho, [] {
    const int fd = dial();
    std::thread writer(send_stream, fd, 0, kFileBytes);
    expect_stream(fd, 0, kFileBytes);
    writer.join();
  });
}

TEST_P(Calls, ASocketThatWasShutForReadingEarlyGoesOnWriting) {
  run(
      [] {
        const int fd = accept_from(listen_at());
        expect_stream(fd, 0, kFileBytes);
        expect_end(fd);
      },
      [] {
        const int fd = connect_to(await_peer());
        shutdown(fd, SHUT_RD);
        for (std::size_t at = 0; at < kFileBytes; at += 10'000, pause_briefly()) {
          send_stream(fd, at, at + 10'000);
          ASSERT_EQ(read_byte(fd, MSG_DONTWAIT), 0);
        }
      });
}

TEST_P(Calls, ShutdownWakesABlockedReader) {
  run([] { serve(), await_peer(); },
      [] {
        const int fd = dial();
        std::thread reader = block_in([fd] { expect_end(fd); });
        shutdown(fd, SHUT_RD);
        reader.join();
      });
}

// The kernel lets that read go on until the peer sends.
TEST_P(Calls, CloseUnderABlockedReaderNeverGivesItAnotherFilesBytes) {
  write_file("file", "another file");
  run(
      [] {
        const int fd = serve();
        await_peer();
        shutdown(fd, SHUT_WR);
        expect_end(fd);
      },
      [] {
        const int fd = dial();
        std::thread reader = block_in([fd] { expect_end(fd); });
        ASSERT_EQ(dup2(open("file", O_RDONLY), fd), fd);
        signal_peer();
        reader.join();
      });
}

INSTANTIATE_TEST_SUITE_P(, Switches, ScenarioInEveryMode::modes(), ScenarioInEveryMode::name);
INSTANTIATE_TEST_SUITE_P(, Calls, ScenarioInEveryMode::modes(), ScenarioInEveryMode::name);

}  // namespace
}  // namespace dts::scenario
