#include "frontends/preload/shim/shim_lock.h"

#include <pthread.h>

#include <array>
#include <utility>

#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

struct Wake {
  sem_t* semaphore;
  int eventfd;

  void deliver() const {
    if (semaphore == nullptr) return kernel::notify(eventfd);
    const int saved = errno;
    sem_post(semaphore);
    errno = saved;
  }
};

constexpr std::size_t kWakesMax = 16;

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
std::array<Wake, kWakesMax> wakes;
std::size_t wake_count = 0;
std::atomic<unsigned> waking = 0;
std::atomic<long> own_pid = 0;

void wake_later(const Wake& wake) {
  if (wake_count == kWakesMax) return wake.deliver();
  wakes[wake_count++] = wake;
}

}  // namespace

constinit thread_local ThreadState this_thread [[gnu::tls_model("initial-exec")]] = {};

#ifdef __x86_64__
constinit std::atomic<bool> may_have_vforked = false;
#else
constinit std::atomic<bool> may_have_vforked = true;  // vfork() has no wrapper here.
#endif

bool is_vfork_child() {
  const long own = own_pid.load(std::memory_order_relaxed);
  return own != 0 && own != kernel::call(SYS_getpid);
}

void note_own_process() { own_pid = kernel::call(SYS_getpid); }

void ShimLock::lock() {
  this_thread.holds_lock = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  pthread_mutex_lock(&mutex);
}

void ShimLock::unlock() {
  if (const std::size_t count = std::exchange(wake_count, 0); count == 0) [[likely]] {
    pthread_mutex_unlock(&mutex);
  } else {
    const std::array<Wake, kWakesMax> due = wakes;
    ++waking;
    pthread_mutex_unlock(&mutex);
    for (std::size_t i = 0; i < count; ++i) due[i].deliver();
    --waking;
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  this_thread.holds_lock = false;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (this_thread.deferred != 0) [[unlikely]] {
    const std::uint64_t signals = std::exchange(this_thread.deferred, 0);
    kernel::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &signals, 0, sizeof(signals));
  }
}

void ShimLock::forget_other_threads() {
  wake_count = 0;
  waking = 0;
}

void ShimLock::post_later(sem_t& semaphore) { wake_later({&semaphore, -1}); }
void ShimLock::notify_later(int eventfd) { wake_later({nullptr, eventfd}); }

void ShimLock::await_notifications() {
  for (; wake_count != 0; --wake_count) wakes[wake_count - 1].deliver();
  const timespec pause{0, 50'000};
  while (waking != 0) kernel::call(SYS_nanosleep, &pause, 0);
}

}  // namespace dts::preload
