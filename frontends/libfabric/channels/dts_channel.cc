#include "frontends/libfabric/channels/dts_channel.h"

#include "dts/core/buffer_access.h"
#include "dts/worker/worker_impl.h"
#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {
namespace {

constexpr std::uint64_t kReadId = 1;

Buffer writable(ByteView bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

}  // namespace

DtsChannel::DtsChannel(runtime::WorkerImpl& worker, ConnectionId id, Table& table, Handler& handler)
    : worker_(worker),
      id_(id),
      table_(table),
      handler_(handler),
      frame_(std::make_unique_for_overwrite<std::byte[]>(kFrameBytesMax)) {
  table_[id_] = this;
  post_receive();
}

bool DtsChannel::post(const Operation& operation, bool corked) {
  const auto taken =
      corked ? worker_.post_corked(id_, operation) : worker_.post(id_, {&operation, 1});
  if (taken.code() == Errc::kExhausted) abort();
  return taken && *taken == 1;
}

void DtsChannel::post_receive() { post(Operation::receive(Buffer(frame_.get(), kFrameBytesMax))); }

bool DtsChannel::send(ByteView header, ByteView payload, bool corked) {
  // dts has a shorter path for a message in one piece.
  if (std::array<std::byte, 256> whole; header.size() + payload.size() <= whole.size()) {
    ByteWriter writer(whole);
    writer.put_bytes(header);
    writer.put_bytes(payload);
    return post(Operation::send(writer.written()), corked);
  }
  const std::array parts = {writable(header), writable(payload)};
  return post(Operation::send(parts), corked);
}

void DtsChannel::read(Buffer into, const RemoteSlice& from, std::function<void(bool)> done) {
  for (std::size_t offset = 0; offset < into.size(); offset += kOperationBytesMax) {
    const std::size_t size = std::min(into.size() - offset, kOperationBytesMax);
    const Buffer part =
        core::BufferAccess::make(into.data() + offset, size, core::BufferAccess::memory_of(into));
    reads_.push_back({Operation::read(part, from.cut(offset)).with_id(kReadId)});
  }
  reads_.back().done = std::move(done);
  post_waiting();
}

void DtsChannel::close() {
  owes_close_ = true;
  post_waiting();
}

void DtsChannel::abort() { worker_.abort(id_); }

void DtsChannel::post_waiting() {
  for (; reads_posted_ < reads_.size(); ++reads_posted_) {
    if (!post(reads_[reads_posted_].operation)) return;
  }
  if (owes_close_ && post(Operation::close())) owes_close_ = false;
}

void DtsChannel::finish_read(bool is_whole) {
  const std::function<void(bool)> done = std::move(reads_.front().done);
  reads_.pop_front();
  read_has_failed_ |= !is_whole;
  if (done) done(!std::exchange(read_has_failed_, false));
}

void DtsChannel::on_event(const Event& event) {
  switch (event.kind) {
    case Event::Kind::kMessage:
      if (event.status == Errc::kTooSmall) return abort();
      if (event.status != Errc::kOk) return;
      handler_.on_frame(*this, {frame_.get(), event.size});
      return post_receive();
    case Event::Kind::kNotice:
      return abort();
    case Event::Kind::kDone:
      if (event.id != kReadId) return;
      --reads_posted_;
      return finish_read(event.status == Errc::kOk);
    case Event::Kind::kWritable:
      post_waiting();
      return handler_.on_writable(*this);
    case Event::Kind::kClosed:
      reads_posted_ = SIZE_MAX;
      while (!reads_.empty()) finish_read(false);
      return handler_.on_closed(*this,
                                event.status == Errc::kOk ? Error() : worker_.find(id_)->error());
    default:
      return;
  }
}

}  // namespace dts::libfabric
