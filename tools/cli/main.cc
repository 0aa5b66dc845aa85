// Finds the subcommand, and turns its failures into messages and exit codes.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "dts/version.h"
#include "tools/cli/flags.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

std::string overview(const std::vector<Command>& commands) {
  std::string text =
      "Usage: dts COMMAND [OPTIONS]\n\n"
      "RDMA connections that fail over to TCP with nothing lost.\n\nCommands:\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:10}{}\n", command.name, command.summary);
  }
  text +=
      "\nOptions:\n"
      "  --config FILE  the config file (default: $DTS_CONFIG, or /etc/dts/dts.yaml)\n"
      "  --version      print the version\n"
      "  -h, --help     print this help, or after a command its own\n\nExamples:\n";
  for (const Command& command : commands) text += "  " + command.examples.front() + '\n';
  return text;
}

// `program` grows by the command's name once that is known.
int dispatch(std::vector<std::string> words, std::string& program) {
  const std::vector<Command> commands = {
      pipe_command(), serve_command(),    bench_command(),  drill_command(), doctor_command(),
      stat_command(), exporter_command(), switch_command(), drain_command(), undrain_command(),
      run_command(),  init_command(),     keygen_command()};
  std::size_t at = 0;
  while (at < words.size() && (words[at] == "--config" || words[at].starts_with("--config="))) {
    at += words[at] == "--config" ? 2 : 1;
  }
  if (at >= words.size()) {
    print_diagnostic(config::trim(overview(commands)));
    return kExitUsage;
  }
  if (words[at] == "help" && at + 1 < words.size()) words = {words[std::exchange(at, 0) + 1], "-h"};
  const std::string name = words[at];
  if (name == "--version") {
    print_result("dts " DTS_VERSION "\n");
    return 0;
  }
  if (name == "--help" || name == "-h" || name == "help") {
    print_result(overview(commands));
    return 0;
  }

  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end()) {
    std::vector<std::string_view> names;
    for (const Command& each : commands) names.push_back(each.name);
    throw UsageError(config::quote(name) + " is not a command; " + config::suggest(name, names));
  }
  program += ' ' + name;
  if (!command->becomes_program) prepare_process();
  words.erase(words.begin() + static_cast<std::ptrdiff_t>(at));
  const Arguments arguments = parse_flags(*command, words);
  if (!arguments.has("help")) return command->run(arguments);
  print_result(help_for(*command));
  return 0;
}

}  // namespace
}  // namespace dts::cli

int main(int count, char** words) {
  using namespace dts::cli;
  std::string program = "dts";
  try {
    return dispatch({words + std::min(count, 1), words + count}, program);
  } catch (const UsageError& wrong) {
    print_diagnostic(fmt::format("{0}: {1}\nTry `{0} --help`.", program, wrong.what()));
    return kExitUsage;
  } catch (const OutputError& lost) {
    print_diagnostic(program + ": " + lost.what());
    return kExitUnwritten;
  } catch (const std::exception& failure) {
    print_diagnostic(program + ": " + failure.what());
    return kExitFailure;
  }
}
