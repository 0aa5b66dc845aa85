// Servers that fork or daemonise, peers without the shim or the key, and address families.
#include <netinet/in.h>

#include "tests/preload/scenarios/scenario.h"

namespace dts::scenario {
namespace {

using Servers = Scenario;
using Peers = Scenario;

constexpr int kClients = 3;
constexpr std::size_t kBulk = 300'000;

void serve_on_first_path(int listener) {
  const int fd = borrow(accept_from(listener));
  switch_to("fast");
  echo_until_end(fd);
}

void dial_several() {
  const long port = await_peer();
  for (int i = 0; i < kClients; ++i) {
    const int fd = borrow(connect_to(port));
    expect_echo(fd);
    shutdown(fd, SHUT_WR);
    expect_end(fd);
    close(fd);
  }
}

TEST_F(Servers, OneThatListensAndThenDaemonisesBorrows) {
  run(
      [] {
        const int listener = listen_at();
        ASSERT_EQ(daemon(1, 1), 0);
        serve_on_first_path(listener);
      },
      [] { expect_echo(dial()); });
}

TEST_F(Servers, OneThatForksForEachClientBorrowsInTheChild) {
  server.after = client.after = "";
  run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < kClients; ++i) {
          const int fd = accept_from(listener);
          const pid_t child = fork();
          if (child == 0) {
            borrow(fd);
            switch_to("fast");
            echo_until_end(fd);
            return;
          }
          close(fd);
          expect_success_of(child);
        }
      },
      [] { dial_several(); });
}

TEST_F(Servers, OneThatForksAfterBorrowingGivesTheChildAWholeStream) {
  run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < kClients; ++i) {
          const int fd = borrow(accept_from(listener));
          poll_for(fd, POLLIN, -1);
          const pid_t child = fork();
          if (child == 0) return echo_until_end(fd);
          close(fd);
          expect_success_of(child);
        }
      },
      [] { dial_several(); });
}

void expect_echo_on_both_paths(int fd) {
  const auto before = kernel_received(fd);
  for (const char* path : {"spare", "fast"}) {
    switch_to(path);
    expect_echo(fd);
  }
  ASSERT_EQ(kernel_received(fd), before);
}

TEST_F(Servers, AHelperThatClosesEverythingLeavesTheSocketBorrowed) {
  run(
      [] {
        const int fd = serve();
        send_stream(fd, 0, 1000);
        for (const bool at_once : {false, true}) {
          const pid_t helper = fork();
          if (helper == 0) {
            for (int each = 0; each < 1024 && !at_once; ++each) close(each);
            closefrom(0);
            exit(0);
          }
          expect_success_of(helper);
        }
        expect_stream(fd, 0, 1000);
        expect_echo_on_both_paths(fd);
      },
      [] { echo_until_end(dial()); });
}

std::vector<int> open_descriptors_above(int last) {
  std::vector<int> found;
  const std::string pid = std::to_string(getpid());
  std::istringstream names(shell("ls /proc/" + pid + "/fd").output);
  for (int fd = 0; names >> fd;) {
    if (fd > last && access(("/proc/self/fd/" + std::to_string(fd)).c_str(), F_OK) == 0) {
      found.push_back(fd);
    }
  }
  return found;
}

TEST_F(Servers, TheShimsOwnDescriptorsSurviveCloseAndDup2) {
  run(
      [] {
        const int fd = serve();
        closefrom(fd + 1);
        const std::vector<int> shims = open_descriptors_above(fd);
        ASSERT_FALSE(shims.empty());
        const int file = open("file", O_RDWR | O_CREAT, 0600);
        for (const int each : shims) {
          ASSERT_EQ(outcome(close(each)), -EBADF);
          ASSERT_EQ(dup2(file, each), each);
        }
        expect_echo_on_both_paths(fd);
        ASSERT_EQ(lseek(file, 0, SEEK_END), 0) << "the shim wrote to the program's file";
        for (const int each : shims) ASSERT_EQ(close(each), 0);
      },
      [] { echo_until_end(dial()); });
}

// The kernel's count shows that it carried the program's bytes and no others.
void expect_only_the_stream(int fd) {
  expect_stream(fd, 0, kBulk);
  ASSERT_EQ(kernel_received(fd), kBulk);
}

void speak_first(int fd) {
  send_stream(fd, 0, kBulk);
  expect_only_the_stream(fd);
  sync_with_peer();
}

void listen_first(int fd) {
  expect_only_the_stream(fd);
  send_stream(fd, 0, kBulk);
  sync_with_peer();
  expect_end(fd);
}

// It lasts for several offers.
void ping_on_plain_tcp(int fd) {
  constexpr std::size_t kPings = 300;
  for (std::size_t i = 0; i < kPings; ++i) {
    expect_echo(fd, 100);
    pause_briefly();
  }
  ASSERT_EQ(kernel_received(fd), kPings * 100);
}

class OneShim : public Scenario, public testing::WithParamInterface<std::string> {
 protected:
  OneShim() { (GetParam() == "client" ? server : client).shimmed = false; }
};

TEST_P(OneShim, ClientFirst) {
  run([] { listen_first(serve()); }, [] { speak_first(dial()); });
}

TEST_P(OneShim, ServerFirst) {
  run([] { speak_first(serve()); }, [] { listen_first(dial()); });
}

TEST_P(OneShim, Echo) {
  run([] { echo_until_end(serve()); }, [] { ping_on_plain_tcp(dial()); });
}

INSTANTIATE_TEST_SUITE_P(, OneShim, testing::Values("client", "server"), ScenarioInEveryMode::name);

TEST_F(Peers, OneWithAnotherKeyStaysOnPlainTcp) {
  ASSERT_EQ(dts("keygen other-key").status, 0);
  write_config(client.config = "other.yaml", "other-key");
  expects_borrowing = false;
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        await_stat("peer's shim");
        ping_on_plain_tcp(fd);
      });
}

TEST_F(Peers, AnEchoedOfferIsNoAcceptance) {
  client.shimmed = false;
  run([] { echo_until_end(serve()); },
      [] {
        Address to(kLoopback, await_peer());
        const int mirror = socket(AF_INET, SOCK_DGRAM, 0);
        const int fd = to.make_socket();
        Address any(kLoopback, 0);
        ASSERT_EQ(bind(fd, any.raw(), any.size), 0);
        Address own(kLoopback, port_of(fd));
        ASSERT_EQ(bind(mirror, own.raw(), own.size), 0);
        ASSERT_EQ(connect(fd, to.raw(), to.size), 0);
        for (int i = 0; i < 3; ++i) {
          std::array<char, 512> offer{};
          const long size = recvfrom(mirror, offer.data(), offer.size(), 0, any.raw(), &any.size);
          ASSERT_GT(size, 0);
          ASSERT_EQ(sendto(mirror, offer.data(), size, 0, any.raw(), any.size), size);
        }
        ping_on_plain_tcp(fd);
      });
}

constexpr const char* kMapped = "::ffff:127.0.0.1";
constexpr std::array<std::array<const char*, 2>, 3> kHosts = {
    {{"::1", "::1"}, {kMapped, kLoopback}, {kLoopback, kMapped}}};

TEST_F(Peers, Ipv6AndMappedAddressesAreBorrowed) {
  Address loopback("::1", 0);
  const int probe = loopback.make_socket();
  const bool has_ipv6 = bind(probe, loopback.raw(), loopback.size) == 0;
  close(probe);
  if (!has_ipv6) GTEST_SKIP() << "this host has no IPv6 loopback";
  for (chosen = 0; chosen < std::ssize(kHosts); ++chosen) {
    SCOPED_TRACE(chosen);
    run([] { echo_until_end(borrow(accept_from(listen_at(kHosts[variant()][0])))); },
        [] { expect_echo(borrow(connect_to(await_peer(), kHosts[variant()][1]))); });
  }
}

TEST_F(Peers, SpinningOnesCarryTheStream) {
  write_config("dts.yaml", "key", "50us");
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        for (int i = 0; i < 200; ++i) expect_echo(fd, 64);
        expect_echo_on_both_paths(fd);
      });
}

}  // namespace
}  // namespace dts::scenario
