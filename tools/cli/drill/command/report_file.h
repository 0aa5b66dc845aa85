// The destination of a drill's report.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "dts/error.h"

namespace dts::drill {

// The resolved path that --junit or --html names. A regular file is replaced whole or left as it
// was; a device, a FIFO or an open descriptor is written in place. It is a plain value and holds
// nothing open.
class ReportFile {
 public:
  // Follows symbolic links. The file need not exist.
  static Result<ReportFile> find(const std::string& path);

  // Whether writing would destroy the file at `path`, or one that is made there later.
  bool would_replace(const std::string& path) const;
  // Fails if write() is already known to fail. It changes nothing.
  Result<> check() const;
  Result<> write(std::string_view text) const;

 private:
  explicit ReportFile(std::string name) : name_(std::move(name)) {}

  bool is_replaced() const { return !descriptor_ && (!earlier_ || S_ISREG(earlier_->st_mode)); }
  Error failure(int error_number) const;
  Result<> follow_links();
  Result<> check_replaceable() const;

  std::string name_;              // As the user gave it.
  std::filesystem::path target_;  // Absolute, with no symbolic link left.
  std::optional<struct stat> earlier_;
  std::optional<int> descriptor_;  // Of this process, for a name such as /dev/stdout.
};

}  // namespace dts::drill
