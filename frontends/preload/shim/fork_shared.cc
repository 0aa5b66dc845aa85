#include "frontends/preload/shim/fork_shared.h"

#include <sys/mman.h>

#include <utility>

#include "frontends/preload/shim/heap.h"
#include "frontends/preload/shim/kernel.h"

namespace dts::preload {

// Each fork maps pages of its own, so no two processes ever allocate from one.
struct SharePage {
  ForkShared* shares;
  std::size_t pointers;
};

namespace {

constexpr std::size_t kPageBytes = 4096;

}  // namespace

ForkShared* ShareMaker::make() {
  if (page_ == nullptr || used_ == kPageBytes / sizeof(ForkShared)) {
    const long address = kernel::call(SYS_mmap, 0, kPageBytes, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    page_ = address < 0 ? nullptr : heap::make<SharePage>();
    if (page_ == nullptr) return nullptr;
    page_->shares = reinterpret_cast<ForkShared*>(address);
    used_ = 0;
  }
  ++page_->pointers;
  return new (&page_->shares[used_++]) ForkShared{.page = page_};
}

void keep(ForkShared& share) { ++share.page->pointers; }

void let_go(ForkShared*& share) {
  if (share == nullptr) return;
  SharePage* page = std::exchange(share, nullptr)->page;
  if (--page->pointers != 0) return;
  kernel::call(SYS_munmap, page->shares, kPageBytes);
  heap::destroy(page);
}

}  // namespace dts::preload
