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
  const int fd = protect(accept_from(listener));
  switch_to("fast");
  echo_until_end(fd);
}

void dial_several() {
  const long port = await_peer();
  for (int i = 0; i < kClients; ++i) {
    const int fd = protect(connect_to(port));
    expect_echo(fd);
    shutdown(fd, SHUT_WR);
    expect_end(fd);
    close(fd);
  }
}

TEST_F(Servers, OneThatListensAndThenDaemonisesIsProtected) {
  run(
      [] {
        const int listener = listen_at();
        ASSERT_EQ(daemon(1, 1), 0);
        serve_on_first_path(listener);
      },
      [] { expect_echo(dial()); });
}

TEST_F(Servers, OneThatInheritsItsListenerFromSystemdIsProtected) {
  server.shimmed = false;
  run(
      [] {
        constexpr auto kService = [] {
          const long port = port_of(3);
          ASSERT_EQ(send(9, &port, sizeof(port), 0), sizeof(port));
          echo_until_end(protect(accept_from(3)));
        };
        Address any(kLoopback, 0);
        const int listener = any.make_socket();
        ASSERT_EQ(bind(listener, any.raw(), any.size), 0);
        ASSERT_EQ(listen(listener, 1), 0);
        dup2(kSyncFd, 9);
        dup2(listener, 3);
        setenv("LISTEN_FDS", "1", 1);
        setenv("LD_PRELOAD", built("frontends/preload/libdts_preload.so").c_str(), 1);
        const Command command(kRoleId<std::decay_t<decltype(kService)>>);
        execv(command.words[0], command.words.data());
      },
      [] { expect_echo(dial()); });
}

TEST_F(Servers, OneThatAcceptsBehindTheShimsBackGetsThePlainStream) {
  expects_protection = false;
  run(
      [] {
        const auto own_accept = reinterpret_cast<decltype(&accept)>(find_in_libc("accept"));
        echo_until_end(own_accept(listen_at(), nullptr, nullptr));
      },
      [] {
        const int fd = dial();
        await_stat("has not accepted the connection through the shim");
        expect_echo(fd, 100'000);
      });
}

TEST_F(Servers, OneThatAcceptsLateGetsWhatWasWrittenMeanwhile) {
  run(
      [] {
        const int listener = listen_at();
        const std::size_t total = await_peer();
        const int fd = accept_from(listener);
        await_carried(fd);
        signal_peer();
        ASSERT_EQ(read_stream_to_end(fd), std::pair(total + kBulk, 0L));
      },
      [] {
        const int fd = connect_to(await_peer());
        // So the move to dts finds bytes that are read, sent and unsent.
        const std::size_t total = fill(fd);
        signal_peer(static_cast<long>(total));
        await_peer();
        send_stream(fd, total, total + kBulk);
      });
}

TEST_F(Servers, OneThatForksForEachClientIsProtectedInTheChild) {
  run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < kClients; ++i) {
          const pid_t child = fork();
          if (child == 0) return serve_on_first_path(listener);
          expect_success_of(child);
        }
      },
      [] { dial_several(); });
}

TEST_F(Servers, OneThatForksAfterAcceptGivesTheChildAWholeStream) {
  run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < kClients; ++i) {
          const int fd = protect(accept_from(listener));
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
  for (const char* path : {"spare", "fast"}) {
    switch_to(path);
    expect_echo(fd);
  }
}

TEST_F(Servers, AChildThatClosesEverythingLeavesTheSocketProtected) {
  run(
      [] {
        const int fd = serve();
        send_stream(fd, 0, 1000);
        for (const bool at_once : {false, true}) {
          const pid_t child = fork();
          if (child == 0) {
            for (int each = 0; each < 1024 && !at_once; ++each) close(each);
            closefrom(0);
            exit(0);
          }
          expect_success_of(child);
        }
        expect_stream(fd, 0, 1000);
        expect_echo_on_both_paths(fd);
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

// It lasts for several invites.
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
  expects_protection = false;
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        await_stat("has another key");
        ping_on_plain_tcp(fd);
      });
}

TEST_F(Peers, ASocketThatWasDuplicatedBeforeConnectStaysWholeAndPlain) {
  expects_protection = false;
  run([] { echo_until_end(serve()); },
      [] {
        Address address(kLoopback, await_peer());
        const int fd = address.make_socket();
        const int copy = dup(fd);
        ASSERT_EQ(outcome(connect(fd, address.raw(), address.size)), 0);
        await_stat("duplicated");
        send_stream(fd, 0, 1000);
        expect_stream(copy, 0, 1000);
      });
}

TEST_F(Peers, APausedReaderHoldsUpNoOtherStream) {
  static constexpr std::size_t kMuch = 40'000'000;
  run(
      [] {
        const int listener = listen_at();
        const int paused = protect(accept_from(listener));
        echo_until_end(protect(accept_from(listener)));
        ASSERT_EQ(read_stream_to_end(paused), std::pair(kMuch, 0L));
      },
      [] {
        const long port = await_peer();
        const int bulk = protect(connect_to(port));
        const int brisk = protect(connect_to(port));
        std::thread writer(send_stream, bulk, 0, kMuch);
        while (poll_for(bulk, POLLOUT, 100) != 0) pause_briefly();
        for (int i = 0; i < 100; ++i) expect_echo(brisk);
        close(brisk);
        writer.join();
      });
}

constexpr const char* kMapped = "::ffff:127.0.0.1";
constexpr std::array<std::array<const char*, 2>, 3> kHosts = {
    {{"::1", "::1"}, {kMapped, kLoopback}, {kLoopback, kMapped}}};

TEST_F(Peers, Ipv6AndMappedAddressesAreProtected) {
  Address loopback("::1", 0);
  const int probe = loopback.make_socket();
  const bool has_ipv6 = bind(probe, loopback.raw(), loopback.size) == 0;
  close(probe);
  if (!has_ipv6) GTEST_SKIP() << "this host has no IPv6 loopback";
  for (chosen = 0; chosen < std::ssize(kHosts); ++chosen) {
    SCOPED_TRACE(chosen);
    run([] { echo_until_end(protect(accept_from(listen_at(kHosts[variant()][0])))); },
        [] { expect_echo(protect(connect_to(await_peer(), kHosts[variant()][1]))); });
  }
}

TEST_F(Peers, OnesThatNeverSpinCarryTheStream) {
  write_config("dts.yaml", "key", "0s");
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        for (int i = 0; i < 200; ++i) expect_echo(fd, 64);
        expect_echo_on_both_paths(fd);
      });
}

}  // namespace
}  // namespace dts::scenario
