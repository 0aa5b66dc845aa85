// Shares a path's packets among its lanes. A lane is a source port, and so one route through the
// fabric. Lanes that lose or delay get less, until every route has about the same queue.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/time.h"
#include "transports/datagram/engine/round_trip.h"

namespace dts::transport::datagram {

using Lane = std::uint8_t;
inline constexpr std::size_t kLanesMax = 16;

class Lanes {
 public:
  // `seed` keeps a worker's paths from all starting on one lane.
  Lanes(std::size_t count, std::uint64_t seed);

  // The lane whose turn it is. For what is sent again, it is one that does well.
  Lane pick(bool is_repair) const;
  void on_sent(Lane lane, std::size_t bytes);
  // Before `trip` has taken the sample.
  void on_sample(Lane lane, Duration sample, const RoundTrip& trip);
  void on_loss(Lane lane);

  Duration last_sample(Lane lane) const { return lanes_[lane].sample; }
  // It gets single packets only, to learn when it has recovered.
  bool is_shunned(Lane lane) const { return lanes_[lane].weight * kShunnedBelow * count_ < total_; }
  std::size_t count() const { return static_cast<std::size_t>(count_); }
  std::size_t count_in_use() const;

  // Acknowledgements keep to one lane, until there is a sign that they are being lost.
  Lane for_acks();
  // To one at random, since a fixed order could keep step with the dead ones.
  void move_acks();

 private:
  static constexpr float kShunnedBelow = 4;  // Times less than the mean weight.

  struct State {
    float weight = 1;
    float debt = 0;  // Bytes over weight, beyond the lane that has sent least.
    Duration sample{};
  };

  void weigh(Lane lane, float weight);

  std::array<State, kLanesMax> lanes_{};
  float count_;
  float total_;
  std::uint32_t dice_;
  Lane acks_;
};

}  // namespace dts::transport::datagram
