#include "frontends/preload/helper/attachments.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

namespace dts::preload {

namespace {

constexpr Duration kExecAllowance = std::chrono::milliseconds(200);

// The file stays empty, so processes cannot pass anything through it.
Fd make_file() {
  Fd file(memfd_create("dts-helper", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW);
  return file;
}

}  // namespace

Attachments::Attachments(Loop& loop, pid_t launcher, Task& task)
    : launcher_(static_cast<int>(syscall(SYS_pidfd_open, launcher, 0))),
      watch_(loop.reactor(), [this, &task](std::uint32_t) {
        watch_.stop();
        launcher_.reset();
        task.schedule();
      }) {
  if (!watch_.start(launcher_.get(), EPOLLIN)) launcher_.reset();
}

const Fd& Attachments::attach() {
  unused_since_ = kNever;
  if (!file_) file_ = make_file();
  return file_;
}

// The kernel refuses this seal while a process has a shared mapping of the file.
bool Attachments::are_over(TimePoint now) {
  if (has_launcher() || (fcntl(file_.get(), F_ADD_SEALS, F_SEAL_WRITE) != 0 && errno == EBUSY)) {
    return false;
  }
  file_.reset();
  unused_since_ = std::min(unused_since_, now);
  return now - unused_since_ >= kExecAllowance;
}

}  // namespace dts::preload
