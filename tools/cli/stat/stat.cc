// dts stat: shows what the stats files of the processes say.
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "dts/admin/stats/directory.h"
#include "dts/admin/stats/drains.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/stat/target.h"
#include "tools/cli/stat/view.h"
#include "tools/cli/text/escape.h"

namespace dts::cli {
namespace {

constexpr Duration kIntervalDefault = std::chrono::seconds(1);
constexpr Duration kSignalCheck = std::chrono::milliseconds(50);

// They hold for processes that have yet to start, so they are shown even if none runs.
std::string describe_drains() {
  const auto directory = stats::run_directory();
  std::string text;
  const std::set<std::string> paths = stats::read_drains(directory ? *directory : "").value();
  for (const std::string& path : paths) {
    text += fmt::format("{0} is drained, until `dts undrain {0}`.\n", plain(path));
  }
  return text;
}

std::string render(const Arguments& arguments) {
  std::vector<stats::Snapshot> snapshots;
  if (arguments.has("PID")) {
    snapshots.push_back(stat::read_process(stat::pid_operand(arguments)));
  } else {
    snapshots = stats::read_stats_files().value();
  }
  if (arguments.has("json")) return stat::as_json(snapshots);
  if (arguments.has("prometheus")) return stat::as_metrics(snapshots);
  return describe_drains() + stat::as_table(snapshots, wants_colour());
}

// Paints over the last frame. Lines do not wrap meanwhile, so what is counted is what is shown.
std::string as_frame(std::string_view table) {
  winsize size{};
  const auto lines = static_cast<std::size_t>(std::ranges::count(table, '\n'));
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 2;
  const std::size_t shown = known && lines >= size.ws_row ? size.ws_row - 2U : lines;
  std::string frame = "\033[?7l\033[H";
  for (std::size_t line = 0; line < shown; ++line) {
    const std::size_t length = table.find('\n') + 1;
    frame.append("\033[K").append(table.substr(0, length));
    table.remove_prefix(length);
  }
  if (shown < lines) frame += fmt::format("\033[K... and {} more lines\n", lines - shown);
  return frame + "\033[J\033[?7h";
}

void watch(const Arguments& arguments) {
  const Duration interval =
      arguments.has("interval") ? arguments.duration("interval") : kIntervalDefault;
  const std::atomic<bool>& stop = catch_stop_signals();
  while (!stop) {
    const std::string text = render(arguments);
    print_result(arguments.has("json") ? text : on_terminal() ? as_frame(text) : text + '\n');
    const TimePoint next = after(Clock::now(), interval);
    for (TimePoint now = Clock::now(); now < next && !stop; now = Clock::now()) {
      std::this_thread::sleep_for(std::min(next - now, kSignalCheck));
    }
  }
}

int run(const Arguments& arguments) {
  if (arguments.has("prometheus") && (arguments.has("json") || arguments.has("watch"))) {
    throw UsageError("--prometheus goes with neither --json nor --watch");
  }
  if (arguments.has("watch")) {
    watch(arguments);
  } else if (arguments.has("interval")) {
    throw UsageError("--interval needs --watch");
  } else {
    print_result(render(arguments));
  }
  return 0;
}

}  // namespace

Command stat_command() {
  return {.name = "stat",
          .synopsis = "[PID] [OPTIONS]",
          .summary = "Show the connections of this user's dts processes, or as root of everyone's",
          .details =
              "It reads counters in shared memory, so it also shows a process that is stuck.\n"
              "Give it the processes' DTS_RUN_DIR if they set one; root also looks in /run/dts.",
          .operands = {"PID"},
          .flags = {{"watch", "", "keep showing them, until interrupted"},
                    {"interval", "TIME", "between the views of --watch (default: 1s)"},
                    {"json", "", "print one JSON object, or with --watch one on each line"},
                    {"prometheus", "", "print metrics in Prometheus's text format"}},
          .examples = {"dts stat --watch", "dts stat 4121 --json",
                       "dts stat --prometheus >dts.new && mv dts.new dts.prom"},
          .run = run};
}

}  // namespace dts::cli
