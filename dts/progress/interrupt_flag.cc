#include "dts/progress/interrupt_flag.h"

#include <cerrno>
#include <thread>
#include <utility>

namespace dts::progress {
namespace {

// This has no destructor, so it can still be read in the exit handlers, after the owner has gone.
thread_local InterruptFlag* flag_of_thread = nullptr;

struct Owner {
  ~Owner() { flag_of_thread = nullptr; }
  std::shared_ptr<InterruptFlag> flag = std::make_shared<InterruptFlag>();
};

}  // namespace

std::shared_ptr<InterruptFlag> InterruptFlag::make_for_this_thread() {
  thread_local const Owner kOwner;
  flag_of_thread = kOwner.flag.get();
  return kOwner.flag;
}

InterruptFlag* InterruptFlag::of_this_thread() { return flag_of_thread; }

void InterruptFlag::raise() {
  const int error_number = errno;
  raised_ = true;
  ++raising_;
  if (Sleeper* sleeper = sleeper_; sleeper != nullptr && !process_.is_inherited())
    sleeper->on_interrupt();
  --raising_;
  errno = error_number;
}

InterruptFlag::Sleeper* InterruptFlag::replace_sleeper(Sleeper* sleeper) {
  process_.claim();
  Sleeper* const before = sleeper_.exchange(sleeper);
  while (before != nullptr && raising_ != 0) std::this_thread::yield();
  return before;
}

}  // namespace dts::progress
