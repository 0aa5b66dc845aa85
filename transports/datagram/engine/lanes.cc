#include "transports/datagram/engine/lanes.h"

#include <algorithm>
#include <cassert>
#include <span>

namespace dts::transport::datagram {
namespace {

constexpr float kWeightMin = 1.0F / 256;
constexpr float kWeightMax = 8;
// A small packet tests a lane as well as a full one does.
constexpr std::size_t kChargeBytesMin = 1024;
// Hosts add differences of this size by themselves.
constexpr Duration kNoise = std::chrono::microseconds(20);

}  // namespace

Lanes::Lanes(std::size_t count, std::uint64_t seed)
    : count_(static_cast<float>(count)),
      total_(count_),
      dice_(static_cast<std::uint32_t>(seed)),
      acks_(static_cast<Lane>(seed % count)) {
  assert(count <= kLanesMax);
  for (std::size_t lane = 0; lane < count; ++lane) {
    lanes_[lane].debt = static_cast<float>((lane + acks_) % count);
  }
}

Lane Lanes::pick(bool is_repair) const {
  Lane best = 0;
  float least = -1;
  for (std::size_t lane = 0; lane < count(); ++lane) {
    // Some lane always has the mean weight or more.
    if (is_repair && lanes_[lane].weight * count_ < total_ * 0.75F) continue;
    if (least < 0 || lanes_[lane].debt < least) {
      best = static_cast<Lane>(lane);
      least = lanes_[lane].debt;
    }
  }
  return best;
}

void Lanes::on_sent(Lane lane, std::size_t bytes) {
  lanes_[lane].debt += static_cast<float>(std::max(bytes, kChargeBytesMin)) / lanes_[lane].weight;
  const std::span all(lanes_.data(), count());
  const float least = std::ranges::min(all, {}, &State::debt).debt;
  for (State& each : all) each.debt -= least;
}

void Lanes::on_sample(Lane lane, Duration sample, const RoundTrip& trip) {
  lanes_[lane].sample = sample;
  if (!trip.known()) return;
  const Duration margin = trip.smoothed() / 4 + 2 * trip.jitter() + kNoise;
  const float weight = lanes_[lane].weight;
  if (sample > trip.smoothed() + margin) {
    weigh(lane, weight * 0.8F);
  } else if (sample < trip.smoothed() - margin) {
    weigh(lane, weight + 0.1F * std::min(weight, 1.0F) + 0.02F);
  } else {
    weigh(lane, weight + (1 - weight) / 32);
  }
}

void Lanes::on_loss(Lane lane) { weigh(lane, lanes_[lane].weight / 2); }

void Lanes::weigh(Lane lane, float weight) {
  lanes_[lane].weight = std::clamp(weight, kWeightMin, kWeightMax);
  total_ = 0;
  for (std::size_t each = 0; each < count(); ++each) total_ += lanes_[each].weight;
}

std::size_t Lanes::count_in_use() const {
  std::size_t in_use = 0;
  for (std::size_t lane = 0; lane < count(); ++lane) {
    in_use += is_shunned(static_cast<Lane>(lane)) ? 0 : 1;
  }
  return in_use;
}

void Lanes::move_acks() {
  dice_ = dice_ * 1664525 + 1013904223;
  acks_ = static_cast<Lane>(std::uint64_t{dice_} * count() >> 32);
}

Lane Lanes::for_acks() {
  while (is_shunned(acks_)) move_acks();
  return acks_;
}

}  // namespace dts::transport::datagram
