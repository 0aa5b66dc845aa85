#include "transports/fault/faulty_path.h"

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
// Its queue builds up slowly, since all that it holds is heard of at once, after a silence.
constexpr Duration kQueueMax = 100ms;
constexpr int kQueueGrowth = 3;  // Times slower than the clock.

}  // namespace

FaultyPath::FaultyPath(Reactor& reactor, std::unique_ptr<Path>&& inner, PathSink& sink)
    : reactor_(reactor), sink_(&sink), timer_(reactor, [this] { on_timer(); }) {
  inner_ = std::move(inner);
  inner_->set_sink(*this);
}

void FaultyPath::set_fault(const Fault* fault) {
  assert(fault == nullptr || fault->kind != Kind::kFlap);
  const bool was_deaf = is(Kind::kBlackhole);
  fault_ = fault != nullptr ? std::optional(*fault) : std::nullopt;
  if (was_deaf != is(Kind::kBlackhole)) inner_->set_deaf(!was_deaf);
  free_at_ = since_ = reactor_.now();
  for (News& news : held_) news.due = reactor_.now();
  if (is(Kind::kError)) break_off({Errc::kPathFailed, "a drill made it fail"});
  schedule();
}

std::unique_ptr<Path> FaultyPath::take_inner() {
  assert(is_spent());
  inner_->set_sink(*sink_);
  return std::move(inner_);
}

PathTraits FaultyPath::traits() const {
  PathTraits traits = inner_->traits();
  traits.runs = false;
  if (is(Kind::kThrottle)) {
    traits.payload_bytes_max = std::clamp<std::size_t>(fault_->bytes_per_s / (1s / kPieceTime),
                                                       kPayloadBytesMin, traits.payload_bytes_max);
  }
  return traits;
}

TimePoint FaultyPath::room_at() const {
  if (is(Kind::kBlackhole) || lossy_) return kNever;
  return free_at_ - std::min(kQueueMax, (free_at_ - since_) / kQueueGrowth);
}

bool FaultyPath::admits() {
  if (room_at() <= reactor_.now()) return true;
  refused_ = true;
  schedule();
  return false;
}

// Both directions share the throttled link, so that it slows reads as it does writes.
void FaultyPath::charge(std::size_t bytes) {
  if (!is(Kind::kThrottle)) return;
  free_at_ =
      std::max(free_at_, reactor_.now()) + Duration(std::nano::den * bytes / fault_->bytes_per_s);
}

bool FaultyPath::send(ByteView header, ByteView payload) {
  if (!admits() || !inner_->send(header, payload)) return false;
  charge(header.size() + payload.size());
  return true;
}

std::size_t FaultyPath::put(const Segment& local, RemoteKey remote) {
  return transfer(&Path::put, local, remote);
}

std::size_t FaultyPath::get(const Segment& local, RemoteKey remote) {
  return transfer(&Path::get, local, remote);
}

std::size_t FaultyPath::transfer(decltype(&Path::put) start, Segment local, RemoteKey remote) {
  if (!admits()) return 0;
  if (is(Kind::kThrottle)) local.size = std::min(local.size, traits().payload_bytes_max);
  const std::size_t taken = (*inner_.*start)(local, remote);
  charge(taken);
  return taken;
}

void FaultyPath::fence(FenceWhen when) {
  fencing_ = true;
  lossy_ |= !held_.empty();
  drop_held();
  timer_.cancel();
  inner_->fence(is(Kind::kBlackhole) ? FenceWhen::kNow : when);
}

void FaultyPath::on_header(ByteView header, std::size_t payload_size) {
  passing_ = passes();
  if (passing_) return sink_->on_header(header, payload_size);
  charge(header.size() + payload_size);
  const bool held = hold({.kind = News::Kind::kFrame,
                          .header = {header.begin(), header.end()},
                          .payload = std::vector<std::byte>(payload_size)});
  if (held && payload_size != 0) unfinished_ = &held_.back();
}

ByteSpan FaultyPath::landing(std::size_t offset) {
  if (passing_) return sink_->landing(offset);
  return unfinished_ != nullptr ? ByteSpan(unfinished_->payload).subspan(offset) : ByteSpan();
}

void FaultyPath::on_payload() {
  if (passing_) return sink_->on_payload();
  unfinished_ = nullptr;
  schedule();
}

void FaultyPath::on_direct_done(std::size_t count) {
  if (passes()) return sink_->on_direct_done(count);
  hold({.kind = News::Kind::kDirectDone, .count = count});
}

void FaultyPath::on_probe_answered() {
  if (passes()) return sink_->on_probe_answered();
  hold({.kind = News::Kind::kProbeAnswered});
}

void FaultyPath::on_writable() {
  refused_ = true;
  schedule();
}

void FaultyPath::on_failed(const Error& error) {
  if (unfinished_ != nullptr) return break_off(error);  // That frame will never be whole.
  hold({.kind = News::Kind::kFailed, .error = error});
  lossy_ = true;
}

bool FaultyPath::hold(News news) {
  if (lossy_) return false;
  held_bytes_ += news.weight();
  if (held_bytes_ > kHeldBytesMax) {
    break_off({Errc::kPathFailed, "a drill held back more than it had room for"});
    return false;
  }
  news.due = is(Kind::kDelay) ? reactor_.now() + fault_->delay : std::max(free_at_, reactor_.now());
  held_.push_back(std::move(news));
  schedule();
  return true;
}

void FaultyPath::drop_held() {
  held_.clear();
  held_bytes_ = 0;
  unfinished_ = nullptr;
}

void FaultyPath::break_off(Error why) {
  if (lossy_) return;
  drop_held();
  hold({.kind = News::Kind::kFailed, .error = std::move(why)});
  passing_ = false;
  lossy_ = true;
}

TimePoint FaultyPath::next_news() const {
  if (held_.empty() || hears_nothing() || &held_.front() == unfinished_) return kNever;
  return held_.front().due;
}

void FaultyPath::schedule() {
  if (fencing_) return;
  TimePoint due = next_news();
  if (refused_) due = std::min(due, room_at());
  if (due < timer_.due()) timer_.arm(due);
}

void FaultyPath::on_timer() {
  while (next_news() <= reactor_.now()) {
    const News news = std::move(held_.front());
    held_.pop_front();
    held_bytes_ -= news.weight();
    deliver(news);
  }
  if (room_at() <= reactor_.now() && std::exchange(refused_, false)) sink_->on_writable();
  schedule();
}

void FaultyPath::deliver(const News& news) {
  switch (news.kind) {
    case News::Kind::kDirectDone:
      return sink_->on_direct_done(news.count);
    case News::Kind::kProbeAnswered:
      return sink_->on_probe_answered();
    case News::Kind::kFailed:
      return sink_->on_failed(news.error);
    case News::Kind::kFrame:
      break;
  }
  sink_->on_header(news.header, news.payload.size());
  if (news.payload.empty()) return;
  for (std::size_t offset = 0; offset < news.payload.size();) {
    const ByteSpan into = sink_->landing(offset);
    if (into.empty()) break;
    const std::size_t size = std::min(into.size(), news.payload.size() - offset);
    std::memcpy(into.data(), news.payload.data() + offset, size);
    offset += size;
  }
  sink_->on_payload();
}

}  // namespace dts::transport
