#include "transports/verbs/rc_link.h"

#include <fmt/core.h>

#include <cassert>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::transport::verbs {
namespace {

using Stage = QpTeardown::Stage;
using Received = RcQueues::Received;

constexpr int kDestructorTries = 20;

// The code survives even if there is no memory for the message.
Error error_with_code(Errc code, const char* message) {
  return {code, catch_out_of_memory([&] { return Error{code, message}; }).message};
}

}  // namespace

RcLink::RcLink(VerbsWorker& verbs_worker, const Port& port, CompletionQueue& queue,
               std::shared_ptr<QueuePair> pair)
    : teardown_(*this),
      verbs_worker_(verbs_worker),
      port_(port),
      counter_sampler_(verbs_worker.devices().counter_sampler(port)),
      keys_(port.device->keys()),
      timer_(verbs_worker.reactor(), [this] { teardown_.on_timer(); }),
      self_(std::make_shared<RcLink*>(this)),
      queue_(&queue),
      cq_slot_(queue.take_slot(*this)),
      pair_(std::move(pair)),
      queues_(*pair_, *port.device, cq_slot_) {}

RcLink::~RcLink() {
  if (teardown_.stage() == Stage::kGone) return;
  pair_->destroy();
  for (int tries = 1; !pair_->is_destroyed() && tries < kDestructorTries; ++tries) {
    std::this_thread::sleep_for(QpTeardown::kDestroyRetryInterval);
    pair_->destroy();
  }
  release();
}

Result<> RcLink::start(const CmEvent& peer, RemoteKey peer_probe, ibv_mtu mtu) {
  if (teardown_.failure()) return *teardown_.failure();
  peer_probe_ = peer_probe;
  if (const int status = queues_.receives().post()) {
    return call_error("ibv_post_recv", port_.device->name(), std::abs(status));
  }
  if (auto started = pair_->start(peer.reads_in_max, peer.reads_out_max, mtu); !started) {
    return started;
  }
  description_ = on_started(mtu);
  return {};
}

LinkCaps RcLink::caps() const {
  return {.payload_bytes_max = kFramePayloadBytesMax, .direct = true, .polled = true};
}

void RcLink::set_handler(LinkHandler& handler) {
  queues_.set_handler(handler);
  const bool is_first = std::exchange(handler_, &handler) == nullptr;
  if (is_first && (queues_.receives().has_unread() || teardown_.failure())) {
    queue_->catch_up(cq_slot_);
  }
  teardown_.set_handler(handler);
}

// Data. The functions for failures are not inlined here, so that these stay short.

bool RcLink::send(ByteView header, ByteView payload) {
  assert(!header.empty() && header.size() <= kHeaderBytesMax);
  assert(payload.size() <= kFramePayloadBytesMax);
  if (sends().send(header, payload)) [[likely]]
    return true;
  on_refused();
  return false;
}

// Only requests that have been posted can complete and make room.
void RcLink::on_refused() {
  refused_ = true;
  flush();
}

std::optional<RemoteKey> RcLink::remote_key(const Memory& memory) {
  // A link that has ended may have given up its device, and with it the device's slot for keys.
  const std::uint64_t keys = teardown_.is_up() ? keys_.of(memory) : 0;
  if (keys == 0 || (memory.rights & (Rights::kRead | Rights::kWrite)) == Rights::kNone) return {};
  return RemoteKey{keys_.address(memory, memory.data), Keys::remote(keys)};
}

void RcLink::probe() {
  if (!teardown_.is_up() || probe_) return;
  probe_ = read_probe();
  flush();
}

[[gnu::flatten]] void RcLink::on_sent(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS || !teardown_.is_up()) [[unlikely]] {
    return on_unusual_send(completion);
  }
  report_done_before(WorkId::number(completion.wr_id) + 1);
  use_new_room();
}

void RcLink::report_done_before(std::uint32_t end) {
  if (const std::uint32_t count = sends().complete_before(end)) handler_->on_direct_done(count);
  if (probe_ && SendQueue::precedes(*probe_, end)) [[unlikely]] {
    probe_.reset();
    handler_->on_probe_answered();
  }
}

// The credit update goes first, so that a busy handler cannot starve the peer of slots.
void RcLink::use_new_room() {
  if (queues_.queue_update()) [[unlikely]]
    flush();
  if (refused_ && teardown_.is_up()) [[unlikely]] {
    refused_ = false;
    handler_->on_writable();
  }
}

[[gnu::flatten]] void RcLink::on_received(const ibv_wc& completion) {
  if (!queues_.receives().complete(completion)) [[unlikely]]
    return on_unusual_receive(completion);
  if (handler_ == nullptr) [[unlikely]] {
    // The data shows that the peer is connected, even if its last handshake message is lost.
    if (teardown_.is_up()) rdma_notify(pair_->id(), IBV_EVENT_COMM_EST);
    return;
  }
  read_receives();
}

void RcLink::read_receives() {
  while (queues_.receives().has_unread()) {
    if (!teardown_.is_up() && !(may_report() && receives_valid_)) [[unlikely]]
      return;
    const Received received = queues_.read();
    if (received == Received::kFrames) continue;
    if (received == Received::kBadCreditHeader) return fail_protocol("credit header");
    if (received == Received::kBadFramePrefix) return fail_protocol("frame prefix");
    // At once, because any frame that spends the update's credits must return the update's slot.
    post_receives(1);
  }
}

void RcLink::post_receives(std::uint32_t updates) {
  if (!teardown_.is_up()) return;
  if (const int status = queues_.repost(updates)) [[unlikely]]
    fail_call("ibv_post_recv", status);
}

[[gnu::flatten]] void RcLink::after_receives() {
  if (!teardown_.is_up()) [[unlikely]]
    return teardown_.advance();
  post_receives(0);
  if (handler_ != nullptr) use_new_room();
}

void RcLink::on_caught_up() {
  if (handler_ != nullptr) {
    read_receives();
    after_receives();
  }
  teardown_.report_failure();
}

// Failures. An exception in a poll would break the completion queue, and with it every link that
// shares it. So each message is built inside catch_out_of_memory().

void RcLink::on_cm_event(CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_ESTABLISHED || event.type == RDMA_CM_EVENT_TIMEWAIT_EXIT) return;
  teardown_.fail(catch_out_of_memory([&] {
    Error error = event.failure(port_);
    if (error.code != Errc::kClosed) error.code = Errc::kPathFailed;
    return error;
  }));
}

void RcLink::on_device_event(const DeviceEvent& event) {
  if (event.kind == DeviceEvent::Kind::kPairBroken) {
    if (event.pair_number == pair_->number()) teardown_.fail({Errc::kPathFailed, event.cause});
  } else if (auto error = event.ends(port_)) {
    teardown_.fail(std::move(*error));
  }
}

void RcLink::on_queue_broken(const Error& error) {
  teardown_.fail(error);
  teardown_.advance();
}

// For a request that has failed, and for any completion once the link is no longer up.
[[gnu::noinline]] void RcLink::on_unusual_send(const ibv_wc& completion) {
  const std::uint32_t number = WorkId::number(completion.wr_id);
  const bool counts = may_report() && sends_valid_;
  if (completion.status == IBV_WC_SUCCESS && counts) {
    report_done_before(number + 1);
    return teardown_.advance();
  }
  sends_valid_ = false;
  if (completion.status == IBV_WC_REM_ACCESS_ERR && counts && sends().is_direct(number)) {
    // The peer executes in order, and this is the first failure, so every earlier request is done.
    // No other status says that much. The refusal is also the cause of any failure seen so far.
    report_done_before(number);
    teardown_.fail_instead(
        error_with_code(Errc::kRemoteAccess, "the peer's device refused a direct access"));
  } else if (completion.status != IBV_WC_SUCCESS && teardown_.stage() < Stage::kStopping) {
    teardown_.fail(catch_out_of_memory([&] { return explain(completion); }));
  }
  sends().abandon(number);
  teardown_.advance();
}

[[gnu::noinline]] void RcLink::on_unusual_receive(const ibv_wc& completion) {
  if (teardown_.stage() >= Stage::kStopping) return;
  if (completion.status == IBV_WC_SUCCESS || completion.status == IBV_WC_LOC_LEN_ERR) {
    return teardown_.fail(
        error_with_code(Errc::kProtocol, "the peer sent something that fits no receive slot"));
  }
  teardown_.fail(catch_out_of_memory([&] { return explain(completion); }));
}

// A port that is down, or a device that is removed, often fails a request before its event arrives.
Error RcLink::explain(const ibv_wc& completion) const {
  const std::string port = port_.device->port_name(port_.number);
  if (completion.status == IBV_WC_RETRY_EXC_ERR) {
    return {Errc::kPathFailed, fmt::format("the peer stopped acknowledging on port {}", port)};
  }
  if (auto fault = local_fault()) return *fault;
  return {Errc::kPathFailed,
          fmt::format("the queue pair on port {} failed: {} (vendor code {})", port,
                      ibv_wc_status_str(completion.status), completion.vendor_err)};
}

std::optional<Error> RcLink::local_fault() const {
  const Device& device = *port_.device;
  if (!device.is_present()) {
    return Error{Errc::kPathFailed, fmt::format("device {} was removed", device.name())};
  }
  if (device.port_is_active(port_.number)) return std::nullopt;
  return Error{Errc::kPathFailed, fmt::format("port {} is down", device.port_name(port_.number))};
}

// Between on_failed() and fence() the handler expects no calls. A completion that is dropped then
// leaves a gap in the stream, so none that follows it may be reported either.
[[gnu::noinline]] bool RcLink::may_report() {
  if (teardown_.awaits_fence()) sends_valid_ = receives_valid_ = false;
  return handler_ != nullptr && !teardown_.awaits_fence();
}

[[gnu::noinline]] void RcLink::fail_call(std::string_view call, int status) {
  Error error =
      catch_out_of_memory([&] { return call_error(call, port_.device->name(), std::abs(status)); });
  teardown_.fail({Errc::kPathFailed, std::move(error.message)});
}

// A malformed message says more than the close that came after it, so it replaces that failure.
[[gnu::noinline]] void RcLink::fail_protocol(std::string_view what) {
  receives_valid_ = false;
  Error error = catch_out_of_memory([&] {
    return Error{Errc::kProtocol, fmt::format("the peer sent a malformed {}", what)};
  });
  const std::optional<Error>& earlier = teardown_.failure();
  if (earlier && earlier->code == Errc::kClosed) return teardown_.fail_instead(std::move(error));
  teardown_.fail(std::move(error));
}

// The steps that QpTeardown asks for.

bool RcLink::flush_last_sends() {
  flush();
  if (all_acked() || !teardown_.is_up()) return false;
  // The last SENDs may be unsignalled, so a READ behind them shows that they have arrived.
  read_probe();
  if (sends().flush() != 0) return false;
  sends().close();
  return true;
}

void RcLink::close_sends() {
  sends().close();
  before_stop();
}

bool RcLink::start_job(QpTeardown::Job job) {
  return if_memory_allows([&] {
    verbs_worker_.offload(
        [pair = pair_, job] { job == QpTeardown::Job::kStop ? pair->stop() : pair->destroy(); },
        [self = std::weak_ptr(self_), job] {
          if (const auto link = self.lock()) (*link)->teardown_.on_job_done(job);
        });
  });
}

bool RcLink::is_drained() const {
  // siw flushes its sends before its receives, and never those posted after the peer closed.
  const bool sends_settled = sends().settled() || port_.device->is_siw();
  return (sends_settled && queues_.receives().settled()) || queue_->broken();
}

bool RcLink::awaits_first_flush() const {
  return queues_.receives().has_flushed_none() && !port_.device->is_gone();
}

// Outside a poll the reactor's time may be old, so a real delay counts from the clock.
void RcLink::set_timer(Duration delay) {
  if (delay == kForever) return timer_.cancel();
  timer_.arm(delay == Duration() ? verbs_worker_.reactor().now() : Clock::now() + delay);
}

bool RcLink::release_if_destroyed() {
  if (!pair_->is_destroyed()) return false;
  after_destroy();
  release();
  return true;
}

void RcLink::give_up_fence() {
  if (teardown_.stage() != Stage::kGone) release();
}

void RcLink::release() {
  leave();
  verbs_worker_.devices().background().dispose(std::move(pair_));
}

void RcLink::leave() {
  teardown_.on_released();
  verbs_worker_.forget(pair_->id());
  verbs_worker_.leave_slot(*std::exchange(queue_, nullptr), cq_slot_);
  port_.device.reset();
}

}  // namespace dts::transport::verbs
