#include "tools/cli/load/flow.h"

namespace dts::load {
namespace {

constexpr std::uint64_t kWarmId = 1;

}  // namespace

Flow::Flow(const Shared& shared, ConnectionId id, const Workload& workload)
    : shared_(shared), id_(id), workload_(workload) {
  outbox_.receives.push_back(Operation::receive(welcome_));
  outbox_.operations.push_back(
      Operation::send(ConstBuffer(hello_.data(), encode_hello(workload, hello_))));
}

void Flow::on_event(const Event& event, TimePoint now) {
  if (event.kind == Event::Kind::kClosed) {
    fail({Errc::kClosed, "the server closed the connection"});
    info();
    closed_ = true;
  } else if (is_completion(event) && phase_ != Phase::kEnded) {
    if (const Result<> handled = on_completion(event, now); !handled) fail(handled.error());
  }
}

Result<> Flow::on_completion(const Event& event, TimePoint now) {
  if (phase_ == Phase::kLoaded) [[likely]] {
    return source_->on_event(event, now);
  }
  if (event.kind != Event::Kind::kDone &&
      (event.status == Errc::kOk || event.status == Errc::kTooSmall)) {
    return on_welcome(std::span(welcome_).first(event.status == Errc::kOk ? event.size : 0));
  }
  if (event.status != Errc::kOk) return error_of(event);
  if (event.id == kWarmId) phase_ = Phase::kReady;
  return {};
}

Result<> Flow::on_welcome(ByteView bytes) {
  const Result<RemoteSlice> remote = decode_welcome(bytes);
  if (!remote) return remote.error();
  remote_ = *remote;
  Result<Arena> arena = Arena::create(shared_.context, Source::arena_bytes(workload_));
  if (!arena) return arena.error();
  arena_.emplace(std::move(*arena));
  // The first access to a region asks the server's software for its key. Once the flush is done,
  // one-sided operations need that software no more.
  outbox_.operations.push_back(Operation::read(arena_->buffer(0, 1), remote_));
  outbox_.operations.push_back(Operation::flush().with_id(kWarmId));
  phase_ = Phase::kWarming;
  return {};
}

void Flow::post(TimePoint now) {
  if (phase_ == Phase::kLoaded) {
    source_->refill(now);
    if (source_->finished()) phase_ = Phase::kEnded;
  }
  if (!closed_ && !error_) outbox_.post(shared_.worker, id_);
}

void Flow::start() {
  source_.emplace(workload_, *arena_, remote_, outbox_, shared_.totals);
  phase_ = Phase::kLoaded;
}

void Flow::stop() { source_->stop(); }

void Flow::close() { outbox_.operations.push_back(Operation::close()); }

void Flow::fail(const Error& why) {
  if (phase_ == Phase::kEnded) return;
  phase_ = Phase::kEnded;
  if (source_ && source_->finished()) return;
  // When the connection has ended, its cause says more than any operation's status.
  error_ = info().error.code != Errc::kOk ? info_.error : why;
  shared_.worker.abort(id_);
}

const ConnectionInfo& Flow::info() {
  if (Result<ConnectionInfo> fresh = shared_.worker.info(id_)) info_ = std::move(*fresh);
  return info_;
}

}  // namespace dts::load
