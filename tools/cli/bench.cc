#include <fmt/format.h>

#include "tools/cli/bench_report.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

void print_progress(const load::Progress& progress) {
  print_diagnostic(fmt::format("progress: elapsed_ms={} ops={} path={}",
                               progress.elapsed / std::chrono::milliseconds(1), progress.ops,
                               progress.path));
}

int run(const Arguments& arguments) {
  load::ClientOptions options{
      .addresses = arguments.addresses("ADDR"),
      .workload =
          {
              .op = static_cast<load::Op>(arguments.keyword("op", load::kOpNames)),
              .verify = arguments.has("verify"),
              .depth = static_cast<std::uint32_t>(arguments.count("depth", 1, load::kDepthMax)),
              .size = arguments.size("size", kOperationBytesMax),
              .seed = arguments.count("seed", 0, INT64_MAX),
          },
      .connections = arguments.count("connections", 1, 1 << 20),
      .duration = arguments.duration("duration"),
      .busy_poll = arguments.has("poll"),
  };
  if (options.workload.op == load::Op::kAtomic) options.workload.size = sizeof(std::uint64_t);
  if (arguments.has("progress")) options.on_progress = print_progress;

  raise_descriptor_limit();
  const Context context = arguments.context();  // Its end can wait for a device, so report first.
  const load::Report report = load::run_load(context, options, catch_stop_signals()).value();
  const std::string text =
      arguments.has("json") ? report_as_json(options, report) : report_as_text(options, report);
  const int status = print_report("bench", text, report.passed() ? 0 : kExitFailure);
  if (report.errors != 0) print_diagnostic("dts bench: " + report.first_error);
  if (report.faults != load::Faults{}) {
    print_diagnostic("dts bench: verification failed: " + to_string(report.faults));
  }
  return status;
}

}  // namespace

Command bench_command() {
  return {
      .name = "bench",
      .synopsis = "ADDR [OPTIONS]",
      .summary = "Load a `dts serve`, and measure throughput, latency and stalls",
      .details =
          "ADDR may list several addresses, with commas between; the first that answers is used.\n"
          "SIGINT or SIGTERM ends the load early, with the full report. Exits 1 on any error or\n"
          "failed check, and otherwise 5 if the report cannot be written.",
      .operands = {"ADDR"},
      .flags =
          {
              {"op", "OP", "send, write, read, atomic or mixed", "send"},
              {"size", "BYTES", "of each operation; for mixed, the largest", "64KiB"},
              {"depth", "N", "in flight per connection; send at depth 1 is a round trip", "16"},
              {"duration", "TIME", "how long the load runs", "5s"},
              {"connections", "N", "all on one thread", "1"},
              {"seed", "N", "picks the mix and the patterns", "1"},
              {"poll", "", "never sleep"},
              {"verify", "", "check order, duplicates, late writes and every byte, at both ends"},
              {"json", "", "print the report as one JSON object"},
              {"progress", "", "print a line to standard error every 250 ms while the load runs"},
          },
      .examples = {"dts bench 192.0.2.1:7471 --op write --size 1M --depth 8 --duration 5s",
                   "dts bench 192.0.2.1:7471 --op send --size 64 --depth 1 --poll",
                   "dts bench 192.0.2.1:7471 --op mixed --verify --json --progress"},
      .run = run,
  };
}

}  // namespace dts::cli
