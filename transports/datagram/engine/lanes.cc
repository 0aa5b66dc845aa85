#include "transports/datagram/engine/lanes.h"

#include <algorithm>
#include <cassert>
#include <span>
#include <utility>

namespace dts::transport::datagram {
namespace {

// Weights.
constexpr float kWeightMin = 1.0F / 256;
constexpr float kAvoidedBelow = 0.25F;
constexpr float kDoesWell = 0.75F;

// How much one round trip changes a weight. The change follows the lane's delay against the mean of
// all lanes, and is smaller where jitter or the hosts' own noise could explain the difference.
constexpr float kGain = 0.35F;
constexpr float kJitters = 2;
constexpr float kNoiseNs = 20000;
// The weight of a lane that keeps up is drawn towards the mean, which brings a healed route back
// into use.
constexpr float kKeepsUp = 0.9F;
constexpr float kPull = 0.005F;
constexpr float kPullMax = 0.5F;
constexpr float kAfterLoss = 0.8F;
constexpr float kAfterLosses = 0.25F;  // With no arrival between them.

// A burst of a lane that does well may reach beyond its share, since large ones cost less to send.
constexpr float kBurstShares = 2;
// A small packet tests a lane as well as a full one does.
constexpr std::size_t kChargeBytesMin = 1024;

float nanoseconds(Duration time) { return static_cast<float>(time.count()); }

}  // namespace

Lanes::Lanes(std::size_t count, std::uint64_t seed)
    : random_(static_cast<std::uint32_t>(seed)),
      count_(static_cast<std::uint8_t>(count)),
      acks_(static_cast<Lane>(seed % count)) {
  assert(count <= kLanesMax);
  for (std::size_t lane = 0; lane < count; ++lane) {
    lanes_[lane].debt = static_cast<float>((lane + acks_) % count);
  }
}

bool Lanes::is_avoided(Lane lane) const { return lanes_[lane].weight < kAvoidedBelow; }

Lane Lanes::pick(std::size_t window, bool is_repair) const {
  const float mean_share = static_cast<float>(window) / count_;
  Lane best = 0;
  std::pair<bool, float> least{true, 1e30F};
  for (Lane lane = 0; lane < count_; ++lane) {
    const State& state = lanes_[lane];
    // Some lane always has the mean weight or more.
    if (is_repair && state.weight < kDoesWell) continue;
    const bool full = static_cast<float>(state.bytes_out) >= state.weight * mean_share;
    const std::pair rank{full, state.debt};
    if (rank < least) {
      best = lane;
      least = rank;
    }
  }
  return best;
}

std::size_t Lanes::burst_bytes_max(Lane lane, std::size_t window, bool untested) const {
  const float weight = lanes_[lane].weight;
  if (untested && weight >= kDoesWell) return window;
  const float share = weight * static_cast<float>(window) / count_;
  return static_cast<std::size_t>(share * std::clamp(kBurstShares * weight, 1.0F, kBurstShares)) +
         1;
}

void Lanes::on_sent(Lane lane, std::size_t bytes) {
  State& state = lanes_[lane];
  const float paid = state.debt;
  for (State& each : lanes_) each.debt = std::max(each.debt - paid, 0.0F);
  state.debt = static_cast<float>(std::max(bytes, kChargeBytesMin)) / state.weight;
  state.bytes_out += static_cast<std::uint32_t>(bytes);
}

void Lanes::on_sample(Lane lane, std::size_t bytes, Duration sample, const RttEstimator& rtt) {
  State& state = lanes_[lane];
  state.sample_ns = nanoseconds(sample);
  if (!rtt.known()) return;
  const float noise = kJitters * nanoseconds(rtt.jitter()) + kNoiseNs;
  const float ratio = (nanoseconds(rtt.smoothed()) + noise) / (state.sample_ns + noise);
  float factor = 1 + kGain * (std::min(ratio, 2.0F) - 1);
  if (ratio >= kKeepsUp) factor += std::min(kPull * (1 / state.weight - 1), kPullMax);
  scale(lane, bytes, factor);
}

void Lanes::on_loss(Lane lane, std::size_t bytes) {
  const bool again = std::exchange(lanes_[lane].sample_ns, 0.0F) == 0;
  scale(lane, bytes, again ? kAfterLosses : kAfterLoss);
}

// A burst counts in proportion to its share of the lane's bytes in flight, so a whole round trip
// changes the weight by about `factor`.
void Lanes::scale(Lane lane, std::size_t bytes, float factor) {
  State& state = lanes_[lane];
  const float share = static_cast<float>(bytes) / static_cast<float>(bytes + state.bytes_out);
  state.weight = std::max(state.weight * (1 + share * (factor - 1)), kWeightMin);
  const std::span all(lanes_.data(), count_);
  float total = 0;
  for (const State& each : all) total += each.weight;
  const float to_mean = count_ / total;
  for (State& each : all) each.weight *= to_mean;
}

std::size_t Lanes::count_in_use() const {
  std::size_t in_use = 0;
  for (Lane lane = 0; lane < count_; ++lane) in_use += is_avoided(lane) ? 0 : 1;
  return in_use;
}

void Lanes::move_acks() {
  random_ = random_ * 1664525 + 1013904223;
  acks_ = static_cast<Lane>(std::uint64_t{random_} * count_ >> 32);
}

Lane Lanes::for_acks() {
  while (is_avoided(acks_)) move_acks();
  return acks_;
}

}  // namespace dts::transport::datagram
