// Whether any process may still need the helper.
#pragma once

#include <sys/types.h>

#include "base/fd.h"
#include "frontends/preload/helper/loop.h"

namespace dts::preload {

// Each shim maps one file, and its forked children inherit the mapping. The process that started
// the helper counts too, since it has no mapping during an exec.
class Attachments {
 public:
  // `task` is scheduled when that process ends.
  Attachments(Loop& loop, pid_t launcher, Task& task);

  // The file for a shim to map.
  const Fd& attach();
  bool has_launcher() const { return static_cast<bool>(launcher_); }
  // Whether no process has been attached for a while. Any may be in the middle of an exec, so a
  // moment with none is not enough.
  bool are_over(TimePoint now);

 private:
  Fd file_;
  TimePoint unused_since_ = kNever;
  Fd launcher_;
  Watch watch_;
};

}  // namespace dts::preload
