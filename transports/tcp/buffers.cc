#include "transports/tcp/buffers.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace dts::transport::tcp {

void Output::grow(std::size_t extra) {
  const ByteView held = bytes();
  // Never smaller than the first block, which always has room for a heartbeat.
  const std::size_t needed = std::max(held.size() + extra, 2 * kFirstBlockBytes);
  const bool borrow = needed > kKeptBytesMax && needed <= spare_.size;
  Block larger = borrow ? std::exchange(spare_, {}) : Block::of_size(std::bit_ceil(needed));
  ByteWriter({larger.data.get(), larger.size}).put_bytes(held);
  if (!first_.data) first_ = std::move(block_);
  block_ = std::move(larger);
  begin_ = 0;
  end_ = held.size();
}

void Output::release() {
  if (block_.size > spare_.size) std::swap(block_, spare_);
  block_ = std::exchange(first_, {});
}

}  // namespace dts::transport::tcp
