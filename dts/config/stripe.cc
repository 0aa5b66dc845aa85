#include "dts/config/stripe.h"

#include <algorithm>

#include "base/text.h"
#include "dts/config/paths.h"

namespace dts::config {
namespace {

constexpr std::string_view kAuto[] = {"auto"};

std::vector<PathConfig> numbered_roce_paths() {
  std::vector<PathConfig> paths;
  for (std::size_t number = 2; number < kPathsMax; ++number) {
    paths.push_back({.name = "roce" + std::to_string(number), .transport = TransportKind::kRoce});
  }
  return paths;
}

}  // namespace

std::vector<PathConfig> further_roce_paths(const Config& config) {
  if (!config.paths.empty()) return {};
  std::vector<PathConfig> paths = numbered_roce_paths();
  std::erase_if(paths, [&](const PathConfig& path) { return !is_in_stripe(config, path); });
  return paths;
}

bool is_in_stripe(const Config& config, const PathConfig& path) {
  if (config.stripe) return std::ranges::count(*config.stripe, path.name) != 0;
  return config.paths.empty() && path.transport == TransportKind::kRoce;
}

Result<> read_stripe(const Yaml& value, Config& config) {
  if (value.keyword(kAuto)) return {};
  const auto items = value.items();
  if (!items) return items.error();
  std::vector<std::string>& names = config.stripe.emplace();
  for (const Yaml& item : *items) {
    const auto name = item.text();
    if (!name) return name.error();
    names.emplace_back(trim(*name));
  }
  return {};
}

std::optional<Problem> check_stripe(const Config& config) {
  if (!config.stripe) return std::nullopt;
  const std::vector<std::string>& names = *config.stripe;
  std::vector<PathConfig> known = effective_paths(config);
  if (config.paths.empty()) std::ranges::copy(numbered_roce_paths(), std::back_inserter(known));
  for (auto name = names.begin(); name != names.end(); ++name) {
    const std::string place = "stripe[" + std::to_string(name - names.begin()) + ']';
    if (std::ranges::count(known, *name, &PathConfig::name) == 0) {
      std::string choices;
      for (const PathConfig& path : known) choices += (choices.empty() ? "" : ", ") + path.name;
      return Problem{place, "no path is named " + quote(*name) + "; the paths are " + choices};
    }
    if (std::find(names.begin(), name, *name) != name) {
      return Problem{place, "duplicate; " + quote(*name) + " is in the list already"};
    }
  }
  if (names.size() == 1) return Problem{"stripe", "one path is no stripe; name several, or none"};
  return std::nullopt;
}

std::string show_stripe(const Config& config) {
  if (!config.stripe) return std::string(kAuto[0]);
  std::string shown;
  for (const std::string& name : *config.stripe)
    shown += (shown.empty() ? "" : ", ") + yaml_string(name);
  return '[' + shown + ']';
}

}  // namespace dts::config
