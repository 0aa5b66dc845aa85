#include "base/reactor.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <optional>
#include <thread>

#include "base/fd.h"

namespace dts {
namespace {

using namespace std::chrono_literals;

constexpr auto kLimit = 60s;

Fd readable_fd() { return Fd(eventfd(1, EFD_CLOEXEC)); }

class ReactorTest : public testing::Test {
 protected:
  bool poll_once() { return reactor.run_descriptors(reactor.now()); }
  bool fd_is_readable(std::chrono::milliseconds limit) {
    pollfd entry{.fd = reactor.fd(), .events = POLLIN};
    return poll(&entry, 1, static_cast<int>(limit.count())) == 1;
  }
  void expect_waits_for_a_timer_and_a_descriptor() {
    Timer timer(reactor, [] {});
    timer.arm(Clock::now() + 300us);
    EXPECT_FALSE(reactor.run_descriptors(kNever));
    EXPECT_TRUE(reactor.run_timers());
    reactor.post([] {});
    EXPECT_TRUE(reactor.run_descriptors(reactor.now() + kLimit));
  }

  std::unique_ptr<Reactor> owner = Reactor::create().value();
  Reactor& reactor = *owner;
};

TEST_F(ReactorTest, AWatchIsLevelTriggeredUntilChangedOrStopped) {
  const Fd fd = readable_fd();
  std::vector<std::uint32_t> seen;
  Watch watch(reactor, [&](std::uint32_t events) { seen.push_back(events); });
  watch.start(fd.get(), EPOLLIN).value();
  EXPECT_TRUE(poll_once());
  EXPECT_TRUE(poll_once());
  watch.change(EPOLLOUT);
  EXPECT_TRUE(poll_once());
  watch.stop();
  EXPECT_FALSE(poll_once());
  EXPECT_EQ(seen, (std::vector<std::uint32_t>{EPOLLIN, EPOLLIN, EPOLLOUT}));
  EXPECT_FALSE(watch.start(-1, EPOLLIN));
}

TEST_F(ReactorTest, AWatchThatAnEarlierCallbackSilencedGetsNoStaleEvent) {
  const Fd quiet(eventfd(0, EFD_CLOEXEC));
  const std::function<void(std::optional<Watch>&)> ways[] = {
      [](auto& watch) { watch.reset(); },
      [](auto& watch) { watch->stop(); },
      [](auto& watch) { watch->change(0); },
      [&](auto& watch) { watch->start(quiet.get(), EPOLLIN).value(); },
  };
  for (const auto& silence : ways) {
    const Fd fds[] = {readable_fd(), readable_fd()};
    std::optional<Watch> watches[2];
    int calls = 0;
    for (const int i : {0, 1}) {
      watches[i].emplace(reactor, [&, i](std::uint32_t) {
        ++calls;
        silence(watches[1 - i]);
      });
      watches[i]->start(fds[i].get(), EPOLLIN).value();
    }
    poll_once();
    EXPECT_EQ(calls, 1);
  }
}

TEST_F(ReactorTest, AnExpiredDeadlineReadsNoClock) {
  const TimePoint before = reactor.now();
  EXPECT_FALSE(reactor.run_descriptors(before));
  EXPECT_FALSE(reactor.run_descriptors(TimePoint::min()));
  Timer due(reactor, [] {});
  due.arm(before);
  EXPECT_FALSE(reactor.run_descriptors(kNever));
  EXPECT_EQ(reactor.now(), before);
}

TEST_F(ReactorTest, AWaitEndsAtTheDeadlineTheNextTimerOrADescriptor) {
  const TimePoint deadline = Clock::now() + 300us;
  EXPECT_FALSE(reactor.run_descriptors(deadline));
  EXPECT_GE(reactor.now(), deadline);
  expect_waits_for_a_timer_and_a_descriptor();
}

TEST_F(ReactorTest, WaitsWorkOnAKernelWithoutEpollPwait2) {
  std::jthread([&] {  // The filter ends with this thread.
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_epoll_pwait2, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog program{std::size(rules), rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
      GTEST_SKIP() << "this kernel has no seccomp filters";
    }
    expect_waits_for_a_timer_and_a_descriptor();
  });
}

TEST_F(ReactorTest, ASignalEndsAWait) {
  const auto previous = std::signal(SIGUSR1, [](int) {});
  const TimePoint deadline = reactor.now() + kLimit;
  {
    const std::jthread sender([waiter = pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::yield()) pthread_kill(waiter, SIGUSR1);
    });
    EXPECT_FALSE(reactor.run_descriptors(deadline));
  }
  EXPECT_LT(reactor.now(), deadline);
  std::signal(SIGUSR1, previous);
}

TEST_F(ReactorTest, TimersRunByDeadlineAndThenInTheOrderOfArming) {
  std::string order;
  Timer a(reactor, [&] { order += 'a'; });
  Timer b(reactor, [&] { order += 'b'; });
  Timer c(reactor, [&] { order += 'c'; });
  Timer d(reactor, [&] { order += 'd'; });
  Timer later(reactor, [&] { order += '!'; });
  const TimePoint now = reactor.now();
  later.arm(now + 1ns);
  for (Timer* timer : {&a, &c, &b, &a}) timer->arm(now);
  d.arm(now - 1ns);
  EXPECT_EQ(reactor.next_timer(), now - 1ns);
  EXPECT_TRUE(reactor.run_timers());
  EXPECT_EQ(order, "dcba");
  EXPECT_EQ(a.due(), kNever);
  EXPECT_FALSE(reactor.run_timers());
  later.cancel();
  EXPECT_EQ(reactor.next_timer(), kNever);
}

TEST_F(ReactorTest, ACallbackMayArmCancelAndDestroyTimers) {
  std::string order;
  Timer cancelled(reactor, [&] { order += '!'; });
  std::optional<Timer> destroyed(std::in_place, reactor, [&] { order += '!'; });
  Timer moved(reactor, [&] { order += 'm'; });
  std::optional<Timer> first;
  first.emplace(reactor, [&] {
    order += 'f';
    cancelled.cancel();
    destroyed.reset();
    moved.arm(reactor.now() - 1s);
    first.reset();
  });
  for (Timer* timer : {&*first, &cancelled, &*destroyed, &moved}) timer->arm(reactor.now());
  reactor.run_timers();
  EXPECT_EQ(order, "f");
  reactor.run_timers();
  EXPECT_EQ(order, "fm");
}

TEST_F(ReactorTest, TasksFromAnotherThreadRunOnceInOrder) {
  constexpr int kCount = 5000;
  int next = 0;
  const std::jthread poster([&] {
    for (int i = 0; i < kCount; ++i) reactor.post([&, i] { EXPECT_EQ(next++, i); });
  });
  const TimePoint deadline = reactor.now() + kLimit;
  while (next < kCount && reactor.now() < deadline) reactor.run_descriptors(deadline);
  EXPECT_LT(reactor.now(), deadline);
}

TEST_F(ReactorTest, ATaskThatATaskPostsRunsInTheNextCall) {
  bool ran = false;
  reactor.post([&] { reactor.post([&] { ran = true; }); });
  EXPECT_TRUE(poll_once());
  EXPECT_FALSE(ran);
  EXPECT_TRUE(poll_once());
  EXPECT_TRUE(ran);
}

TEST_F(ReactorTest, TheDescriptorShowsWakeUpsAndArmedTimers) {
  reactor.wake();
  EXPECT_TRUE(fd_is_readable(0ms));
  EXPECT_FALSE(reactor.run_descriptors(kNever));
  EXPECT_FALSE(fd_is_readable(0ms));

  Timer timer(reactor, [] {});
  for (const TimePoint due : {Clock::now() + 1ms, TimePoint(), TimePoint()}) {
    timer.arm(due);
    reactor.arm_fd();
    EXPECT_TRUE(fd_is_readable(kLimit));
    reactor.update_now();
    poll_once();
    EXPECT_TRUE(reactor.run_timers());
    EXPECT_FALSE(fd_is_readable(0ms));
  }
  timer.arm(reactor.now());
  reactor.arm_fd();
  timer.cancel();
  reactor.arm_fd();
  EXPECT_FALSE(fd_is_readable(0ms));
}

}  // namespace
}  // namespace dts
