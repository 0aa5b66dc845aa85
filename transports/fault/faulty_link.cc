#include "transports/fault/faulty_link.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <utility>

namespace dts::transport {
namespace {

using namespace std::chrono_literals;
using Kind = Fault::Kind;

// A throttled link moves data in pieces that take it about this long.
constexpr Duration kPieceTime = 1ms;
// The queue of a throttled link may grow only slowly. What it holds is all reported at once, after
// a silence as long as the queue, and a sudden long silence would look like a failure.
constexpr Duration kQueueMax = 100ms;
constexpr int kQueueGrowth = 3;  // Times slower than the clock.

}  // namespace

FaultyLink::FaultyLink(Reactor& reactor, std::unique_ptr<Link>&& inner, LinkHandler& handler)
    : reactor_(reactor), handler_(&handler), timer_(reactor, [this] { on_timer(); }) {
  inner_ = std::move(inner);
  inner_->set_handler(*this);
}

void FaultyLink::set_fault(const Fault* fault) {
  assert(fault == nullptr || fault->kind != Kind::kFlap);
  const bool dropped_input = is(Kind::kBlackhole);
  fault_ = fault != nullptr ? std::optional(*fault) : std::nullopt;
  if (dropped_input != is(Kind::kBlackhole)) inner_->set_drop_input(!dropped_input);
  free_at_ = since_ = reactor_.now();
  for (HeldEvent& event : held_) event.due = reactor_.now();
  if (is(Kind::kError)) fail_now({Errc::kPathFailed, "a drill made it fail"});
  schedule();
}

std::unique_ptr<Link> FaultyLink::take_inner() {
  assert(is_finished());
  inner_->set_handler(*handler_);
  return std::move(inner_);
}

LinkCaps FaultyLink::caps() const {
  LinkCaps caps = inner_->caps();
  if (is(Kind::kThrottle)) {
    caps.payload_bytes_max = std::clamp<std::size_t>(fault_->bytes_per_s / (1s / kPieceTime),
                                                     kPayloadBytesMin, caps.payload_bytes_max);
  }
  return caps;
}

TimePoint FaultyLink::room_at() const {
  if (is(Kind::kBlackhole) || has_dropped_events_) return kNever;
  return free_at_ - std::min(kQueueMax, (free_at_ - since_) / kQueueGrowth);
}

bool FaultyLink::admits() {
  if (room_at() <= reactor_.now()) return true;
  refused_ = true;
  schedule();
  return false;
}

// Both directions share the throttled link, so that it slows reads as it does writes.
void FaultyLink::charge(std::size_t bytes) {
  if (!is(Kind::kThrottle)) return;
  free_at_ =
      std::max(free_at_, reactor_.now()) + Duration(std::nano::den * bytes / fault_->bytes_per_s);
}

bool FaultyLink::send(ByteView header, ByteView payload) {
  if (!admits() || !inner_->send(header, payload)) return false;
  charge(header.size() + payload.size());
  return true;
}

ByteSpan FaultyLink::frame_room(std::size_t size) {
  const ByteSpan room = admits() ? inner_->frame_room(size) : ByteSpan();
  if (!is(Kind::kThrottle)) return room;
  return room.first(std::min(room.size(), std::max(size, caps().payload_bytes_max)));
}

void FaultyLink::commit_frames(std::size_t size) {
  inner_->commit_frames(size);
  charge(size);
}

Started FaultyLink::transfer(Direction direction, std::span<const Transfer> batch,
                             std::uint32_t key) {
  if (!is(Kind::kThrottle)) return admits() ? inner_->transfer(direction, batch, key) : Started{};
  return start_each(batch, key, [&](Segment local, RemoteKey remote) -> std::size_t {
    if (!admits()) return 0;
    local.size = std::min(local.size, caps().payload_bytes_max);
    const std::size_t size =
        direction == Direction::kPut ? inner_->put(local, remote) : inner_->get(local, remote);
    charge(size);
    return size;
  });
}

void FaultyLink::fence(FenceWhen when) {
  fencing_ = true;
  has_dropped_events_ |= !held_.empty();
  drop_held();
  timer_.cancel();
  inner_->fence(is(Kind::kBlackhole) ? FenceWhen::kNow : when);
}

void FaultyLink::on_header(ByteView header, std::size_t payload_size) {
  passing_ = passes();
  if (passing_) return handler_->on_header(header, payload_size);
  charge(header.size() + payload_size);
  const bool held = hold({.kind = HeldEvent::Kind::kFrame,
                          .header = {header.begin(), header.end()},
                          .payload = std::vector<std::byte>(payload_size)});
  if (held && payload_size != 0) unfinished_ = &held_.back();
}

ByteSpan FaultyLink::receive_buffer(std::size_t offset) {
  if (passing_) return handler_->receive_buffer(offset);
  return unfinished_ != nullptr ? ByteSpan(unfinished_->payload).subspan(offset) : ByteSpan();
}

void FaultyLink::on_payload() {
  if (passing_) return handler_->on_payload();
  unfinished_ = nullptr;
  schedule();
}

void FaultyLink::on_direct_done(std::size_t count) {
  if (passes()) return handler_->on_direct_done(count);
  hold({.kind = HeldEvent::Kind::kDirectDone, .count = count});
}

void FaultyLink::on_probe_answered() {
  if (passes()) return handler_->on_probe_answered();
  hold({.kind = HeldEvent::Kind::kProbeAnswered});
}

void FaultyLink::on_writable() {
  refused_ = true;
  schedule();
}

void FaultyLink::on_failed(const Error& error) {
  if (unfinished_ != nullptr) return fail_now(error);  // That frame will never be whole.
  hold({.kind = HeldEvent::Kind::kFailed, .error = error});
  has_dropped_events_ = true;
}

bool FaultyLink::hold(HeldEvent event) {
  if (has_dropped_events_) return false;
  held_bytes_ += event.weight();
  if (held_bytes_ > kHeldBytesMax) {
    fail_now({Errc::kPathFailed, "a drill held back more than it had room for"});
    return false;
  }
  event.due =
      is(Kind::kDelay) ? reactor_.now() + fault_->delay : std::max(free_at_, reactor_.now());
  held_.push_back(std::move(event));
  schedule();
  return true;
}

void FaultyLink::drop_held() {
  held_.clear();
  held_bytes_ = 0;
  unfinished_ = nullptr;
}

void FaultyLink::fail_now(Error why) {
  if (has_dropped_events_) return;
  drop_held();
  hold({.kind = HeldEvent::Kind::kFailed, .error = std::move(why)});
  passing_ = false;
  has_dropped_events_ = true;
}

TimePoint FaultyLink::next_delivery() const {
  if (held_.empty() || hears_nothing() || &held_.front() == unfinished_) return kNever;
  return held_.front().due;
}

void FaultyLink::schedule() {
  if (fencing_) return;
  TimePoint due = next_delivery();
  if (refused_) due = std::min(due, room_at());
  if (due < timer_.due()) timer_.arm(due);
}

void FaultyLink::on_timer() {
  while (next_delivery() <= reactor_.now()) {
    const HeldEvent event = std::move(held_.front());
    held_.pop_front();
    held_bytes_ -= event.weight();
    deliver(event);
  }
  if (room_at() <= reactor_.now() && std::exchange(refused_, false)) handler_->on_writable();
  schedule();
}

void FaultyLink::deliver(const HeldEvent& event) {
  switch (event.kind) {
    case HeldEvent::Kind::kDirectDone:
      return handler_->on_direct_done(event.count);
    case HeldEvent::Kind::kProbeAnswered:
      return handler_->on_probe_answered();
    case HeldEvent::Kind::kFailed:
      return handler_->on_failed(event.error);
    case HeldEvent::Kind::kFrame:
      break;
  }
  handler_->on_header(event.header, event.payload.size());
  if (event.payload.empty()) return;
  for (std::size_t offset = 0; offset < event.payload.size();) {
    const ByteSpan into = handler_->receive_buffer(offset);
    if (into.empty()) break;
    const std::size_t size = std::min(into.size(), event.payload.size() - offset);
    std::memcpy(into.data(), event.payload.data() + offset, size);
    offset += size;
  }
  handler_->on_payload();
}

}  // namespace dts::transport
