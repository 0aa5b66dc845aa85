// The run directories that a command may look into: its own user's, and for root everyone's.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "dts/error.h"

namespace dts::stats {

// One that is open. Another user can change all that it holds at any moment, so nothing in it is
// followed, changed or trusted.
struct VisibleDirectory {
  // Opens a file of this type, such as S_IFREG, that the directory's owner owns. On failure it
  // sets errno. It follows no link, and never blocks.
  Fd open_file(const std::string& name, int flags, mode_t type) const;
  bool is_foreign() const;

  std::string path;
  uid_t owner = 0;
  Fd fd;
};

// Stops at the first error of `visit`. Root also visits /dev/shm/dts-UID of every user, and each
// directory in /run/dts, unless DTS_RUN_DIR names one.
Result<> visit_directories(const std::function<Result<>(const VisibleDirectory&)>& visit);

// The names in a directory, of which only so many are read.
Result<std::vector<std::string>> names_in(const VisibleDirectory& directory);

}  // namespace dts::stats
