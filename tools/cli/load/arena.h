// Memory for a load's buffers.
#pragma once

#include <atomic>
#include <memory>

#include "base/bytes.h"
#include "dts/context.h"

namespace dts::load {

// Owns one zeroed, page-aligned mapping and its registration. It must outlive every operation that
// is posted on it.
class Arena {
 public:
  // `mapped_bytes` counts the mapping for as long as it lasts, which a hung device can prolong.
  using Counter = std::shared_ptr<std::atomic<std::size_t>>;
  static Result<Arena> create(const Context& context, std::size_t size,
                              const Counter& mapped_bytes = nullptr);
  Arena(Arena&&) noexcept = default;
  ~Arena() { region_.revoke_async(std::move(memory_)); }

  Buffer buffer(std::size_t offset, std::size_t size) const { return region_.buffer(offset, size); }
  ByteSpan bytes(std::size_t offset, std::size_t size) const {
    assert(fits(offset, size, region_.buffer().size()));
    return {memory_.get() + offset, size};
  }
  RemoteSlice share() const { return region_.share(); }

 private:
  using Mapping = std::shared_ptr<std::byte>;

  Arena(Mapping memory, Region region) : memory_(std::move(memory)), region_(std::move(region)) {}

  Mapping memory_;
  Region region_;
};

}  // namespace dts::load
