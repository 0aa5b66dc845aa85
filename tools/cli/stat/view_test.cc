// The three views, of states that a live process reaches only with trouble.
#include "tools/cli/stat/view.h"

#include <gtest/gtest.h>

#include "tools/cli/text/escape.h"

namespace dts::cli::stat {
namespace {

using namespace std::chrono_literals;

std::vector<stats::Snapshot> failed_over(const std::string& first = "fast") {
  const TimePoint now(1h);
  stats::Connection connection{.fault = "blackhole on " + first};
  ConnectionInfo& info = connection.info;
  info.state = ConnectionState::kRunning;
  info.peer = Address::parse("192.0.2.1:7471").value();
  info.path = "spare";
  info.paths = {{first, TransportKind::kRoce, PathState::kDown, {Errc::kPathFailed, "silence"}},
                {"spare", TransportKind::kTcp, PathState::kActive, {}, 85us}};
  info.switch_count = 1;
  info.switches = {{now - 90s, first, "spare", "dead path: silence"}};
  info.bytes_per_s = 3 << 20;
  info.since_last_poll = 20ms;
  return {{.process = {41, "store"},
           .at = now,
           .totals = {.opened = 1, .switches = {1}},
           .connections = {connection}}};
}

testing::AssertionResult has(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no " << part << " in\n" << text;
}

TEST(View, TheTableTellsOfAFailover) {
  EXPECT_EQ(
      as_table(failed_over(), false),
      R"(store (pid 41): 1 connection, 1 unprotected, 1 on a fallback; in all 1 opened, 0 failed, 1 switch
  PEER            PATH         STATE    PROTECTED  STANDBY    ENCRYPTED  RTT     RATE       SWITCHES  POLLED
  192.0.2.1:7471  spare (tcp)  healthy  NO         fast down  none       85.0us  3.0 MiB/s  1         20ms ago
      drill: blackhole on fast
      fast is down: silence
      1m30s ago, fast -> spare: dead path: silence
)");
  EXPECT_TRUE(has(as_table(failed_over(), true), "\033[31mNO\033[0m"));
}

TEST(View, AProcessInTroubleComesFirst) {
  std::vector<stats::Snapshot> snapshots = failed_over();
  snapshots.insert(snapshots.begin(), {.process = {7, "calm"}});
  EXPECT_TRUE(as_table(snapshots, false).starts_with("store"));
}

TEST(View, APinnedConnectionIsNotOnAFallback) {
  auto snapshots = failed_over();
  EXPECT_TRUE(has(as_metrics(snapshots), "_on_fallback{pid=\"41\",process=\"store\"} 1\n"));
  snapshots[0].connections[0].pin = "spare";
  snapshots[0].connections[0].pin_until = snapshots[0].at + 2min;
  EXPECT_TRUE(has(as_metrics(snapshots), "_on_fallback{pid=\"41\",process=\"store\"} 0\n"));
  EXPECT_TRUE(has(as_table(snapshots, false), "pinned to spare for another 2m00s"));
  EXPECT_TRUE(has(as_json(snapshots), R"("pin":"spare","hold_ms":120000,"fault":"blackhole on)"));
}

TEST(View, AnUnreadableProcessHasNoCountersToMistakeForAReset) {
  const std::vector<stats::Snapshot> snapshots = {
      {.process = {41, "store"}, .problem = {Errc::kUnsupported, "of version 9"}}};
  EXPECT_EQ(as_table(snapshots, false), "store (pid 41): of version 9\n");
  EXPECT_TRUE(has(as_json(snapshots), R"("problem":"of version 9")"));
  EXPECT_TRUE(has(as_metrics(snapshots), "dts_process_readable{pid=\"41\",process=\"store\"} 0\n"));
  EXPECT_FALSE(has(as_metrics(snapshots), "_total"));
}

TEST(View, AHostilePathNameStaysText) {
  const auto snapshots = failed_over("a\"}\\\n\033[2J\xff");
  const std::string escaped = "\"a\\\"}\\\\ \ufffd[2J\ufffd\"";
  EXPECT_TRUE(has(as_metrics(snapshots), "path=" + escaped));
  EXPECT_TRUE(has(as_json(snapshots), "\"name\":" + escaped));
  for (const std::string& text :
       {as_table(snapshots, false), as_json(snapshots), as_metrics(snapshots)}) {
    EXPECT_EQ(text.find_first_of("\033\xff"), std::string::npos) << text;
  }
}

TEST(View, OnlyValidAndHarmlessUtf8IsPrinted) {
  EXPECT_EQ(plain("gr\u00fc\u00df \U0001f600"), "gr\u00fc\u00df \U0001f600");
  EXPECT_EQ(plain("\xc3("), "\ufffd(");
  EXPECT_EQ(plain("a\xe2\x82"), "a\ufffd\ufffd");          // Cut short.
  EXPECT_EQ(plain("\xc0\xaf"), "\ufffd\ufffd");            // Overlong.
  EXPECT_EQ(plain("\xed\xa0\x80"), "\ufffd\ufffd\ufffd");  // A surrogate.
  EXPECT_EQ(plain("\xc2\x9b\xe2\x80\xa8"), "\ufffd ");     // CSI, and a line separator.
}

}  // namespace
}  // namespace dts::cli::stat
