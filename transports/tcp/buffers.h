// The buffers of TCP links. The large ones belong to the worker, so an idle link holds little.
#pragma once

#include <cstddef>
#include <memory>

#include "base/bytes.h"
#include "base/reactor.h"
#include "transports/frame_stream.h"
#include "transports/tcp/busy_poll.h"
#include "transports/tcp/reset_queue.h"

namespace dts::transport::tcp {

// Uninitialised bytes.
struct Block {
  static Block of_size(std::size_t size) {
    return {std::make_unique_for_overwrite<std::byte[]>(size), size};
  }

  std::unique_ptr<std::byte[]> data;
  std::size_t size = 0;
};

// What the TCP links of one worker share. The TcpWorker owns it, and only its thread uses it.
struct BufferPool {
  static constexpr std::size_t kScratchBytes = 64 << 10;

  Reactor& reactor;
  Block scratch = Block::of_size(kScratchBytes);  // Holds input only during one read.
  Block spare;         // A drained output block, which saves a busy link from allocating.
  Block spare_sealed;  // The same, for the records of encrypted links.
  Block spare_opened;
  BusyPoll busy_poll;
  ResetQueue resets{reactor};
};

// One link's bytes that have yet to be passed on. The link that owns it bounds their size.
class Output {
 public:
  explicit Output(Block& spare) : spare_(spare), block_(Block::of_size(kFirstBlockBytes)) {}

  bool empty() const { return begin_ == end_; }
  ByteSpan bytes() const { return {block_.data.get() + begin_, end_ - begin_}; }

  // At least `size` bytes, the first of which extend() then adds.
  ByteSpan room_for(std::size_t size) {
    if (size > block_.size - end_) [[unlikely]]
      grow(size);
    return {block_.data.get() + end_, block_.size - end_};
  }
  // Adds `size` bytes, which the caller fills in.
  ByteSpan extend(std::size_t size) {
    const ByteSpan added = room_for(size).first(size);
    end_ += size;
    return added;
  }
  // Adds a frame. Without `with_payload`, the caller must pass the payload on right behind it.
  void put_frame(ByteView header, ByteView payload, bool with_payload) {
    const ByteView copied = with_payload ? payload : ByteView();
    ByteWriter writer(extend(kFramePrefixBytes + header.size() + copied.size()));
    put_frame_prefix(writer, header.size(), payload.size());
    writer.put_bytes(header);
    writer.put_bytes(copied);
  }
  void consume(std::size_t size) {
    begin_ += size;
    if (empty()) clear();
  }
  void clear() {
    begin_ = end_ = 0;
    if (block_.size > kKeptBytesMax) release();
  }

 private:
  static constexpr std::size_t kFirstBlockBytes = 256;
  static constexpr std::size_t kKeptBytesMax = 2048;

  void grow(std::size_t extra);
  void release();

  Block& spare_;
  Block block_;
  Block first_;  // Kept while a larger block is in use, so that a later heartbeat needs no memory.
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace dts::transport::tcp
