#include "frontends/preload/shim/fork_shared.h"

#include <sys/mman.h>

#include <utility>

#include "frontends/preload/shim/heap.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {

// Each fork maps pages of its own, so no two processes ever allocate from one.
struct ForkSharedPage {
  ForkShared* records;
  std::size_t refs;
};

namespace {

constexpr std::size_t kPageBytes = 4096;

}  // namespace

ForkShared* ForkSharedAllocator::make() {
  if (page_ == nullptr || used_ == kPageBytes / sizeof(ForkShared)) {
    const long address = kernel::call(SYS_mmap, 0, kPageBytes, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    page_ = address < 0 ? nullptr : heap::make<ForkSharedPage>();
    if (page_ == nullptr) return nullptr;
    page_->records = reinterpret_cast<ForkShared*>(address);
    used_ = 0;
  }
  ++page_->refs;
  return new (&page_->records[used_++]) ForkShared{.page = page_};
}

void add_ref(ForkShared& fork_shared) { ++fork_shared.page->refs; }

void drop_ref(ForkShared*& fork_shared) {
  if (fork_shared == nullptr) return;
  ForkSharedPage* page = std::exchange(fork_shared, nullptr)->page;
  if (--page->refs != 0) return;
  kernel::call(SYS_munmap, page->records, kPageBytes);
  heap::destroy(page);
}

}  // namespace dts::preload
