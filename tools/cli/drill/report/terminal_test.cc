#include <gtest/gtest.h>
#include <pty.h>
#include <termios.h>

#include <cstdlib>

#include "tools/cli/drill/report/format.h"
#include "tools/cli/drill/report/progress.h"
#include "tools/cli/drill/report/progress_formatter.h"
#include "tools/cli/drill/report/samples.h"
#include "tools/cli/drill/report/text.h"
#include "tools/cli/text/escape.h"

namespace dts::drill {
namespace {

using namespace std::chrono_literals;

bool has(const std::string& text, std::string_view part) { return text.find(part) != text.npos; }

// A pipe or a pseudo-terminal.
class Outlet {
 public:
  explicit Outlet(bool terminal) {
    const winsize size{.ws_row = 24, .ws_col = 80};
    EXPECT_EQ(terminal ? openpty(&fds_[0], &fds_[1], nullptr, nullptr, &size) : pipe(fds_), 0);
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
  }
  ~Outlet() {
    for (const int fd : fds_) close(fd);
  }
  int fd() const { return fds_[1]; }

  std::string read_some() {
    char bytes[65536];
    const ssize_t count = read(fds_[0], bytes, sizeof bytes);
    return {bytes, static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
  }
  std::string close_and_read() {
    close(std::exchange(fds_[1], -1));
    std::string text;
    for (std::string more; !(more = read_some()).empty();) text += more;
    return text;
  }

 private:
  int fds_[2] = {-1, -1};
};

Outcome in_the_fault() {
  Outcome outcome = samples::one_host(10s, 1);
  HostOutcome& host = outcome.hosts[0];
  host.elapsed = 3s;
  host.points.resize(30);
  host.switches.resize(1);
  host.faults[0].until.reset();
  host.steps[0].until.reset();
  host.steps[1] = {.action = "wait for fast"};
  return outcome;
}

std::string progress_on(Outlet& outlet) {
  Progress progress(outlet.fd());
  progress.update(in_the_fault());
  progress.update(in_the_fault());
  progress.update(samples::one_host(10s, 1));
  progress.finish();
  return outlet.close_and_read();
}

TEST(Format, NumbersAreShortAndRoundUpIntoTheNextUnit) {
  EXPECT_EQ(cli::duration_text(16'249us), "16.2 ms");
  EXPECT_EQ(cli::duration_text(999'700us), "1 s");
  EXPECT_EQ(cli::duration_text(125s), "2 min 5 s");
  EXPECT_EQ(cli::duration_text(3599'900ms), "1 h");
  EXPECT_EQ(cli::rate_text(999.7e6), "1 GB/s");
  EXPECT_EQ(report::moment_text(725'250ms), "12:05.250");
  EXPECT_EQ(cli::clipped("日本語日本語", 8), "日本...");
}

TEST(Text, EndsInTheVerdict) {
  EXPECT_EQ(to_text(samples::one_host(10s, 1), false),
            "node-1: own mixed load to 192.0.2.1:7471, 1 connection, 10 s\n"
            "  step 1: blackhole on fast for 4s\n"
            "    met      on spare within 100 ms: after 16 ms\n"
            "  step 2: wait for fast\n"
            "    met      on fast within 30 s: after 2 s\n"
            "  whole run\n"
            "    met      no stall over 150 ms: 16.2 ms\n"
            "  2 switches, longest stall 16.2 ms, 0 lost, 0 duplicated, 0 corrupt\n"
            "\n"
            "PASS roce-blackhole\n");
  const std::string fleet = to_text(samples::fleet(5), true);
  EXPECT_TRUE(has(fleet, "\x1b[1;31mFAIL\x1b[0m roce-blackhole (seed 18446744073709551615)"));
  EXPECT_TRUE(has(fleet, "ssh: no route to host"));
}

TEST(Text, CountsLossesOnlyIfTheyWereChecked) {
  Outcome outcome = samples::one_host(10s, 1);
  outcome.hosts[0].integrity.reset();
  EXPECT_FALSE(has(to_text(outcome, false), "lost"));
}

TEST(Terminal, HostileNamesSteerNothing) {
  Outcome outcome = samples::named(std::string(samples::kHostile));
  for (const std::size_t hosts : {2, 1}) {
    outcome.hosts.resize(hosts);
    std::string text = to_text(outcome, false);
    for (const std::string& line : report::ProgressFormatter(false).new_lines(outcome)) {
      text += line;
    }
    for (const std::string& line : report::status_lines(outcome, {.columns = 500})) text += line;
    std::erase(text, '\n');
    EXPECT_EQ(cli::plain(text), text);
    EXPECT_EQ(text.find_first_of("\x1b\r\x01\xff"), text.npos);
  }
}

TEST(Progress, APipeGetsEachLastingLineOnce) {
  Outlet outlet(false);
  EXPECT_EQ(progress_on(outlet),
            "  2.000 s  step     1/2: blackhole on fast for 4s\n"
            "  2.000 s  fault    blackhole on fast\n"
            "  2.016 s  switch   fast -> spare: silent for 15 ms\n"
            "  3.000 s  met      on spare within 100 ms: after 16 ms\n"
            "  6.000 s  undone   blackhole on fast\n"
            "  6.000 s  step     2/2: wait for fast\n"
            "  8.000 s  switch   spare -> fast: healthy again\n"
            "  8.000 s  met      on fast within 30 s: after 2 s\n");
}

TEST(Progress, ATerminalGetsAStatusThatIsErasedAtTheEnd) {
  Outlet outlet(true);
  const std::string text = progress_on(outlet);
  EXPECT_TRUE(has(text, "3.0 s  step 1/2: blackhole on fast for 4s\r\n"));
  EXPECT_TRUE(has(text, "on spare  \x1b[33mFAULT blackhole on fast\x1b[0m"));
  EXPECT_TRUE(text.ends_with("\x1b[2A\r\x1b[J"));
}

TEST(Progress, RespectsNoColorAndADumbTerminal) {
  Outlet colourless(true), dumb(true);
  setenv("NO_COLOR", "1", 1);
  const std::string text = progress_on(colourless);
  EXPECT_TRUE(has(text, "FAULT"));
  EXPECT_FALSE(has(text, "\x1b[0m"));
  setenv("TERM", "dumb", 1);
  EXPECT_FALSE(has(progress_on(dumb), "\x1b"));
}

TEST(Progress, TheStatusFitsAnyWindow) {
  for (const Outcome& outcome :
       {in_the_fault(), samples::fleet(20), samples::named(std::string(samples::kHostile))}) {
    for (std::size_t columns = 0; columns < 130; ++columns) {
      const auto lines =
          report::status_lines(outcome, {.columns = columns, .rows = columns / 8, .unicode = true});
      EXPECT_LE(lines.size(), columns / 8);
      for (const std::string& line : lines) EXPECT_LE(cli::columns_of(line), columns) << line;
    }
  }
}

TEST(Progress, ConnectionsThatMoveTogetherShareALine) {
  HostOutcome host{.connections = 50};
  host.switches.assign(50, {1s, "a", "fast", "spare", "silent"});
  EXPECT_EQ(report::ProgressFormatter(false).new_lines({.hosts = {host}}),
            std::vector<std::string>{"  1.000 s  switch   fast -> spare (50 times): silent"});
}

TEST(Progress, AStuckReaderHoldsNothingUp) {
  const Outcome flood = samples::one_host(1h, 5000);
  for (const bool terminal : {false, true}) {
    Outlet outlet(terminal);
    Progress progress(outlet.fd());
    progress.update(flood);  // More than the outlet and the backlog hold, and nobody reads.
    std::string text;
    while (!has(text.substr(text.size() - std::min<std::size_t>(text.size(), 70'000)), "dropped")) {
      progress.update(flood);
      text += outlet.read_some();
    }
    EXPECT_TRUE(has(text, "switch   fast -> spare"));
  }
}

TEST(Progress, FinishGivesUpOnAStoppedTerminal) {
  Outlet outlet(true);
  ASSERT_EQ(tcflow(outlet.fd(), TCOOFF), 0);
  EXPECT_EQ(progress_on(outlet), "");
}

}  // namespace
}  // namespace dts::drill
