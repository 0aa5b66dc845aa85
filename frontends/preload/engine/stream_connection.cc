#include "frontends/preload/engine/stream_connection.h"

#include <array>

namespace dts::preload {

StreamConnection::StreamConnection(runtime::WorkerImpl& worker, ConnectionId id)
    : worker_(worker),
      id_(id),
      slots_(std::make_unique_for_overwrite<std::byte[]>(kSlots * kMessageBytesMax)) {
  for (std::size_t slot = 0; slot < kSlots; ++slot) post_receive(slot);
}

// Returns false only if the connection's queue is full. A connection that has ended counts as
// having taken the operation, since its kClosed event reports the failure.
bool StreamConnection::post(const Operation& operation) {
  const auto taken = worker_.post(impl(), {&operation, 1});
  return !taken || *taken == 1;
}

void StreamConnection::send(ByteView head, ByteView rest) {
  const auto as_buffer = [](ByteView bytes) {
    return Buffer(const_cast<std::byte*>(bytes.data()), bytes.size());
  };
  const std::array parts = {as_buffer(head), as_buffer(rest)};
  if (unsent_.empty() && post(Operation::send(std::span(parts).first(rest.empty() ? 1 : 2)))) {
    return;
  }
  auto& copy = unsent_.emplace_back(head.begin(), head.end());
  copy.insert(copy.end(), rest.begin(), rest.end());
}

void StreamConnection::on_writable() {
  for (; !unsent_.empty(); unsent_.pop_front()) {
    if (!post(Operation::send(ConstBuffer(unsent_.front())))) return;
  }
  if (closing_ && !close_posted_) close_posted_ = post(Operation::close());
}

ByteView StreamConnection::message(const Event& event) const {
  return {&slots_[event.id * kMessageBytesMax], event.size};
}

void StreamConnection::post_receive(std::uint64_t slot) {
  post(
      Operation::receive(Buffer(&slots_[slot * kMessageBytesMax], kMessageBytesMax)).with_id(slot));
}

void StreamConnection::close() {
  closing_ = true;
  on_writable();
}

void StreamConnection::abort() { impl().abort("the socket is back on TCP"); }

bool StreamConnection::in_doubt() {
  const auto [steady, paths_up] = impl().link_status();
  paths_seen_up_ |= paths_up;
  return !steady || paths_up != paths_seen_up_;
}

}  // namespace dts::preload
