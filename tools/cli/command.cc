#include "tools/cli/command.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "dts/config/default_file.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

std::string label(const std::string& name) { return name[0] >= 'a' ? "--" + name : name; }

[[noreturn]] void refuse(const std::string& name, const std::string& cause) {
  throw UsageError(label(name) + ": " + cause);
}

template <typename T>
T checked(const std::string& name, const Result<T>& value) {
  if (value.code() == Errc::kInvalidArgument) refuse(name, value.error().message);
  return value.value();
}

}  // namespace

int print_report(std::string_view command, std::string_view text, int status) try {
  print_result(text);
  return status;
} catch (const OutputError& lost) {
  print_diagnostic("dts " + std::string(command) + ": " + lost.what());
  return status_if_unwritten(status);
}

const std::string& Arguments::text(const std::string& name) const {
  if (!has(name)) throw UsageError(label(name) + " is missing");
  return values_.at(name);
}

std::uint64_t Arguments::count(const std::string& name, std::uint64_t least,
                               std::uint64_t most) const {
  const std::uint64_t value = checked(name, config::parse_count(text(name)));
  if (value < least || value > most) {
    refuse(name, std::to_string(value) + " is outside its limits, " + std::to_string(least) +
                     " to " + std::to_string(most));
  }
  return value;
}

std::uint64_t Arguments::size(const std::string& name, std::uint64_t most) const {
  const std::uint64_t value = checked(name, config::parse_size(text(name)));
  if (value > most) refuse(name, text(name) + " is over its limit, " + config::format_size(most));
  return value;
}

Duration Arguments::duration(const std::string& name) const {
  const Duration value = checked(name, config::parse_duration(text(name)));
  if (value == Duration::zero()) refuse(name, "must be above zero");
  return value;
}

std::size_t Arguments::keyword(const std::string& name,
                               std::span<const std::string_view> words) const {
  const auto found = std::ranges::find(words, config::lower_case(text(name)));
  if (found == words.end()) {
    refuse(name, config::quote(text(name)) + " is unknown; " + config::suggest(text(name), words));
  }
  return static_cast<std::size_t>(found - words.begin());
}

Address Arguments::address(const std::string& name) const {
  return checked(name, Address::resolve(text(name)));
}

std::vector<Address> Arguments::addresses(const std::string& name) const {
  return checked(name, Address::resolve_all(text(name)));
}

std::string Arguments::config_file() const {
  return has("config") ? text("config") : config::default_file();
}

Result<Config> Arguments::config() const {
  return has("config") ? Config::load(text("config")) : Config::from_environment();
}

Context Arguments::context() const { return Context::create(config().value()).value(); }

}  // namespace dts::cli
