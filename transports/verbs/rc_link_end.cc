// How a link fails and is fenced: stop posting, move the queue pair to the error state, poll out
// its completions, destroy it, and only then say so and free its buffers.
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"
#include "transports/verbs/rc_link.h"

namespace dts::transport::verbs {
namespace {

constexpr Duration kFlushLimit = std::chrono::milliseconds(200);
// A device need not flush what was posted after its queue pair failed, and a dead one flushes
// nothing.
constexpr Duration kDrainLimit = std::chrono::milliseconds(20);
// A device that has flushed nothing gets this much longer before it is taken to have crashed.
constexpr Duration kFirstFlushLimit = std::chrono::milliseconds(200);
// For a device that refuses to stop or to destroy a queue pair.
constexpr Duration kDestroyRetryInterval = std::chrono::milliseconds(50);
constexpr int kDestructorTries = 20;
// For a step that found no memory.
constexpr Duration kRetryInterval = std::chrono::milliseconds(5);

// An exception in a poll would break the completion queue, and with it every link that shares it.
template <typename Explain>
Error in_words(Explain explain) {
  Error error = out_of_memory();
  if_memory_allows([&] { error = explain(); });
  return error;
}

Error in_words(Errc code, const char* message) {
  return {code, in_words([&] { return Error{code, message}; }).message};
}

}  // namespace

RcLink::~RcLink() {
  if (stage_ == Stage::kGone) return;
  pair_->destroy();
  for (int tries = 1; !pair_->is_destroyed() && tries < kDestructorTries; ++tries) {
    std::this_thread::sleep_for(kDestroyRetryInterval);
    pair_->destroy();
  }
  release();
}

void RcLink::give_up_fence() {
  if (stage_ != Stage::kGone) release();
}

// A queue pair in the error state answers nothing. Only destroying its id would tell the peer.
void RcLink::set_drop_input(bool drop_input) {
  const bool dropped_input = std::exchange(drops_input_, drop_input);
  if (drop_input && stage_ == Stage::kUp) fail({Errc::kPathFailed, "a drill's blackhole ended it"});
  if (dropped_input && !drop_input && stage_ == Stage::kDraining) on_stopped();
}

void RcLink::fence(FenceWhen when) {
  if (reported_ >= Reported::kFencing) return;
  set_drop_input(false);
  reported_ = Reported::kFencing;
  if (stage_ == Stage::kGone) return timer_.arm(verbs_worker_.reactor().now());
  if (stage_ != Stage::kUp) return;
  if (when == FenceWhen::kAfterFlush) flush();
  if (when == FenceWhen::kNow || all_acked() || stage_ != Stage::kUp) return stop();

  // The last SENDs may be unsignalled, so a READ behind them shows that they have arrived.
  read_probe();
  if (sends_.flush() != 0) return stop();
  sends_.close();
  stage_ = Stage::kFlushing;
  timer_.arm(Clock::now() + kFlushLimit);
}

void RcLink::on_cm_event(CmEvent& event) try {
  if (event.type == RDMA_CM_EVENT_ESTABLISHED || event.type == RDMA_CM_EVENT_TIMEWAIT_EXIT) return;
  Error error = event.failure(port_);
  if (error.code != Errc::kClosed) error.code = Errc::kPathFailed;
  fail(std::move(error));
} catch (const std::bad_alloc&) {
  fail(out_of_memory());
}

void RcLink::on_device_event(const DeviceEvent& event) {
  if (event.kind == DeviceEvent::Kind::kPairBroken) {
    if (event.pair_number == pair_->number()) fail({Errc::kPathFailed, event.cause});
  } else if (auto error = event.ends(port_)) {
    fail(std::move(*error));
  }
}

void RcLink::on_queue_broken(const Error& error) {
  fail(error);
  advance();
}

void RcLink::on_unusual_send(const ibv_wc& completion) {
  const std::uint32_t number = WorkId::number(completion.wr_id);
  const bool counts = may_report() && sends_valid_;
  if (completion.status == IBV_WC_SUCCESS && counts) {
    report_done_before(number + 1);
    return advance();
  }
  sends_valid_ = false;
  if (completion.status == IBV_WC_REM_ACCESS_ERR && counts && sends_.is_direct(number)) {
    // The peer executes in order, and this is the first failure, so all before it is done. No
    // other status says that much. It also explains whatever else the same refusal has set off.
    report_done_before(number);
    failure_.reset();
    fail(in_words(Errc::kRemoteAccess, "the peer's device refused a direct access"));
  } else if (completion.status != IBV_WC_SUCCESS && stage_ < Stage::kStopping) {
    fail(in_words([&] { return explain(completion); }));
  }
  sends_.abandon(number);
  advance();
}

void RcLink::on_unusual_receive(const ibv_wc& completion) {
  if (stage_ >= Stage::kStopping) return;
  if (completion.status == IBV_WC_SUCCESS || completion.status == IBV_WC_LOC_LEN_ERR) {
    return fail(in_words(Errc::kProtocol, "the peer sent something that fits no receive slot"));
  }
  fail(in_words([&] { return explain(completion); }));
}

// A local cause often shows in a completion before its event arrives.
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

// Between on_failed() and fence() the handler expects no news, and what follows a gap is no use.
bool RcLink::may_report() {
  if (reported_ == Reported::kFailed) sends_valid_ = receives_valid_ = false;
  return handler_ != nullptr && reported_ != Reported::kFailed;
}

// The handler hears of it from the next poll, behind whatever has arrived so far.
void RcLink::fail(Error error) {
  if (!failure_) {
    failure_ = std::move(error);
    queue_->catch_up(cq_slot_);
  }
  stop();
}

void RcLink::fail_call(std::string_view call, int status) {
  Error error = in_words([&] { return call_error(call, port_.device->name(), std::abs(status)); });
  fail({Errc::kPathFailed, std::move(error.message)});
}

void RcLink::fail_protocol(std::string_view what) {
  receives_valid_ = false;
  if (failure_ && failure_->code == Errc::kClosed) failure_.reset();
  fail(in_words([&] {
    return Error{Errc::kProtocol, fmt::format("the peer sent a malformed {}", what)};
  }));
}

void RcLink::on_caught_up() {
  if (handler_ != nullptr) {
    read_receives();
    after_receives();
  }
  if (failure_ && handler_ != nullptr && reported_ == Reported::kNothing) {
    classify_failure(*failure_);
    reported_ = Reported::kFailed;
    handler_->on_failed(*failure_);
  }
}

void RcLink::stop() {
  if (stage_ >= Stage::kStopping) return;
  stage_ = Stage::kStopping;
  sends_.close();
  before_stop();
  timer_.cancel();
  // Until there is a handler, a dial or a listener still uses the id, and drops the link itself.
  if (handler_ != nullptr) offload(&QueuePair::stop, &RcLink::on_stopped);
}

void RcLink::on_stopped() {
  if (stage_ == Stage::kGone) return;
  stage_ = Stage::kDraining;
  timer_.arm(Clock::now() + kDrainLimit);
  advance();
}

void RcLink::advance() {
  if (stage_ == Stage::kFlushing && sends_.idle()) return stop();
  if (stage_ != Stage::kDraining) return;
  // siw has flushed its sends before its receives, but for those posted after the peer closed.
  const bool sends_settled = sends_.settled() || port_.device->is_siw();
  if ((sends_settled && receives_.settled()) || queue_->broken()) destroy();
}

void RcLink::destroy() {
  if (drops_input_) return;
  stage_ = Stage::kDestroying;
  timer_.cancel();
  offload(&QueuePair::destroy, &RcLink::on_destroyed);
}

void RcLink::on_destroyed() {
  if (stage_ == Stage::kGone) return;
  if (!pair_->is_destroyed()) return timer_.arm(Clock::now() + kDestroyRetryInterval);
  // On iWARP a put is done only when a later READ is answered, which shows it to be in memory.
  const bool unflushed = receives_.has_flushed_none() && !queue_->broken();
  lossy_ = !port_.device->protocol().over_tcp &&
           (unflushed || pair_->has_faulted() || port_.device->has_failed());
  release();
  on_timer();
}

void RcLink::release() {
  leave();
  verbs_worker_.devices().background().dispose(std::move(pair_));
}

void RcLink::leave() {
  stage_ = Stage::kGone;
  verbs_worker_.forget(pair_->id());
  verbs_worker_.leave_slot(*std::exchange(queue_, nullptr), cq_slot_);
  port_.device.reset();
}

void RcLink::on_timer() {
  if (stage_ == Stage::kFlushing) return stop();
  if (stage_ == Stage::kStopping) return offload(&QueuePair::stop, &RcLink::on_stopped);
  if (stage_ == Stage::kDraining && receives_.has_flushed_none() && !port_.device->is_gone() &&
      !std::exchange(drain_extended_, true)) {
    return timer_.arm(Clock::now() + kFirstFlushLimit);
  }
  if (stage_ == Stage::kDraining || stage_ == Stage::kDestroying) return destroy();
  if (stage_ != Stage::kGone) return;
  if (reported_ == Reported::kNothing) {
    reported_ = Reported::kFailed;
    handler_->on_failed(*failure_);
  } else if (reported_ == Reported::kFencing) {
    reported_ = Reported::kFenced;
    handler_->on_fenced();
  }
}

void RcLink::offload(void (QueuePair::*work)(), void (RcLink::*then)()) try {
  verbs_worker_.offload([pair = pair_, work] { (*pair.*work)(); },
                        [self = std::weak_ptr(self_), then] {
                          if (const auto link = self.lock()) (**link.*then)();
                        });
} catch (const std::bad_alloc&) {
  timer_.arm(Clock::now() + kRetryInterval);
}

}  // namespace dts::transport::verbs
