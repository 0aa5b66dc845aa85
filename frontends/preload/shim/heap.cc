#include "frontends/preload/shim/heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "frontends/preload/shim/kernel.h"

namespace dts::preload::heap {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{16} << 10;

struct Free {
  Free* next;
};

// Blocks are powers of two, cut from slabs. Larger ones are mappings of their own.
Free* free_lists[std::bit_width(kSlabBytes)];

std::size_t class_of(std::size_t size) { return std::bit_width(std::max(size, sizeof(Free)) - 1); }

void* map(std::size_t size) {
  const long address =
      kernel::call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return address < 0 ? nullptr : reinterpret_cast<void*>(address);
}

}  // namespace

void* allocate(std::size_t size) {
  if (size > kSlabBytes) return map(size);
  Free*& list = free_lists[class_of(size)];
  if (list == nullptr) {
    auto* slab = static_cast<std::byte*>(map(kSlabBytes));
    if (slab == nullptr) return nullptr;
    const std::size_t block = std::size_t{1} << class_of(size);
    for (std::size_t at = kSlabBytes; at != 0; at -= block)
      list = new (slab + at - block) Free{list};
  }
  Free* first = list;
  list = first->next;
  return first;
}

void release(void* memory, std::size_t size) {
  if (size > kSlabBytes) {
    kernel::call(SYS_munmap, memory, size);
    return;
  }
  Free*& list = free_lists[class_of(size)];
  list = new (memory) Free{list};
}

}  // namespace dts::preload::heap
