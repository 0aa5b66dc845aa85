#include <csignal>
#include <cstdlib>

#include "tools/cli/command.h"
#include "tools/cli/drill/command/agent_mode.h"
#include "tools/cli/drill/command/exit_code.h"
#include "tools/cli/drill/command/files.h"
#include "tools/cli/drill/command/options.h"
#include "tools/cli/drill/report/json.h"
#include "tools/cli/drill/report/progress.h"
#include "tools/cli/drill/report/text.h"
#include "tools/cli/process.h"
#include "tools/cli/text/escape.h"

namespace dts::drill {
namespace {

using cli::Arguments;

// Also catches SIGHUP, so that a drill whose terminal closes still writes its reports. Under nohup,
// SIGHUP stays ignored.
const std::atomic<bool>& catch_signals() {
  const std::atomic<bool>& stop = cli::catch_stop_signals();
  struct sigaction action {};
  sigaction(SIGHUP, nullptr, &action);
  if (action.sa_handler != SIG_IGN) {
    sigaction(SIGTERM, nullptr, &action);
    sigaction(SIGHUP, &action, nullptr);
  }
  return stop;
}

// Safe for a terminal, with `lead` before each line, and a line break between them.
std::string as_lines(std::string_view text, const std::string& lead) {
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines += (lines.empty() ? "" : "\n") + lead + cli::plain(line);
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return lines;
}

void print_error(std::string_view cause) { cli::print_diagnostic(as_lines(cause, "dts drill: ")); }

HostOutcome interrupted() {
  return {.host = host_name(),
          .verdict = Verdict::kAborted,
          .reason = "interrupted before the first step"};
}

// One invocation of `dts drill`, on the main thread. It runs the scenario on this host or leads
// other hosts, shows the progress, and writes the reports.
class Drill {
 public:
  explicit Drill(const Arguments& arguments)
      : arguments_(arguments),
        text_(read_scenario(arguments.text("SCENARIO"))),
        scenario_(scenario_from(arguments, text_)),
        outcome_{.name = scenario_.name,
                 .description = scenario_.description,
                 .started_unix_ms = std::chrono::system_clock::now().time_since_epoch() /
                                    std::chrono::milliseconds(1),
                 .seed = scenario_.seed,
                 .time_scale = time_scale_from(arguments)} {}

  int run() {
    Fleet fleet = fleet_from(arguments_, scenario_, text_);
    check_report_files(arguments_);
    if (fleet.hosts.empty()) {
      run_here(catch_signals());
    } else {
      run_on(fleet, catch_signals());
    }
    if (is_dry() && outcome_.verdict != Verdict::kPass) {
      print_error(outcome_.reason);
      return exit_code_of(outcome_.verdict);
    }
    if (is_dry()) {
      cli::print_result(arguments_.has("json")
                            ? R"({"dry_run":true,"plan":)" + cli::json_string(plan_) + "}\n"
                            : plan_);
      return 0;
    }
    if (progress_) progress_->update(outcome_);
    progress_.reset();
    return publish();
  }

 private:
  bool is_dry() const { return arguments_.has("dry-run"); }

  void announce(const std::string& plan) {
    if (is_dry()) {
      plan_ += plan + '\n';
    } else {
      cli::print_diagnostic(plan);
    }
  }

  void show(const Outcome& outcome) {
    if (!progress_) progress_.emplace();
    progress_->update(outcome);
  }

  void run_here(const std::atomic<bool>& stop) {
    RunOptions options = options_from(arguments_);
    options.on_plan = [&](const std::string& plan) { announce(as_lines(plan, "")); };
    if (is_dry()) {
      const Result<std::string> plan = dry_run(scenario_, options, stop);
      return !plan && stop ? conclude(interrupted()) : options.on_plan(plan.value());
    }
    options.on_progress = [&](const HostOutcome& host) {
      outcome_.hosts = {host};
      show(outcome_);
    };
    const Result<HostOutcome> host = drill::run(scenario_, options, stop);
    conclude(!host && stop ? interrupted() : host.value());
  }

  void conclude(const HostOutcome& host) {
    outcome_.hosts = {host};
    outcome_.verdict = host.verdict;
    outcome_.reason = host.reason;
  }

  void run_on(Fleet& fleet, const std::atomic<bool>& stop) {
    fleet.on_plan = [&](const std::string& host, const std::string& plan) {
      announce(as_lines(plan, host + ": "));
    };
    fleet.on_progress = [&](const Outcome& outcome) { show(outcome); };
    outcome_ = lead(fleet, outcome_, stop).value();
  }

  // The files come first, because standard output may block.
  int publish() {
    const std::vector<Error> errors = write_report_files(arguments_, outcome_);
    int status = exit_code_of(outcome_.verdict);
    if (!errors.empty()) status = cli::status_if_unwritten(status);
    const std::string report =
        arguments_.has("json") ? to_json(outcome_) + '\n' : to_text(outcome_, cli::wants_colour());
    status = cli::print_report("drill", report, status);
    for (const Error& error : errors) print_error(error.message);
    return status;
  }

  const Arguments& arguments_;
  std::string text_;
  Scenario scenario_;
  Outcome outcome_;
  std::string plan_;
  std::optional<Progress> progress_;
};

int run_command(const Arguments& arguments) {
  cli::raise_descriptor_limit();
  setenv("DTS_LOG", "off", /*replace=*/0);  // The own load's log would only repeat the progress.
  if (arguments.has("agent")) {
    if (arguments.has("SCENARIO")) throw cli::UsageError("--agent takes no scenario");
    return run_as_agent(catch_signals());
  }
  try {
    return Drill(arguments).run();
  } catch (const Exception& refusal) {
    // Exit 1 is kept for a drill that ran and failed.
    print_error(refusal.what());
    return kExitRefused;
  }
}

}  // namespace
}  // namespace dts::drill

namespace dts::cli {

Command drill_command() {
  return {
      .name = "drill",
      .synopsis = "SCENARIO.yaml [ADDR] [OPTIONS]",
      .summary = "Break paths on purpose, and check that connections fail over",
      .details =
          "It drills its own verified load, against the `dts serve` at ADDR if one is given, or\n"
          "live processes whose config says `drills: allow`. Every fault is undone, even after\n"
          "SIGKILL. Exits 0 on a pass, 1 on a fail, 2 if it was refused, 3 if it was aborted and\n"
          "4 if it was inconclusive. Exits 5 if a report cannot be written, unless the drill ran\n"
          "and did not pass. A report file is replaced whole or left as it was.",
      .operands = {"SCENARIO", "ADDR"},
      .flags =
          {
              {"pid", "PID", "drill this live process, not the scenario's load or target"},
              {"dry-run", "", "apply the rails, say what would be broken, and break nothing"},
              {"json", "", "print the report as one JSON object"},
              {"junit", "FILE", "also write the report as JUnit XML"},
              {"html", "FILE", "also write the report as one HTML page, with plots"},
              {"time-scale", "X", "multiply the scenario's bounds, for slow hosts", "1"},
              {"seed", "N", "replace the seed of the scenario's random steps"},
              {"allow-interface-faults", "", "let the scenario use link_down and netem"},
              {"allow-commands", "", "let the scenario run its break and repair commands"},
              {"hosts", "A,B", "drill on these hosts, over ssh; ADDR and --config are read there"},
              {"ssh", "COMMAND", "ssh with your own options", "ssh"},
              {"remote-dts", "PATH", "dts on those hosts", "dts"},
              {"agent", "", "what --hosts starts on each host; not for use by hand"},
          },
      .examples =
          {"dts drill scenario.yaml 192.0.2.1:7471 --html report.html",
           "dts drill scenario.yaml --pid 4242 --dry-run",
           "dts drill scenario.yaml --hosts node1,node2 --ssh 'ssh -l ops' --junit out.xml"},
      .run = drill::run_command,
  };
}

}  // namespace dts::cli
