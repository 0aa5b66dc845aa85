#include "base/thread.h"

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace dts {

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
