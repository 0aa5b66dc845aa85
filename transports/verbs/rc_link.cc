#include "transports/verbs/rc_link.h"

#include <fmt/format.h>

#include <cassert>
#include <cstdlib>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::transport::verbs {
namespace {

using Stage = QpTeardown::Stage;
using Received = RcQueues::Received;

// A NIC sends again only after its ACK timeout, unless a later packet shows the peer the gap. So a
// probe that may have been lost is followed by up to this many more.
constexpr std::uint8_t kProbeRepeatsMax = 4;
// A link that makes fewer requests in a rest period is at rest. Its heartbeats make a few.
constexpr std::uint32_t kBusyRequestsMin = 8;

}  // namespace

RcLink::RcLink(VerbsWorker& verbs_worker, const Port& port, Parts parts)
    : teardown_(*this),
      verbs_worker_(verbs_worker),
      port_(port),
      calls_(verbs_worker.worker_queue()),
      port_state_(parts.port_state),
      numa_node_(port.device->numa_node()),
      counter_sampler_(verbs_worker.devices().counter_sampler(port)),
      keys_(port.device->keys()),
      timer_(verbs_worker.reactor(), [this] { teardown_.on_timer(); }),
      rest_timer_(verbs_worker.reactor(), [this] { on_timer(); }),
      group_(&parts.group),
      queue_(&group_->completions()),
      cq_slot_(queue_->take_slot(*this)),
      pair_(std::move(parts.pair)),
      queues_(*group_, *pair_, cq_slot_, parts.limits,
              SendBuffers(std::move(parts.send_pool), *this, parts.limits.send_blocks_max)) {}

// A link with no handler has given out no key and started no transfer, so its queue pair can touch
// only the group's buffers.
RcLink::~RcLink() {
  if (teardown_.stage() == Stage::kGone) return;
  release(handler_ != nullptr && pair_->destroy_patiently());
}

Result<> RcLink::start(const CmEvent& event, const PrivateData& peer, ibv_mtu mtu,
                       std::vector<std::byte> reply, OnStarted then) {
  if (peer.resting_window == 1 && port_.device->protocol().over_tcp) {
    return Error{Errc::kProtocol, "the peer's window has no slot beside the one that iWARP needs"};
  }
  peer_probe_ = {peer.probe_address, peer.probe_key};
  // A peer with a resting window may share its receives, and then a third party that overruns its
  // window can take the one that was meant for this link. The peer's next poll replaces it.
  const QueuePair::Terms terms{event.reads_in_max, event.reads_out_max, mtu,
                               /*waits_for_receives=*/peer.resting_window != 0};
  starting_ = std::make_unique<Starting>(
      Starting{terms, peer.resting_window, std::move(reply), std::move(then)});
  return try_to_start();
}

Result<> RcLink::try_to_start() {
  if (teardown_.failure()) return *teardown_.failure();
  const Result<bool> posted = queues_.start(starting_->peer_resting_window, *this);
  if (!posted) return posted.error();
  if (!*posted) {
    rest_timer_.arm(Clock::now() + kSlowDeviceRetry);
    return {};
  }
  calls_.run(
      port_.device->control(),
      [pair = pair_, terms = starting_->terms, reply = starting_->reply] {
        return reply.empty() ? pair->establish(terms) : pair->accept(terms, reply);
      },
      [this](const Result<>& connected) {
        finish_starting(catch_out_of_memory([&]() -> Result<> {
          if (!connected) return connected;
          description_ = on_started(starting_->terms.mtu);
          priorities_ = priorities_of(pair_->route().sl, pair_->route().grh.traffic_class);
          return starting_->reply.empty() ? confirm() : Result<>();
        }));
      });
  return {};
}

void RcLink::on_timer() {
  if (!starting_) return on_rest_timer();
  const Result<> tried = catch_out_of_memory([this] { return try_to_start(); });
  if (!tried) finish_starting(tried);
}

void RcLink::finish_starting(const Result<>& outcome) {
  std::exchange(starting_, nullptr)->then(outcome);
}

LinkCaps RcLink::caps() const {
  // On iWARP, a put is done only after such a READ anyway.
  const bool acks_early = !verbs_worker_.devices().protocol().over_tcp;
  return {.payload_bytes_max = kFramePayloadBytesMax,
          .direct = true,
          .polled = true,
          .numa_node = numa_node_,
          .window_bytes = window_bytes(port_state_.gbps),
          .readback = acks_early ? std::optional(peer_probe_) : std::nullopt};
}

void RcLink::set_handler(LinkHandler& handler) {
  queues_.set_handler(handler);
  const bool is_first = std::exchange(handler_, &handler) == nullptr;
  if (is_first && (queues_.receives().has_held() || teardown_.failure())) {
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

bool RcLink::reaches(const Memory& memory) const {
  return teardown_.is_up() && keys_.of(memory) != 0 && keys_.of(memory, IBV_WR_RDMA_READ) != 0;
}

void RcLink::probe() {
  if (!teardown_.is_up()) return;
  if (!probe_) {
    probe_ = read_probe();
    probe_repeats_ = 0;
  } else if (probe_repeats_ < kProbeRepeatsMax && !port_.device->protocol().over_tcp &&
             sends().make_ready()) {
    ++probe_repeats_;
    read_probe();
  }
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

void RcLink::use_new_room() {
  if (queues_.update_is_due() || refused_) [[unlikely]]
    serve_waiting_sends();
}

// The credit update goes first, so that a busy handler cannot starve the peer of slots.
[[gnu::noinline]] void RcLink::serve_waiting_sends() {
  if (queues_.queue_update()) flush();
  if (refused_ && teardown_.is_up()) {
    refused_ = false;
    handler_->on_writable();
  }
}

[[gnu::flatten]] void RcLink::on_received(const ibv_wc& completion) {
  ReceiveBuffer* const buffer = queues_.receives().complete(completion);
  if (buffer == nullptr) [[unlikely]]
    return on_unusual_receive(completion);
  if (handler_ != nullptr && teardown_.is_up() && !queues_.receives().has_held()) [[likely]]
    return read(*buffer);
  hold(*buffer);
}

[[gnu::noinline]] void RcLink::hold(ReceiveBuffer& buffer) {
  queues_.receives().hold(buffer);
  if (handler_ != nullptr) return read_held_receives();
  // The data shows that the peer is connected, even if its last handshake message is lost.
  if (teardown_.is_up()) rdma_notify(pair_->id(), IBV_EVENT_COMM_EST);
}

[[gnu::noinline]] void RcLink::read_held_receives() {
  while (queues_.receives().has_held() && may_read()) read(queues_.receives().take_held());
}

bool RcLink::may_read() { return teardown_.is_up() || (may_report() && receives_valid_); }

void RcLink::read(ReceiveBuffer& buffer) {
  if (const Received received = queues_.read(buffer); received != Received::kRead) [[unlikely]]
    on_unusual_read(received);
}

[[gnu::noinline]] void RcLink::on_unusual_read(Received received) {
  switch (received) {
    case Received::kRead:
      return;
    case Received::kWindowGrew:
      return watch_for_rest();
    case Received::kBadCreditHeader:
      return fail_protocol("credit header");
    case Received::kBadFramePrefix:
      return fail_protocol("frame prefix");
    case Received::kPostFailed:
      return fail_call("ibv_post_recv", queues_.post_status());
  }
}

[[gnu::flatten]] void RcLink::after_receives() {
  if (!teardown_.is_up()) [[unlikely]]
    return teardown_.advance();
  if (handler_ != nullptr) use_new_room();
}

void RcLink::on_caught_up() {
  catches_up_for_block_ = false;
  if (handler_ != nullptr) {
    read_held_receives();
    after_receives();
  }
  teardown_.report_failure();
}

// Rest: what the link took while it was busy goes back to the pools, at both ends.

void RcLink::on_block_granted() {
  if (!std::exchange(catches_up_for_block_, true)) queue_->catch_up(cq_slot_);
  watch_for_rest();  // In case the handler no longer has anything to send.
}

void RcLink::watch_for_rest() {
  if (rest_timer_.due() != kNever) return;
  requests_at_rest_check_ = sends().requests_made();
  rest_timer_.arm(verbs_worker_.reactor().now() + kRestPeriod);
}

void RcLink::on_rest_timer() {
  if (!teardown_.is_up()) return;
  if (sends().requests_made() - requests_at_rest_check_ < kBusyRequestsMin) {
    queues_.release_window();
    // The last SENDs may be unsignalled, so a READ behind them shows when their block is free.
    if (sends().rest()) read_probe();
    flush();
  }
  if (queues_.holds_extra()) watch_for_rest();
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
    teardown_.fail_instead(error_with_fallback(
        Errc::kRemoteAccess, "the peer's device refused a direct access", "out of memory"));
  } else if (completion.status != IBV_WC_SUCCESS && teardown_.stage() < Stage::kStopping) {
    teardown_.fail(catch_out_of_memory([&] { return explain(completion); }));
  }
  sends().abandon(number);
  teardown_.advance();
}

[[gnu::noinline]] void RcLink::on_unusual_receive(const ibv_wc& completion) {
  if (teardown_.stage() >= Stage::kStopping) return;
  if (completion.status == IBV_WC_SUCCESS || completion.status == IBV_WC_LOC_LEN_ERR) {
    return teardown_.fail(error_with_fallback(
        Errc::kProtocol, "the peer sent something that fits no receive slot", "out of memory"));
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
  const Result<> up = port_.check_up();
  return up ? std::nullopt : std::optional(up.error());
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
  queues_.receives().close();
  before_stop();
}

bool RcLink::start_job(QpTeardown::Job job) {
  return if_memory_allows([&] {
    calls_.run(
        port_.device->control(),
        [pair = pair_, job] {
          job == QpTeardown::Job::kStop ? pair->stop() : pair->destroy();
          return Result<>();
        },
        [this, job](const Result<>&) { on_job_done(job); });
  });
}

// A queue pair flushes no receives of a shared queue, and not every device reports that it has
// taken its last one. So a READ is posted to the stopped pair, and its flush stands in for those.
void RcLink::on_job_done(QpTeardown::Job job) {
  if (teardown_.stage() == Stage::kStopping && queues_.receives().is_shared()) {
    has_drain_marker_ = true;
    read_probe();
    sends().flush();
  }
  teardown_.on_job_done(job);
}

bool RcLink::has_flushed_none() const {
  const ReceiveQueue& receives = queues_.receives();
  return receives.is_shared() ? !(has_drain_marker_ && sends().idle())
                              : receives.has_flushed_none();
}

bool RcLink::is_drained() const {
  // siw flushes its sends before its receives, and never those posted after the peer closed.
  const bool sends_settled = sends().settled() || port_.device->is_siw();
  return (sends_settled && queues_.receives().settled()) || queue_->broken();
}

bool RcLink::awaits_first_flush() const { return has_flushed_none() && !port_.device->is_gone(); }

// Outside a poll the reactor's time may be old, so a real delay counts from the clock.
void RcLink::set_timer(Duration delay) {
  if (delay == kForever) return timer_.cancel();
  timer_.arm(delay == Duration() ? verbs_worker_.reactor().now() : Clock::now() + delay);
}

bool RcLink::release_if_destroyed() {
  if (!pair_->is_destroyed()) return false;
  after_destroy();
  release(true);
  return true;
}

bool RcLink::finish_fence() {
  if (teardown_.stage() == Stage::kGone) return true;
  close_sends();
  if (!pair_->destroy_patiently()) return false;
  release(true);
  return true;
}

void RcLink::give_up_fence() {
  if (teardown_.stage() != Stage::kGone) release(pair_->is_destroyed());
}

void RcLink::release(bool buffers_are_free) {
  teardown_.on_released();
  calls_.cancel();
  verbs_worker_.forget(pair_->id());
  queues_.receives().leave(buffers_are_free, !has_flushed_none());
  sends().leave(buffers_are_free);
  queue_ = nullptr;
  LinkGroup& group = *std::exchange(group_, nullptr);
  LinkGroups& groups = verbs_worker_.groups();
  buffers_are_free ? groups.free_slot(group, cq_slot_) : groups.retire(group, cq_slot_, pair_);
  pair_.reset();
  port_.device.reset();
}

}  // namespace dts::transport::verbs
