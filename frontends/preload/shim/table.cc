#include "frontends/preload/shim/table.h"

#include <sys/resource.h>

#include <algorithm>

#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace table {

std::atomic<Tracked*> slots[kDescriptorsMax];
std::atomic<int> end = 0;

void put(int fd, Tracked& tracked) {
  if (tracked.copies++ == 0) tracked.fd = fd;
  if (fd >= end) end = fd + 1;
  slots[fd].store(&tracked, std::memory_order_release);
}

bool remove(int fd) {
  Tracked& tracked = *at(fd);
  slots[fd].store(nullptr, std::memory_order_release);
  if (--tracked.copies == 0) return true;
  if (tracked.fd == fd) {
    for (tracked.fd = 0; at(tracked.fd) != &tracked;) ++tracked.fd;
  }
  return false;
}

}  // namespace table

namespace {

// Higher numbers would make the kernel's table, and so every fork, larger.
constexpr rlim_t kHighest = 1024;
constexpr rlim_t kRoom = 32;

// A copy under a number that the table can take, or a negated error.
long copy_high(long fd) {
  rlimit limit{};
  kernel::call(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit);
  const rlim_t top = std::min(limit.rlim_cur, kHighest);
  for (rlim_t from = top - std::min(top / 2, kRoom); from > STDERR_FILENO; from /= 2) {
    const long copy = kernel::call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, from);
    if (copy < 0) continue;
    if (copy < table::kDescriptorsMax && table::at(static_cast<int>(copy)) == nullptr) return copy;
    kernel::call(SYS_close, copy);
  }
  return -EMFILE;
}

}  // namespace

bool InternalFd::adopt(long descriptor) {
  if (descriptor < 0) return false;
  const long copy = copy_high(descriptor);
  kernel::call(SYS_close, descriptor);
  if (copy >= 0) table::put(static_cast<int>(copy), *this);
  return copy >= 0;
}

void InternalFd::move_away() {
  ShimLock::await_notifications();
  const int old = fd;
  table::remove(old);
  fd = -1;
  adopt(old);
}

void InternalFd::close() {
  if (fd < 0) return;
  table::remove(fd);
  kernel::call(SYS_close, fd);
  fd = -1;
}

}  // namespace dts::preload
