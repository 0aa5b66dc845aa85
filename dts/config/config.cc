#include "dts/config.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/out_of_memory.h"
#include "dts/config/default_file.h"
#include "dts/config/settings.h"
#include "dts/config/yaml.h"

namespace dts {
namespace {

using config::Setting;
using config::Yaml;

std::optional<config::Problem> first_problem(const Config& candidate) {
  for (const Setting& setting : config::settings()) {
    if (auto problem = setting.check(candidate)) return problem;
  }
  return std::nullopt;
}

Result<Config> from_yaml(const Result<Yaml>& root) {
  if (!root) return root.error();
  std::vector<std::string_view> names;
  for (const Setting& setting : config::settings()) names.push_back(setting.name);
  const auto fields = root->fields(names);
  if (!fields) return fields.error();

  Config result;
  for (const Yaml& field : *fields) {
    const Setting& setting = *std::ranges::find(config::settings(), field.key(), &Setting::name);
    if (auto read = setting.read(field, result); !read) return read.error();
  }
  if (const auto problem = first_problem(result)) {
    return root->error_at(problem->place, problem->cause);
  }
  return result;
}

}  // namespace

// A host's file that cannot be reached counts as present. Otherwise its key would be dropped
// unseen.
std::string config::default_file() {
  const char* named = std::getenv("DTS_CONFIG");
  if (named != nullptr && *named != '\0') return named;
  struct stat status {};
  return lstat(kHostFile, &status) == 0 || errno == EACCES ? kHostFile : "";
}

Result<Config> Config::parse(std::string_view yaml, std::string_view origin) {
  return catch_out_of_memory([&] { return from_yaml(Yaml::parse(yaml, origin)); });
}

Result<Config> Config::load(const std::string& file) {
  return catch_out_of_memory([&] { return from_yaml(Yaml::load(file)); });
}

Result<Config> Config::from_environment() {
  return catch_out_of_memory([&]() -> Result<Config> {
    const std::string file = config::default_file();
    if (file.empty()) return Config{};
    Result<Config> loaded = load(file);
    if (loaded) return loaded;
    return Error{loaded.code(),
                 loaded.error().message + (file == config::kHostFile
                                               ? " (DTS_CONFIG=/dev/null does without this file)"
                                               : " (the file comes from DTS_CONFIG)")};
  });
}

Result<> Config::validate() const {
  return catch_out_of_memory([&]() -> Result<> {
    const auto problem = first_problem(*this);
    if (problem) return Error{Errc::kConfig, problem->place + ": " + problem->cause};
    return {};
  });
}

}  // namespace dts
