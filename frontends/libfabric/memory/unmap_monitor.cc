#include "frontends/libfabric/memory/unmap_monitor.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cerrno>

#include "base/fork.h"
#include "base/thread.h"

namespace dts::libfabric {

Result<std::unique_ptr<UnmapMonitor>> UnmapMonitor::start() {
  std::unique_ptr<UnmapMonitor> monitor(new UnmapMonitor);
  // Any user may have one that leaves the kernel's own faults alone.
  monitor->events_.reset(
      static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
  uffdio_api api{UFFD_API,
                 UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
  if (!monitor->events_ || ioctl(monitor->events_.get(), UFFDIO_API, &api) != 0) {
    return error_from_errno("userfaultfd", errno);
  }
  // A child's copy would keep it open with no reader, and the parent's munmap() would never return.
  close_in_child(monitor->events_.get(), true);
  monitor->stop_.reset(eventfd(0, EFD_CLOEXEC));
  if (!monitor->stop_) return error_from_errno("eventfd", errno);
  auto thread = start_thread("dts-unmaps", [self = monitor.get()] { self->run(); });
  if (!thread) return thread.error();
  monitor->thread_ = std::move(*thread);
  return monitor;
}

UnmapMonitor::~UnmapMonitor() {
  if (thread_.joinable()) {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  } else if (events_) {
    close_in_child(events_.get(), false);
  }
}

// In this mode only pages that have been write-protected fault, and none ever is.
bool UnmapMonitor::watch(const PageRange& range) {
  uffdio_register request{{range.begin, range.size()}, UFFDIO_REGISTER_MODE_WP};
  return ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

void UnmapMonitor::unwatch(const PageRange& range) {
  uffdio_range request{range.begin, range.size()};
  ioctl(events_.get(), UFFDIO_UNREGISTER, &request);
}

UnmapMonitor::Changes UnmapMonitor::take_changes() {
  const std::lock_guard lock(mutex_);
  const Changes taken = changes_;
  changes_.count = 0;
  return taken;
}

void UnmapMonitor::run() {
  std::array<pollfd, 2> wanted{{{events_.get(), POLLIN}, {stop_.get(), POLLIN}}};
  while (wanted[1].revents == 0) {
    poll(wanted.data(), wanted.size(), -1);
    const std::lock_guard lock(mutex_);
    for (uffd_msg event{}; read(events_.get(), &event, sizeof event) == sizeof event;) {
      if (event.event == UFFD_EVENT_REMAP) {
        note({event.arg.remap.from, event.arg.remap.from + event.arg.remap.len});
      } else {
        note({event.arg.remove.start, event.arg.remove.end});
      }
    }
  }
  // Closing it releases every waiting call, and the thread frees memory as it ends.
  close_in_child(events_.get(), false);
  events_.reset();
}

void UnmapMonitor::note(const PageRange& range) {
  if (changes_.count < changes_.ranges.size()) {
    changes_.ranges[changes_.count++] = range;
  } else {
    changes_.ranges.back() = {0, UINTPTR_MAX};
  }
}

}  // namespace dts::libfabric
