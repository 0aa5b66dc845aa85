#include "tools/cli/drill/command/files.h"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "base/fd.h"
#include "dts/config/default_file.h"
#include "tools/cli/drill/command/report_file.h"
#include "tools/cli/drill/report/html.h"
#include "tools/cli/drill/report/junit.h"
#include "tools/cli/process.h"

namespace dts::drill {
namespace {

constexpr std::size_t kScenarioBytesMax = 1 << 20;

struct Format {
  const char* flag;
  std::string (*render)(const Outcome&);
};
constexpr Format kFormats[] = {{"junit", to_junit}, {"html", to_html}};

Result<> write_report(const std::string& path, std::string_view text) {
  const Result<ReportFile> file = ReportFile::find(path);
  return file ? file->write(text) : file.error();
}

}  // namespace

std::string read_scenario(const std::string& path) {
  const std::string what = "cannot read " + path;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) throw Exception(error_from_errno(what, errno));
  std::string text;
  while (text.size() <= kScenarioBytesMax) {
    std::array<char, 1 << 16> buffer;
    const auto size = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
    if (size < 0) throw Exception(error_from_errno(what, errno));
    if (size == 0) return text;
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
  throw Exception({Errc::kConfig, path + ": a scenario may have at most 1 MiB"});
}

void check_report_files(const cli::Arguments& arguments) {
  if (!cli::is_open_for_writing(STDOUT_FILENO)) {
    throw cli::OutputError(error_from_errno("standard output", EBADF).message);
  }
  std::vector<std::pair<std::string, std::string>> taken = {
      {"the scenario", arguments.text("SCENARIO")}, {"standard output", "/dev/stdout"}};
  if (arguments.has("config")) taken.emplace_back("the config", arguments.text("config"));
  if (const std::string file = config::default_file(); !file.empty())
    taken.emplace_back("the config", file);

  for (const Format& format : kFormats) {
    if (!arguments.has(format.flag)) continue;
    const std::string label = std::string("--") + format.flag;
    const std::string& path = arguments.text(format.flag);
    const Result<ReportFile> file = ReportFile::find(path);
    if (const Result<> writable = file ? file->check() : file.error(); !writable) {
      throw cli::OutputError(label + ": " + writable.error().message);
    }
    for (const auto& [role, other] : taken) {
      if (file->would_replace(other)) {
        throw Exception({Errc::kInvalidArgument, label + ": " + path + " would overwrite " + role});
      }
    }
    taken.emplace_back("the " + label + " report", path);
  }
}

std::vector<Error> write_report_files(const cli::Arguments& arguments, const Outcome& outcome) {
  std::vector<Error> errors;
  for (const Format& format : kFormats) {
    if (!arguments.has(format.flag)) continue;
    const Result<> written = write_report(arguments.text(format.flag), format.render(outcome));
    if (!written) errors.push_back(written.error());
  }
  return errors;
}

}  // namespace dts::drill
