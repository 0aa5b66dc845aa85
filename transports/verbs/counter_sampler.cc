#include "transports/verbs/counter_sampler.h"

#include "base/out_of_memory.h"

namespace dts::transport::verbs {
namespace {

constexpr Duration kSampleInterval = std::chrono::milliseconds(50);
constexpr Duration kRestAfter = std::chrono::seconds(1);

}  // namespace

CongestionCounters CounterSampler::read() {
  if (state_.load(std::memory_order_relaxed) != State::kAsked &&
      state_.exchange(State::kAsked) == State::kResting) {
    if (!if_memory_allows([this] { background_.post([this] { sample(); }); }))
      state_ = State::kResting;
  }
  return {congestion_events_.load(std::memory_order_relaxed),
          pauses_.load(std::memory_order_relaxed)};
}

void CounterSampler::sample() try {
  const TimePoint now = Clock::now();
  if (state_.exchange(State::kSampled) == State::kAsked) asked_at_ = now;
  State unasked = State::kSampled;
  if (now - asked_at_ >= kRestAfter && state_.compare_exchange_strong(unasked, State::kResting)) {
    counters_.reset();
    return publish({});
  }
  if (!counters_) counters_.emplace(directory_);
  const CongestionCounters congestion_counters = counters_->read();
  const bool had_congestion_events = congestion_events_.load(std::memory_order_relaxed) != 0;
  publish(congestion_counters);
  // The files of a device that has gone stay unreadable, even if another takes its name.
  if (congestion_counters.congestion_events == 0 && had_congestion_events) counters_.reset();
  if (!timer_) timer_.emplace(background_.reactor(), [this] { sample(); });
  timer_->arm(Clock::now() + kSampleInterval);
} catch (const std::bad_alloc&) {
  counters_.reset();
  publish({});
  state_ = State::kResting;  // The next read() tries again.
}

void CounterSampler::publish(const CongestionCounters& congestion_counters) {
  congestion_events_.store(congestion_counters.congestion_events, std::memory_order_relaxed);
  pauses_.store(congestion_counters.pauses, std::memory_order_relaxed);
}

}  // namespace dts::transport::verbs
