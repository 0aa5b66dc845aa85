#include "transports/verbs/qp_teardown.h"

#include <utility>

namespace dts::transport::verbs {

void QpTeardown::set_handler(LinkHandler& handler) {
  if (std::exchange(handler_, &handler) == nullptr && stage_ == Stage::kStopping) start(Job::kStop);
}

void QpTeardown::fail(Error error) {
  if (!failure_) {
    failure_ = std::move(error);
    delegate_.schedule_failure_report();
  }
  stop();
}

void QpTeardown::fail_instead(Error error) {
  failure_.reset();
  fail(std::move(error));
}

void QpTeardown::report_failure() {
  if (!failure_ || handler_ == nullptr || reported_ != Reported::kNothing) return;
  delegate_.classify_failure(*failure_);
  reported_ = Reported::kFailed;
  handler_->on_failed(*failure_);
}

void QpTeardown::fence(Link::FenceWhen when) {
  if (reported_ >= Reported::kFencing) return;
  set_drop_input(false);
  reported_ = Reported::kFencing;
  if (stage_ == Stage::kGone) return delegate_.set_timer(Duration());
  if (stage_ != Stage::kUp) return;
  if (when == Link::FenceWhen::kNow || !delegate_.flush_last_sends()) return stop();
  stage_ = Stage::kFlushing;
  delegate_.set_timer(kFlushLimit);
}

// A queue pair in the error state answers nothing, which is what a blackhole needs. Destroying its
// id would tell the peer, so the teardown stays in kDraining for as long as input is dropped.
void QpTeardown::set_drop_input(bool drop_input) {
  const bool dropped_input = std::exchange(drops_input_, drop_input);
  if (drop_input && stage_ == Stage::kUp) fail({Errc::kPathFailed, "a drill's blackhole ended it"});
  if (dropped_input && !drop_input && stage_ == Stage::kDraining) drain();
}

void QpTeardown::advance() {
  if (stage_ == Stage::kFlushing && delegate_.sends_are_done()) return stop();
  if (stage_ == Stage::kDraining && delegate_.is_drained()) destroy();
}

void QpTeardown::on_job_done(Job job) {
  if (stage_ == Stage::kGone) return;
  if (job == Job::kStop) return drain();
  if (!delegate_.release_if_destroyed()) return delegate_.set_timer(kDestroyRetryInterval);
  stage_ = Stage::kGone;
  report_end();
}

void QpTeardown::on_timer() {
  switch (stage_) {
    case Stage::kUp:
      return;
    case Stage::kFlushing:
      return stop();
    case Stage::kStopping:
      return start(Job::kStop);
    case Stage::kDraining:
      if (delegate_.awaits_first_flush() && !std::exchange(drain_extended_, true)) {
        return delegate_.set_timer(kFirstFlushLimit);
      }
      return destroy();
    case Stage::kDestroying:
      return destroy();
    case Stage::kGone:
      return report_end();
  }
}

void QpTeardown::stop() {
  if (stage_ >= Stage::kStopping) return;
  stage_ = Stage::kStopping;
  delegate_.close_sends();
  delegate_.set_timer(kForever);
  if (handler_ != nullptr) start(Job::kStop);
}

void QpTeardown::drain() {
  stage_ = Stage::kDraining;
  delegate_.set_timer(kDrainLimit);
  advance();
}

void QpTeardown::destroy() {
  if (drops_input_) return;
  stage_ = Stage::kDestroying;
  delegate_.set_timer(kForever);
  start(Job::kDestroy);
}

void QpTeardown::start(Job job) {
  if (!delegate_.start_job(job)) delegate_.set_timer(kJobRetryInterval);
}

// A link that is gone has left its completion queue, so no poll will call report_failure().
void QpTeardown::report_end() {
  if (reported_ == Reported::kNothing) {
    reported_ = Reported::kFailed;
    handler_->on_failed(*failure_);
  } else if (reported_ == Reported::kFencing) {
    reported_ = Reported::kFenced;
    handler_->on_fenced();
  }
}

}  // namespace dts::transport::verbs
