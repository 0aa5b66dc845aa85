#include "tools/cli/load/arena.h"

#include <sys/mman.h>

#include <cerrno>

namespace dts::load {

Result<Arena> Arena::create(const Context& context, std::size_t size, const Counter& mapped_bytes) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    const int error = errno;
    return error_from_errno("allocating " + std::to_string(size) + " bytes", error);
  }
  if (mapped_bytes) *mapped_bytes += size;
  Mapping memory(static_cast<std::byte*>(data), [size, mapped_bytes](std::byte* unused) {
    munmap(unused, size);
    if (mapped_bytes) *mapped_bytes -= size;
  });
  Result<Region> region = context.register_region({data, size});
  if (!region) return region.error();
  return Arena(std::move(memory), std::move(*region));
}

}  // namespace dts::load
