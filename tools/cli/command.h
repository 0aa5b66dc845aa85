// What a subcommand declares, and how it reads its command line.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "dts/address.h"
#include "dts/context.h"

namespace dts::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitUnwritten = 5;  // `dts drill` has 3 and 4.

// Failing to write the result turns a success into kExitUnwritten, but never replaces a failure.
inline int status_if_unwritten(int status) { return status == 0 ? kExitUnwritten : status; }

// Prints a result, and returns instead of throwing if it cannot. It takes the exit status so far,
// and returns the new one.
int print_report(std::string_view command, std::string_view text, int status);

// A command fails by throwing this, or the dts::Exception of Result::value().
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Flag {
  std::string name;
  std::string value;  // Its placeholder in the help. A switch has none.
  std::string help;
  std::string fallback;
};

// A command's parsed flags and operands, which never change once parsed. Each accessor takes the
// name of a flag or an operand, and throws UsageError if the value is missing or wrong.
class Arguments {
 public:
  explicit Arguments(std::map<std::string, std::string> values,
                     std::vector<std::string> program = {})
      : values_(std::move(values)), program_(std::move(program)) {}

  bool has(const std::string& name) const { return values_.contains(name); }
  const std::string& text(const std::string& name) const;
  std::uint64_t count(const std::string& name, std::uint64_t least, std::uint64_t most) const;
  std::uint64_t size(const std::string& name, std::uint64_t most) const;
  Duration duration(const std::string& name) const;  // Above zero.
  std::size_t keyword(const std::string& name, std::span<const std::string_view> words) const;
  Address address(const std::string& name) const;
  std::vector<Address> addresses(const std::string& name) const;        // To connect to.
  const std::vector<std::string>& program() const { return program_; }  // And its arguments.

  // From --config, or else config::default_file().
  std::string config_file() const;
  // The config in that file, or else the defaults.
  Result<Config> config() const;
  Context context() const;

 private:
  std::map<std::string, std::string> values_;
  std::vector<std::string> program_;
};

// What main() needs to parse a subcommand's flags, print its help and run it.
struct Command {
  std::string name;
  std::string synopsis;
  std::string summary;  // One line.
  std::string details;
  std::vector<std::string> operands;  // In capitals, in their order.
  std::vector<Flag> flags;
  std::vector<std::string> examples;
  int (*run)(const Arguments&);
  // For a command that execs another program. Its options end at "--" or at the first other word,
  // and main() leaves the process's signals and descriptors as they were.
  bool becomes_program = false;
};

Command bench_command();
Command doctor_command();
Command drain_command();
Command drill_command();
Command exporter_command();
Command init_command();
Command keygen_command();
Command pipe_command();
Command run_command();
Command serve_command();
Command stat_command();
Command switch_command();
Command undrain_command();

}  // namespace dts::cli
