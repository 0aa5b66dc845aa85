// What an operator sees: the shim's one line, the commands, and the shim's symbols.
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "tests/preload/scenarios/scenario.h"

namespace dts::scenario {
namespace {

using Tools = Scenario;

constexpr int kConnections = 3;

struct Problem {
  const char* name;
  const char* config;
  const char* reason;
};

constexpr Problem kProblems[] = {
    {"no_key", "preload: {subnets: [127.0.0.0/8]}", "key_file"},
    {"missing_key", "key_file: lost-key\npreload: {subnets: [127.0.0.0/8]}", "lost-key"},
    {"bad_config", "no_such_setting: 1", "no_such_setting"},
    {"no_rdma",
     "key_file: key\npreload: {subnets: [127.0.0.0/8]}\n"
     "paths: [{name: fast, transport: roce, interface: lo}, {name: spare, transport: tcp}]",
     "no RDMA"},
};

class Problems : public Scenario, public testing::WithParamInterface<int> {};

TEST_P(Problems, LeavePlainTcpAndOneLine) {
  const Problem& problem = kProblems[chosen = GetParam()];
  write_file(client.config = "broken.yaml", problem.config);
  expects_protection = false;
  const std::string output = run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < kConnections; ++i) echo_until_end(accept_from(listener));
      },
      [] {
        const long port = await_peer();
        setenv("DTS_CONFIG", "dts.yaml", 1);  // For `dts stat`.
        for (int i = 0; i < kConnections; ++i) {
          const int fd = connect_to(port);
          // A config that does not load names no subnets, so no socket is listed.
          if (i == 0 && !contains(kProblems[variant()].name, "bad"))
            await_stat(kProblems[variant()].reason);
          expect_echo(fd);
          ASSERT_EQ(kernel_received(fd), 10'000U);
          close(fd);
        }
      });
  EXPECT_EQ(std::ranges::count(output, '\n'), 1) << output;
  EXPECT_TRUE(contains(output, "staying on plain TCP") && contains(output, problem.reason))
      << output;
}

INSTANTIATE_TEST_SUITE_P(, Problems, testing::Range(0, int{std::size(kProblems)}),
                         [](const auto& each) { return kProblems[each.param].name; });

TEST_F(Tools, AHealthyProtectedSocketPrintsNothing) {
  EXPECT_EQ(run([] { echo_until_end(serve()); }, [] { expect_echo(dial()); }), "");
}

TEST_F(Tools, AMisspeltLogLevelIsReported) {
  setenv("DTS_LOG", "loud", 1);
  const std::string output = run([] { echo_until_end(serve()); }, [] { expect_echo(dial()); });
  unsetenv("DTS_LOG");
  EXPECT_TRUE(contains(output, "DTS_LOG is 'loud'")) << output;
}

TEST_F(Tools, RunReportsABadConfigBeforeTheProgramStarts) {
  write_file("broken.yaml", "no_such_setting: 1");
  const Ran ran = dts("run --config broken.yaml -- touch started");
  EXPECT_NE(ran.status, 0);
  EXPECT_TRUE(contains(ran.output, "no_such_setting")) << ran.output;
  EXPECT_NE(access("started", F_OK), 0);
}

TEST_F(Tools, RunStartsTheProgramWithoutAKey) {
  for (const Problem& problem : {kProblems[0], kProblems[1]}) {
    write_file("keyless.yaml", problem.config);
    const Ran ran = dts("run --config keyless.yaml -- sh -c 'exit 42'");
    EXPECT_EQ(ran.status, 42) << problem.name << ": " << ran.output;
  }
}

TEST_F(Tools, RunPassesOnArgumentsAndStatus) {
  const Ran ran = dts(R"(run -- sh -c 'printf "[%s]" "$@"; exit 42' sh 'a b' '' --help --)");
  EXPECT_EQ(ran.status, 42);
  EXPECT_EQ(ran.output, "[a b][][--help][--]");
  EXPECT_EQ(dts("run -- grep -q libdts_preload.so /proc/self/maps").status, 0);
  EXPECT_EQ(dts("run -- ./no-such-program").status, 127);
  EXPECT_EQ(dts("run -- ./dts.yaml").status, 126);
}

TEST_F(Tools, RunWarnsOfAProgramThatTheShimCannotReach) {
  EXPECT_EQ(dts("run -- true").output, "");
  write_file("script", "#! /sbin/ldconfig --version");
  ASSERT_EQ(chmod("script", 0700), 0);
  for (const std::string program : {"/sbin/ldconfig --version", "./script"}) {
    const Ran ran = dts("run -- " + program);
    EXPECT_TRUE(contains(ran.output, R"("ldconfig" is statically linked)")) << ran.output;
  }
}

TEST_F(Tools, StatAndTheMetricsListEachSocketAndSayWhyOneIsPlain) {
  expects_protection = false;
  run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < 3; ++i) accept_from(listener);
        await_peer();
      },
      [] {
        Address address(kLoopback, await_peer());
        const std::array fds = {address.make_socket(), address.make_socket(),
                                address.make_socket()};
        close(dup(fds[2]));
        for (const int fd : fds) ASSERT_EQ(connect(fd, address.raw(), address.size), 0);
        const std::string pid = std::to_string(getpid());
        const std::string reason = "the socket was duplicated";
        const std::string peer = name_of(fds[0], getpeername);
        const auto row = [&](int fd) {
          return R"("peer":")" + peer + R"(","descriptor":)" + std::to_string(fd);
        };
        await_stat(row(fds[0]) + R"(,"path":"fast")");
        await_stat(row(fds[1]) + R"(,"path":"fast")");
        await_stat(R"("connections":[{"pid":)" + pid + R"(,"helper":)" +
                   std::to_string(helper_pid()));
        await_stat(row(fds[2]) + R"(,"reason":")" + reason);
        const std::string table = dts("stat " + pid).output;
        ASSERT_TRUE(contains(table, "(pid " + pid + ", helper ") &&
                    contains(table, "2 connections") && contains(table, reason))
            << table;
        const std::string metrics = dts("stat --prometheus " + pid).output;
        ASSERT_TRUE(contains(metrics, "dts_sockets_plain_by_reason{") && contains(metrics, reason))
            << metrics;
        close(fds[2]);
        await_stat(R"("plain":[])");
      });
}

TEST_F(Tools, TheLogSaysWhatBecomesOfEachSocket) {
  setenv("DTS_LOG", "info", 1);
  const std::string carried = run([] { echo_until_end(serve()); }, [] { expect_echo(dial()); });
  client.shimmed = false;
  const std::string plain = run([] { echo_until_end(serve()); }, [] { expect_echo(dial()); });
  unsetenv("DTS_LOG");
  EXPECT_TRUE(contains(carried, ": carried over dts")) << carried;
  EXPECT_TRUE(contains(plain, ": not protected: the peer sent no invite")) << plain;
}

TEST_F(Tools, ADrillMovesAProtectedStreamAndLosesNothing) {
  write_config("dts.yaml", "key", "50us", "drills: allow\ndetect_floor: 100ms");
  write_file("drill.yaml", R"(
name: shimmed
steps:
  - inject: {fault: blackhole, path: fast, for: 3s}
    expect: {path: spare, within: 3s}
  - expect: {path: fast, within: 20s})");
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        std::atomic<bool> over = false;
        std::thread load([&] {
          for (; !over; pause_briefly()) expect_echo(fd);
        });
        await_stat(R"("path":"fast")");
        const Ran drill = dts("drill drill.yaml --pid " + std::to_string(getpid()));
        ASSERT_EQ(drill.status, 0) << drill.output;
        over = true;
        load.join();
      });
}

std::vector<std::string> lines_of(const std::string& tool, const std::string& library,
                                  const std::string& filter) {
  std::istringstream words(
      shell(tool + " '" + built("frontends/preload/" + library) + "' | " + filter).output);
  return {std::istream_iterator<std::string>(words), {}};
}

std::vector<std::string> exports_of(const std::string& library) {
  return lines_of("nm -D --defined-only --extern-only", library, "awk '{print $3}'");
}

std::vector<std::string> needs_of(const std::string& library) {
  return lines_of("objdump -p", library, "awk '/NEEDED/ && !/ld-linux/ {print $2}'");
}

TEST(Libraries, TheShimExportsOnlyLibcsNamesAndNeedsOnlyLibc) {
  const std::vector<std::string> names = exports_of("libdts_preload.so");
  EXPECT_EQ(std::ranges::count(names, "connect"), 1);
  for (const std::string& name : names) {
    EXPECT_TRUE(find_in_libc(name.c_str()) != nullptr || name == "__asan_default_options") << name;
  }
  EXPECT_EQ(needs_of("libdts_preload.so"), std::vector<std::string>{"libc.so.6"});
}

}  // namespace
}  // namespace dts::scenario
