// Shares a link's window among its lanes. A lane is a source port, and so one route through the
// fabric. Each may have only its share in flight, so a slow route cannot take the window from the
// others. Lanes that lose or delay get less, until every route has about the same queue.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/time.h"
#include "transports/datagram/engine/rtt_estimator.h"

namespace dts::transport::datagram {

using Lane = std::uint8_t;
inline constexpr std::size_t kLanesMax = 16;

// Keeps a weight for each lane, and picks the lane of each burst. LossRecovery owns it, on the
// worker's thread.
class Lanes {
 public:
  // `seed` keeps a worker's links from all starting on one lane.
  Lanes(std::size_t count, std::uint64_t seed);

  // The lane whose turn it is. A retransmission only takes a lane that does well.
  Lane pick(std::size_t window, bool is_repair) const;
  // `untested` says that the link has yet to find its limit.
  std::size_t burst_bytes_max(Lane lane, std::size_t window, bool untested) const;
  void on_sent(Lane lane, std::size_t bytes);
  // These bytes have been acknowledged or declared lost.
  void on_gone(Lane lane, std::size_t bytes) {
    lanes_[lane].bytes_out -= static_cast<std::uint32_t>(bytes);
  }
  // Call these for a burst of `bytes`, after on_gone(). `rtt` must not include the sample yet.
  void on_sample(Lane lane, std::size_t bytes, Duration sample, const RttEstimator& rtt);
  void on_loss(Lane lane, std::size_t bytes);

  // Zero after a loss.
  Duration last_sample(Lane lane) const {
    return Duration(static_cast<Duration::rep>(lanes_[lane].sample_ns));
  }
  // The lane's route is far worse than the others, so its losses and delays say nothing about them.
  bool is_avoided(Lane lane) const;
  std::size_t count() const { return count_; }
  std::size_t count_in_use() const;

  // Acknowledgements keep to one lane, until there is a sign that they are being lost.
  Lane for_acks();
  // Moves acknowledgements to a random lane, since a fixed order could keep meeting the dead ones.
  void move_acks();

 private:
  struct State {
    float weight = 1;  // Their mean is 1.
    float debt = 0;    // Bytes over weight, beyond the lane that sent last.
    float sample_ns = 0;
    std::uint32_t bytes_out = 0;
  };

  void scale(Lane lane, std::size_t bytes, float factor);

  std::array<State, kLanesMax> lanes_{};
  std::uint32_t random_;
  std::uint8_t count_;
  Lane acks_;
};

}  // namespace dts::transport::datagram
