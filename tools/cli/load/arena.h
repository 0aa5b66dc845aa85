// Memory for a load's buffers.
#pragma once

#include <memory>

#include "base/bytes.h"
#include "dts/context.h"

namespace dts::load {

// Owns one zeroed, page-aligned mapping and its registration. It must outlive every operation that
// is posted on it.
class Arena {
 public:
  static Result<Arena> create(const Context& context, std::size_t size);
  Arena(Arena&&) noexcept = default;

  Buffer buffer(std::size_t offset, std::size_t size) const { return region_.buffer(offset, size); }
  ByteSpan bytes(std::size_t offset, std::size_t size) const {
    assert(fits(offset, size, memory_.get_deleter().size));
    return {memory_.get() + offset, size};
  }
  RemoteSlice share() const { return region_.share(); }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* data) const;
  };
  using Mapping = std::unique_ptr<std::byte, Unmap>;

  Arena(Mapping memory, Region region) : memory_(std::move(memory)), region_(std::move(region)) {}

  Mapping memory_;
  Region region_;  // Revoked before the memory goes.
};

}  // namespace dts::load
