// A hand-back, a close or a fork must not harm what else the program has under way.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <thread>

#include "tests/preload/scenarios/scenario.h"

namespace dts::scenario {
namespace {

class Bystanders : public Scenario {};

constexpr std::size_t kLong = 2'000'000;

template <typename Child>
void in_child(Child child) {
  const pid_t pid = fork();
  if (pid == 0) {
    child();
    _exit(0);
  }
  expect_success_of(pid);
}

void hand_back(int fd) {
  in_child([&] { poll_for(fd, POLLOUT, 0); });
}

void add_to(int set, int fd) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  ASSERT_EQ(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), 0);
}

void expect_in(int set, int fd) {
  epoll_event event{EPOLLIN, {.fd = fd}};
  ASSERT_EQ(outcome(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event)), -EEXIST);
}

TEST_F(Bystanders, ABlockingSendfileGoesOnAfterAHandBack) {
  run(
      [] {
        const int file = memfd_create("stream", 0);
        ASSERT_EQ(pwrite(file, stream(0, kLong).data(), kLong, 0), kLong);
        ASSERT_EQ(sendfile(serve(), file, nullptr, kLong), kLong);
      },
      [] {
        const int fd = dial();
        expect_stream(fd, 0, 200'000);
        hand_back(fd);
        expect_stream(fd, 200'000, kLong);
      });
}

TEST_F(Bystanders, AChildsCloseLeavesItsParentsEpollEntry) {
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        const int set = epoll_create1(0);
        add_to(set, fd);
        dprintf(fd, "%s", "");
        in_child([&] { close(fd); });
        expect_in(set, fd);
      });
}

TEST_F(Bystanders, ClosingACopyLeavesTheEntryOfItsOriginalsSuccessor) {
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        const int set = epoll_create1(0);
        add_to(set, fd);
        const int copy = dup(fd);
        std::array<int, 2> other{};
        ASSERT_EQ(pipe(other.data()), 0);
        ASSERT_EQ(dup2(other[0], fd), fd);
        add_to(set, fd);
        close(copy);
        expect_in(set, fd);
      });
}

TEST_F(Bystanders, AChildMayWriteAfterAFailedExec) {
  run([] { expect_stream(serve(), 0, 1000); },
      [] {
        const int fd = dial();
        in_child([&] {
          execl("missing", "missing", nullptr);
          send_stream(fd, 0, 1000);
        });
      });
}

int last_socket = -1;

TEST_F(Bystanders, WhatIsWrittenLastOfAllArrives) {
  for (chosen = 0; chosen < 2; ++chosen) {
    run([] { expect_stream(serve(), 0, 1000); },
        [] {
          last_socket = dial();
          if (variant() == 0) {
            at_quick_exit([] { send_stream(last_socket, 0, 1000); });
            quick_exit(0);
          }
          const auto pass_on = [](void*, const char* bytes, std::size_t size) {
            return write(last_socket, bytes, size);
          };
          fwrite(stream(0, 1000).data(), 1000, 1, fopencookie(nullptr, "w", {.write = pass_on}));
          exit(0);
        });
  }
}

// A library registers its handlers before the shim's constructor runs.
void before_fork() {
  if (last_socket >= 0) send_stream(last_socket, 0, 1000);
}
[[gnu::section(".preinit_array"), gnu::used]] void (*const kRegister)() = [] {
  pthread_atfork(before_fork, nullptr, nullptr);
};

TEST_F(Bystanders, AnEarlyForkHandlerMayUseTheSocket) {
  run([] { expect_stream(serve(), 0, 2000); },
      [] {
        last_socket = dial();
        in_child([] {});
        send_stream(last_socket, 1000, 2000);
      });
}

TEST_F(Bystanders, ManyPollingThreadsTakeFewDescriptors) {
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        const auto count_open = [] {
          int count = 0;
          for (int each = 0; each < 2048; ++each) {
            count += access(("/proc/self/fd/" + std::to_string(each)).c_str(), F_OK) == 0;
          }
          return count;
        };
        const int before = count_open();
        {
          std::array<std::jthread, 100> pollers;
          for (std::jthread& poller : pollers) {
            poller = std::jthread([fd] { EXPECT_EQ(poll_for(fd, POLLIN, -1), POLLIN); });
          }
          send_stream(fd, 0, 1);
        }
        EXPECT_LT(count_open() - before, 32);
        expect_stream(fd, 0, 1);
      });
}

}  // namespace
}  // namespace dts::scenario
