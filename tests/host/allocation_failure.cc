#include "tests/host/allocation_failure.h"

#include <cstdlib>
#include <mutex>
#include <new>

namespace dts::test {
namespace {

thread_local bool running = false;
thread_local bool enlisted = false;
std::mutex mutex;
AllocationFailure* present = nullptr;

}  // namespace

AllocationFailure::Scope::Scope(AllocationFailure& failure) {
  const std::lock_guard lock(mutex);
  present = &failure;
  running = true;
}

AllocationFailure::Scope::~Scope() {
  const std::lock_guard lock(mutex);
  if (present->has_begun_ && present->calls_ != 0) --present->calls_;
  present = nullptr;
  running = false;
}

void AllocationFailure::enlist_this_thread() { enlisted = true; }

bool AllocationFailure::refuses_allocation() {
  if (!running && !enlisted) return false;
  const std::lock_guard lock(mutex);
  if (present == nullptr) return false;
  if (!present->has_begun_ && present->spared_-- != 0) return false;
  present->has_begun_ = true;
  if (present->refused_ == 0) return present->calls_ != 0;
  --present->refused_;
  return true;
}

}  // namespace dts::test

// Every form is here, because a sanitizer brings its own of any that is left out.
void* operator new(std::size_t size, const std::nothrow_t& /*unused*/) noexcept {
  return dts::test::AllocationFailure::refuses_allocation() ? nullptr
                                                            : std::malloc(size == 0 ? 1 : size);
}
void* operator new(std::size_t size) {
  void* block = operator new(size, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new[](std::size_t size, const std::nothrow_t& tag) noexcept {
  return operator new(size, tag);
}
void* operator new[](std::size_t size) { return operator new(size); }
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { operator delete(block); }
void operator delete[](void* block) noexcept { operator delete(block); }
void operator delete[](void* block, std::size_t /*size*/) noexcept { operator delete(block); }
