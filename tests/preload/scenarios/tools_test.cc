// What an operator sees: the shim's one line, the commands, and the libraries' symbols.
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
  expects_borrowing = false;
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
          if (i == 0) await_stat(kProblems[variant()].reason);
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

TEST_F(Tools, AHealthyBorrowedSocketPrintsNothing) {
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

TEST_F(Tools, StatListsBorrowedSocketsAndSaysWhyOthersArePlain) {
  run(
      [] {
        const int listener = listen_at();
        for (int i = 0; i < 2; ++i) borrow(accept_from(listener));
        await_peer();
      },
      [] {
        const long port = await_peer();
        const int borrowed = borrow(connect_to(port));
        const int plain = borrow(connect_to(port));
        ASSERT_EQ(dup2(plain, STDIN_FILENO), STDIN_FILENO);
        const std::string reason = "it was copied to a standard stream";
        const std::string peer = "127.0.0.1:" + std::to_string(port);
        const auto row = [&](int fd) {
          return R"("peer":")" + peer + R"(","descriptor":)" + std::to_string(fd);
        };
        await_stat(row(borrowed) + R"(,"path":"fast")");
        await_stat(row(plain) + R"(,"reason":")" + reason);
        const std::string table = dts("stat " + std::to_string(getpid())).output;
        ASSERT_TRUE(contains(table, peer) && contains(table, "fast") && contains(table, reason))
            << table;
      });
}

TEST_F(Tools, ADrillMovesABorrowedStreamAndLosesNothing) {
  write_config("dts.yaml", "key", "0s", "drills: allow\ndetect_floor: 100ms");
  write_file("drill.yaml", R"(
name: shimmed
steps:
  - inject: {fault: blackhole, path: fast, for: 3s}
    expect: {path: spare, within: 3s}
  - expect: {path: fast, within: 20s})");
  run([] { echo_until_end(serve()); },
      [] {
        const int fd = dial();
        const auto before = kernel_received(fd);
        std::atomic<bool> over = false;
        std::thread load([&] {
          for (; !over; pause_briefly()) expect_echo(fd);
        });
        await_stat(R"("path":"fast")");
        const Ran drill = dts("drill drill.yaml --pid " + std::to_string(getpid()));
        ASSERT_EQ(drill.status, 0) << drill.output;
        over = true;
        load.join();
        ASSERT_EQ(kernel_received(fd), before);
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
  for (const std::string& name : names) EXPECT_NE(find_in_libc(name.c_str()), nullptr) << name;
  EXPECT_EQ(needs_of("libdts_preload.so"), std::vector<std::string>{"libc.so.6"});
}

TEST(Libraries, TheEngineExportsOneNameAndSharesNoCppLibrary) {
  EXPECT_EQ(exports_of("libdts_preload_engine.so"),
            std::vector<std::string>{"dts_preload_open_engine"});
  const std::vector<std::string> needs = needs_of("libdts_preload_engine.so");
  EXPECT_EQ(std::ranges::count(needs, "libc.so.6"), 1);
  for (const std::string& need : needs) {
    for (const char* part : {"stdc++", "spdlog", "fmt", "yaml", "boost"}) {
      EXPECT_FALSE(contains(need, part)) << need;
    }
  }
}

}  // namespace
}  // namespace dts::scenario
