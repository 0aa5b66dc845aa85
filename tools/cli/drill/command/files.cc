#include "tools/cli/drill/command/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/fd.h"
#include "tools/cli/drill/report/html.h"
#include "tools/cli/drill/report/junit.h"

namespace dts::drill {
namespace {

constexpr std::size_t kScenarioBytesMax = 1 << 20;
constexpr mode_t kFileMode = 0666;
// O_NONBLOCK turns a FIFO with no reader from a hang into an error.
constexpr int kWriteFlags = O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

struct Format {
  const char* flag;
  std::string (*render)(const Outcome&);
};
constexpr Format kFormats[] = {{"junit", to_junit}, {"html", to_html}};

bool are_one_file(const std::string& first, const std::string& second) {
  struct stat one {};
  struct stat other {};
  return stat(first.c_str(), &one) == 0 && stat(second.c_str(), &other) == 0 &&
         S_ISREG(one.st_mode) && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// A new file exists only while this lives, so a drill that is refused or killed leaves none.
class Trial {
 public:
  Trial(const std::string& label, std::string path) : path_(std::move(path)) {
    made_ = bool(Fd(open(path_.c_str(), kWriteFlags | O_CREAT | O_EXCL, kFileMode)));
    if (made_) return;
    // Opening a FIFO and closing it again would end its reader.
    struct stat status {};
    if (errno == EEXIST && stat(path_.c_str(), &status) == 0) {
      if (S_ISFIFO(status.st_mode) ? access(path_.c_str(), W_OK) == 0
                                   : bool(Fd(open(path_.c_str(), kWriteFlags)))) {
        return;
      }
    }
    const int failure = errno;
    throw Exception(error_from_errno(label + ": cannot write " + path_, failure));
  }
  Trial(const Trial&) = delete;
  ~Trial() {
    if (made_) unlink(path_.c_str());
  }

 private:
  std::string path_;
  bool made_ = false;
};

Result<> write_file(const std::string& path, std::string_view text) {
  const std::string what = "cannot write " + path;
  Fd file(open(path.c_str(), kWriteFlags | O_CREAT | O_TRUNC, kFileMode));
  if (!file || fcntl(file.get(), F_SETFL, 0) != 0) return error_from_errno(what, errno);
  while (!text.empty()) {
    const auto size = TEMP_FAILURE_RETRY(write(file.get(), text.data(), text.size()));
    if (size < 0) return error_from_errno(what, errno);
    text.remove_prefix(static_cast<std::size_t>(size));
  }
  if (close(file.release()) != 0) return error_from_errno(what, errno);
  return {};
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
  std::vector<std::pair<std::string, std::string>> taken = {
      {"the scenario", arguments.text("SCENARIO")}};
  if (arguments.has("config")) taken.emplace_back("the config", arguments.text("config"));
  if (const char* config = std::getenv("DTS_CONFIG")) taken.emplace_back("the config", config);

  std::array<std::optional<Trial>, std::size(kFormats)> trials;
  auto trial = trials.begin();
  for (const Format& format : kFormats) {
    if (!arguments.has(format.flag)) continue;
    const std::string label = std::string("--") + format.flag;
    const std::string& path = arguments.text(format.flag);
    for (const auto& [role, other] : taken) {
      if (are_one_file(path, other)) {
        throw Exception({Errc::kInvalidArgument, label + ": " + path + " would overwrite " + role});
      }
    }
    (trial++)->emplace(label, path);
    taken.emplace_back("the " + label + " report", path);
  }
}

std::vector<Error> write_report_files(const cli::Arguments& arguments, const Outcome& outcome) {
  std::vector<Error> errors;
  for (const Format& format : kFormats) {
    if (!arguments.has(format.flag)) continue;
    const Result<> written = write_file(arguments.text(format.flag), format.render(outcome));
    if (!written) errors.push_back(written.error());
  }
  return errors;
}

}  // namespace dts::drill
