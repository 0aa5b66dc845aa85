#include "transports/tcp/buffers.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace dts::transport::tcp {

void Output::grow(std::size_t extra) {
  constexpr std::size_t kBlockBytesMin = 256;
  const ByteView held = bytes();
  const std::size_t needed = std::max(held.size() + extra, kBlockBytesMin);
  const bool borrow = needed > kKeptBytesMax && needed <= spare_.size;
  Block larger = borrow ? std::exchange(spare_, {}) : Block::of_size(std::bit_ceil(needed));
  ByteWriter({larger.data.get(), larger.size}).put_bytes(held);
  block_ = std::move(larger);
  begin_ = 0;
  end_ = held.size();
}

void Output::release() {
  if (block_.size > spare_.size) std::swap(block_, spare_);
  block_ = {};
}

}  // namespace dts::transport::tcp
