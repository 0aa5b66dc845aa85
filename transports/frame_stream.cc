#include "transports/frame_stream.h"

#include <algorithm>
#include <cstring>

namespace dts::transport {

bool FrameReader::feed_in_steps(ByteView bytes) {
  while (!bytes.empty()) {
    if (payload_size_ != 0) {
      feed_payload(bytes);
    } else if (!feed_header(bytes)) [[unlikely]] {
      return false;
    }
    if (!bytes.empty()) offer(bytes);
  }
  return true;
}

bool FrameReader::feed_header(ByteView& bytes) {
  // A header that is cut is gathered in partial_; a whole one is read where it lies.
  const std::size_t held = partial_size_;
  ByteView start = bytes;
  if (held != 0) [[unlikely]] {
    const std::size_t more = std::min(bytes.size(), partial_.size() - held);
    std::memcpy(partial_.data() + held, bytes.data(), more);
    start = ByteView(partial_).first(held + more);
  }
  if (start.size() >= kFramePrefixBytes) {
    const FramePrefix prefix(start);
    if (!prefix.valid()) return false;
    if (const std::size_t size = kFramePrefixBytes + prefix.header_size; start.size() >= size) {
      bytes = bytes.subspan(size - held);
      partial_size_ = 0;
      payload_size_ = prefix.payload_size;
      payload_offset_ = 0;
      handler_->on_header(start.subspan(kFramePrefixBytes, prefix.header_size), payload_size_);
      return true;
    }
  }
  if (held == 0) std::memcpy(partial_.data(), bytes.data(), bytes.size());
  partial_size_ = start.size();
  bytes = {};
  return true;
}

void FrameReader::feed_payload(ByteView& bytes) {
  std::size_t size = std::min(bytes.size(), payload_size_ - payload_offset_);
  if (const ByteSpan target = receive_buffer(); !target.empty()) {
    size = std::min(size, target.size());
    std::memcpy(target.data(), bytes.data(), size);
  }
  bytes = bytes.subspan(size);
  landed(size);
}

ByteSpan FrameReader::receive_buffer() {
  if (payload_size_ == 0) return {};
  const ByteSpan target = handler_->receive_buffer(payload_offset_);
  return target.first(std::min(target.size(), payload_size_ - payload_offset_));
}

void FrameReader::landed(std::size_t size) {
  payload_offset_ += size;
  if (payload_offset_ < payload_size_) return;
  payload_size_ = 0;
  handler_->on_payload();
}

}  // namespace dts::transport
