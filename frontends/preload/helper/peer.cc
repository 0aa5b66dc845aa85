#include "frontends/preload/helper/peer.h"

#include "dts/worker/worker_impl.h"

namespace dts::preload {
namespace {

// A short frame waits behind this many full messages at most.
constexpr std::size_t kPostedMax = MessageMemory::kSendSlots - 1;
// So that a long message finds its receive waiting, and needs no round trip.
static_assert(MessageMemory::kReceiveSlots >= 2 * kPostedMax);
// A message this long shows a bulk flow, which is worth pinning memory for.
constexpr std::size_t kBulkBytes = std::size_t{64} << 10;
constexpr std::size_t kDataRoomMin = 4096;
// An outage that is shorter than this is left to dts, and streams do not hear of it.
constexpr Duration kUnreachableAfter = std::chrono::seconds(1);

}  // namespace

Peer::Peer(Loop& loop, ConnectionId id, Owner& owner, PinBudget& budget,
           std::vector<ConnectionId>& unposted)
    : loop_(loop),
      id_(id),
      owner_(owner),
      unposted_(unposted),
      memory_(budget),
      active_at_(loop.now()) {
  for (std::size_t slot = 0; slot < MessageMemory::kReceiveSlots; ++slot) post_receive(slot);
}

void Peer::attach(StreamId id, Stream& stream) {
  streams_[id] = &stream;
  stream.set_unreachable(unreachable_);
}

void Peer::detach(StreamId id) { streams_.erase(id); }

Peer::Message* Peer::open_message(std::size_t room, bool may_add) {
  if (outbox_.size() > posted_ && outbox_.back().memory &&
      kMessageBytesMax - outbox_.back().size >= Frame::kHeaderBytes + room) {
    return &outbox_.back();
  }
  if (!may_add) return nullptr;
  return &outbox_.emplace_back(Message{memory_.take_send_slot()});
}

ByteSpan Peer::room_for_data(StreamId id) {
  const Message* message = open_message(kDataRoomMin, outbox_.size() <= kPostedMax);
  if (message == nullptr) {
    waiting_for_room_.push_back(id);
    return {};
  }
  return ByteSpan(message->memory, kMessageBytesMax).subspan(message->size + Frame::kHeaderBytes);
}

void Peer::send(const Frame& frame) {
  if (closing_) return;
  Message& message = *open_message(frame.payload.size(), true);
  const ByteSpan room = ByteSpan(message.memory, kMessageBytesMax).subspan(message.size);
  frame.encode_header(room);
  std::byte* payload = room.data() + Frame::kHeaderBytes;
  if (frame.payload.data() != payload) std::ranges::copy(frame.payload, payload);
  message.size += Frame::kHeaderBytes + frame.payload.size();
  has_unflushed_ = true;
  want_post();
}

std::uint64_t Peer::flush() {
  if (closing_ || !std::exchange(has_unflushed_, false)) return flushes_;
  outbox_.emplace_back();
  want_post();
  return ++flushes_;
}

void Peer::close() {
  closing_ = true;
  want_post();
}

void Peer::want_post() {
  if (!std::exchange(wants_post_, true)) unposted_.push_back(id_);
}

// A post fails only once the connection has ended, which its kClosed reports.
void Peer::post() {
  wants_post_ = false;
  const auto take = [this](const Operation& operation) {
    const auto taken = loop_.worker().post(id_, {&operation, 1});
    return taken && *taken == 1;
  };
  for (; posted_ < std::min(outbox_.size(), kPostedMax); ++posted_) {
    const Message& message = outbox_[posted_];
    // room_for_data() may have added a message that was then not needed.
    if (message.memory && message.size == 0 && posted_ + 1 == outbox_.size() && !closing_) return;
    if (message.size >= kBulkBytes) memory_.pin();
    if (!take(message.memory ? Operation::send(memory_.buffer_of(message.memory, message.size))
                             : Operation::flush())) {
      return;
    }
  }
  if (closing_ && !close_posted_ && outbox_.empty()) close_posted_ = take(Operation::close());
}

void Peer::post_receive(std::size_t slot) {
  const Operation receive = Operation::receive(memory_.receive_slot(slot)).with_id(slot);
  std::ignore = loop_.worker().post(id_, {&receive, 1});
}

void Peer::on_event(const Event& event) {
  switch (event.kind) {
    case Event::Kind::kConnected:
      connected_ = true;
      return owner_.on_connected(*this);
    case Event::Kind::kMessage:
    case Event::Kind::kNotice:
      return on_message(event);
    case Event::Kind::kDone:
      if (event.status == Errc::kOk) on_done();
      return;
    case Event::Kind::kWritable:
      return want_post();
    case Event::Kind::kSuspended:
      suspended_at_ = std::min(suspended_at_, loop_.now());
      return;
    case Event::Kind::kPathChanged:
      suspended_at_ = kNever;
      return check_reachability();
    case Event::Kind::kClosed:
      return on_closed();
  }
}

void Peer::on_message(const Event& event) {
  if (event.kind == Event::Kind::kNotice || event.status == Errc::kTooSmall) {
    return loop_.worker().abort(id_);
  }
  if (event.status != Errc::kOk) return;
  active_at_ = loop_.now();
  if (event.size >= kBulkBytes) memory_.pin();
  ByteReader message({memory_.receive_slot(event.id).data(), event.size});
  while (!message.rest().empty()) {
    const std::optional<Frame> frame = Frame::decode(message);
    if (!frame) return loop_.worker().abort(id_);
    const auto stream = streams_.find(frame->stream);
    if (stream != streams_.end() && frame->kind >= Frame::Kind::kStart) {
      stream->second->on_frame(*frame);
    } else {
      owner_.on_frame(*this, *frame);
    }
  }
  post_receive(event.id);
}

void Peer::on_done() {
  if (posted_ == 0) return;  // It was the close.
  std::byte* memory = outbox_.front().memory;
  outbox_.pop_front();
  --posted_;
  active_at_ = loop_.now();
  if (memory != nullptr) {
    memory_.give_back(memory);
  } else {
    ++flushes_done_;
  }
  if (!outbox_.empty() || closing_) want_post();
  for (const StreamId id : std::exchange(waiting_for_room_, {})) {
    if (const auto stream = streams_.find(id); stream != streams_.end()) stream->second->on_room();
  }
}

void Peer::on_closed() {
  for (const auto& [id, stream] : std::exchange(streams_, {})) stream->on_lost();
  owner_.on_closed(*this, loop_.worker().find(id_)->error());
}

// Confirming frames as they go means that a peer which fails later holds up no exit.
void Peer::maintain() {
  check_reachability();
  if (connected_ && has_confirmed(flushes_)) flush();
  if (closing_ && unreachable_ && !has_unflushed_ && has_confirmed(flushes_))
    loop_.worker().abort(id_);
}

// A peer whose helper is only stopped, as in a paused container, is not unreachable.
void Peer::check_reachability() {
  bool unreachable = false;
  if (suspended_at_ != kNever && loop_.now() - suspended_at_ >= kUnreachableAfter) {
    const auto info = loop_.worker().info(id_);
    unreachable = info && info->condition == Condition::kUnreachable;
  }
  if (std::exchange(unreachable_, unreachable) == unreachable) return;
  for (const auto& [id, stream] : streams_) stream->set_unreachable(unreachable);
}

}  // namespace dts::preload
