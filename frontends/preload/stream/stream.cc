#include "frontends/preload/stream/stream.h"

namespace dts::preload {

void SendStream::move() {
  start_ = sent_ = written_;
  window_.start_at(written_);
}

std::size_t SendStream::room() const {
  return kWindowBytes - std::min<std::uint64_t>(written_ - peer_read_, kWindowBytes);
}

std::size_t SendStream::write(ByteView bytes) {
  bytes = bytes.first(std::min(bytes.size(), room()));
  window_.append(bytes);
  written_ += bytes.size();
  return bytes.size();
}

ByteView SendStream::take_unsent() {
  ByteView bytes = window_.from(sent_);
  bytes = bytes.first(std::min(bytes.size(), kMessageBytesMax - Header::kBytes));
  sent_ += bytes.size();
  return bytes;
}

bool SendStream::confirm(std::uint64_t peer_read) {
  if (peer_read < peer_read_ || peer_read > (moved() ? sent_ : written_)) return false;
  peer_read_ = peer_read;
  window_.drop_before(peer_read);
  return true;
}

bool ReceiveStream::move(std::uint64_t start) {
  if (start_ || start < read_ || start > UINT64_MAX / 2) return false;
  start_ = start;
  window_.start_at(start);
  return true;
}

bool ReceiveStream::arrive(ByteView bytes) {
  if (!start_ || window_.end() + bytes.size() > read_ + kWindowBytes) return false;
  window_.append(bytes);
  return true;
}

std::optional<std::uint64_t> ReceiveStream::kernel_left() const {
  if (!start_) return std::nullopt;
  return *start_ - std::min(read_, *start_);
}

}  // namespace dts::preload
