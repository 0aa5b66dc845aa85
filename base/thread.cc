#include "base/thread.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <system_error>

namespace dts {
namespace {

// Before Linux 6.7, the first touch of a thread's stack may give it a huge page of 2 MiB. This
// gives back what lies well below the current frame, and prevents further ones.
void keep_stack_in_small_pages() {
  constexpr std::size_t kMargin = 64 << 10;  // A multiple of every page size.
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  madvise(lowest, size, MADV_NOHUGEPAGE);
  const std::size_t unused = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                             reinterpret_cast<std::uintptr_t>(lowest);
  if (unused > kMargin) madvise(lowest, (unused / kMargin - 1) * kMargin, MADV_DONTNEED);
}

}  // namespace

Result<std::thread> start_thread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // A thread inherits its mask.
  std::thread result;
  int error_number = 0;
  try {
    result = std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      keep_stack_in_small_pages();
      body();
    });
  } catch (const std::system_error& error) {
    error_number = error.code().value();
  } catch (const std::bad_alloc&) {
    error_number = ENOMEM;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error_number == 0) return result;
  return error_from_errno(std::string("starting the thread ") + name, error_number);
}

}  // namespace dts
