#include "tools/cli/flags.h"

#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <sstream>

#include "base/text.h"

namespace dts::cli {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpColumns = 100;

po::options_description describe(const Command& command) {
  po::options_description options("Options", kHelpColumns);
  auto add = options.add_options();
  for (const Flag& flag : command.flags) {
    const std::string help =
        flag.fallback.empty() ? flag.help : flag.help + " (default: " + flag.fallback + ")";
    if (flag.value.empty()) {
      add(flag.name.c_str(), help.c_str());
    } else {
      add(flag.name.c_str(), po::value<std::string>()->value_name(flag.value), help.c_str());
    }
  }
  add("config", po::value<std::string>()->value_name("FILE"),
      "the config file (default: $DTS_CONFIG, or /etc/dts/dts.yaml)");
  add("help,h", "print this help");
  return options;
}

std::vector<po::option> split(const po::options_description& options,
                              const std::vector<std::string>& words) {
  // An abbreviation that works today would break with the next flag.
  constexpr int kStyle =
      po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
  try {
    return po::command_line_parser(words).options(options).style(kStyle).run().options;
  } catch (const po::unknown_option& unknown) {
    std::vector<std::string> names;
    for (const auto& option : options.options()) names.push_back("--" + option->long_name());
    const std::string word = unknown.get_option_name();
    throw UsageError("unknown option " + config::quote(word) + "; " +
                     config::suggest(word.substr(0, word.find('=')),
                                     std::vector<std::string_view>(names.begin(), names.end())));
  } catch (const po::error& wrong) {
    throw UsageError(wrong.what());
  }
}

// Takes the program and its arguments off the end.
std::vector<std::string> cut_program(std::vector<std::string>& words) {
  auto at = words.begin();
  while (at != words.end() && at->starts_with('-') && *at != "--") {
    at += *at == "--config" && at + 1 != words.end() ? 2 : 1;
  }
  std::vector<std::string> program(at != words.end() && *at == "--" ? at + 1 : at, words.end());
  words.erase(at, words.end());
  return program;
}

}  // namespace

Arguments parse_flags(const Command& command, std::vector<std::string> words) {
  std::vector<std::string> program;
  if (command.becomes_program) program = cut_program(words);
  std::map<std::string, std::string> values;
  auto operand = command.operands.begin();
  for (const po::option& option : split(describe(command), words)) {
    const bool is_operand = option.string_key.empty();
    std::string name = option.string_key;
    if (is_operand && operand != command.operands.end()) name = *operand++;
    const std::string value = option.value.empty() ? "" : option.value.front();
    if (name.empty() || !values.emplace(name, value).second) {
      throw UsageError(is_operand ? "unexpected argument " + config::quote(value)
                                  : "--" + name + " is given twice");
    }
  }
  for (const Flag& flag : command.flags) {
    if (!flag.fallback.empty()) values.emplace(flag.name, flag.fallback);
  }
  return Arguments(std::move(values), std::move(program));
}

std::string help_for(const Command& command) {
  std::ostringstream help;
  help << "Usage: dts " << command.name << ' ' << command.synopsis << "\n\n"
       << command.summary << ".\n"
       << command.details << "\n\n"
       << describe(command) << "\nExamples:\n";
  for (const std::string& example : command.examples) help << "  " << example << '\n';
  return help.str();
}

}  // namespace dts::cli
