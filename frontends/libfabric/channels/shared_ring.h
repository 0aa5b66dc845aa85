// A queue of frames from one process to another, in memory that both have mapped.
#pragma once

#include <atomic>
#include <optional>

#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {

// Zeroed memory is an empty ring. Each record is a 32-bit size and then the frame, and begins on a
// cache line. The reader watches the next record's size, so a short frame costs it one cache miss.
struct SharedRing {
  static constexpr std::size_t kLine = 64;
  static constexpr std::size_t kBytes = std::size_t{64} << 10;
  // As a record's size: the next record is at the start of the ring.
  static constexpr std::uint32_t kWrap = UINT32_MAX;

  static constexpr std::size_t record_bytes(std::size_t frame_bytes) {
    return (sizeof(std::uint32_t) + frame_bytes + kLine - 1) / kLine * kLine;
  }
  std::atomic_ref<std::uint32_t> size_at(std::uint64_t position) {
    return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(&records[position % kBytes]));
  }
  std::byte* frame_at(std::uint64_t position) {
    return &records[position % kBytes + sizeof(std::uint32_t)];
  }

  alignas(kLine) std::atomic<std::uint64_t> read_position;
  alignas(kLine) std::array<std::byte, kBytes> records;
};

class RingWriter {
 public:
  // False if there is no room.
  bool write(SharedRing& ring, ByteView header, ByteView payload) {
    const std::size_t size = header.size() + payload.size();
    const std::size_t record = SharedRing::record_bytes(size);
    const std::size_t to_end = SharedRing::kBytes - position_ % SharedRing::kBytes;
    const std::uint64_t begin = position_ + (record > to_end ? to_end : 0);
    // One line more, for the next record's size.
    const std::uint64_t end = begin + record + SharedRing::kLine;
    if (end - read_position_ > SharedRing::kBytes) {
      read_position_ = ring.read_position.load(std::memory_order_acquire);
      if (end - read_position_ > SharedRing::kBytes) return false;
    }
    ring.size_at(begin + record).store(0, std::memory_order_relaxed);
    ByteWriter writer({ring.frame_at(begin), size});
    writer.put_bytes(header);
    writer.put_bytes(payload);
    ring.size_at(begin).store(static_cast<std::uint32_t>(size), std::memory_order_release);
    if (begin != position_)
      ring.size_at(position_).store(SharedRing::kWrap, std::memory_order_release);
    position_ = begin + record;
    return true;
  }

 private:
  std::uint64_t position_ = 0;
  std::uint64_t read_position_ = 0;  // As last seen.
};

class RingReader {
 public:
  // The next frame, which is empty if there is none yet. Nothing if the ring is corrupt.
  std::optional<ByteView> peek(SharedRing& ring) {
    std::uint32_t size = ring.size_at(position_).load(std::memory_order_acquire);
    if (size == SharedRing::kWrap) {
      position_ += SharedRing::kBytes - position_ % SharedRing::kBytes;
      size = ring.size_at(position_).load(std::memory_order_acquire);
    }
    if (size > kFrameBytesMax ||
        position_ % SharedRing::kBytes + SharedRing::record_bytes(size) > SharedRing::kBytes) {
      return std::nullopt;
    }
    return ByteView(ring.frame_at(position_), size);
  }
  void pop(SharedRing& ring, ByteView frame) {
    position_ += SharedRing::record_bytes(frame.size());
    ring.read_position.store(position_, std::memory_order_release);
  }

 private:
  std::uint64_t position_ = 0;
};

}  // namespace dts::libfabric
