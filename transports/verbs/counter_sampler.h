// Keeps a recent sample of one port's counters, for as long as somebody asks.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "base/reactor.h"
#include "transports/verbs/background.h"
#include "transports/verbs/counters.h"

namespace dts::transport::verbs {

// Reading the counters may block, so the background thread samples them and workers read the latest
// sample. Sampling stops a second after the last read(). Devices owns one for each port, and
// destroys it after the background thread has stopped.
class CounterSampler {
 public:
  CounterSampler(Background& background, std::string directory)
      : background_(background), directory_(std::move(directory)) {}

  // Any thread may call it. After sampling has stopped it returns zeros until the next sample, so
  // that what happened meanwhile does not look like a sudden rise.
  CongestionCounters read();

 private:
  enum class State : std::uint8_t { kResting, kAsked, kSampled };

  void sample();
  void publish(const CongestionCounters& congestion_counters);

  Background& background_;
  const std::string directory_;
  std::atomic<State> state_ = State::kResting;
  std::atomic<std::uint64_t> congestion_events_ = 0;
  std::atomic<std::uint64_t> pauses_ = 0;

  // Only the background thread touches these.
  std::optional<PortCounters> counters_;
  std::optional<Timer> timer_;
  TimePoint asked_at_{};
};

}  // namespace dts::transport::verbs
