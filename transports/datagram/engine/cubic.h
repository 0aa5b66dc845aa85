// The congestion window, by CUBIC (RFC 9438), which Linux's TCP uses too. One window covers all of
// a link's lanes, so at a bottleneck that they share they count as one flow.
//
// As in TCP Veno, a loss with no queue behind it is taken for damage, and cuts the window less.
#pragma once

#include <cstddef>

#include "base/time.h"

namespace dts::transport::datagram {

// LossRecovery owns it, on the worker's thread.
class Cubic {
 public:
  explicit Cubic(std::size_t packet_bytes);

  std::size_t window() const { return static_cast<std::size_t>(state_.window); }
  bool in_slow_start() const { return state_.window < state_.threshold; }
  void set_packet_bytes(std::size_t packet_bytes);

  // Only for what was sent while the window was the limit.
  void on_acked(TimePoint now, std::size_t bytes, Duration round_trip);
  // Once for all the losses of a round trip.
  void on_loss(bool has_queue);
  // Nothing has been acknowledged for several timeouts.
  void collapse();
  // The last loss was spurious, so this takes back its cut and any collapse since.
  void undo();

 private:
  // In bytes.
  struct State {
    double window = 0;
    double threshold = 1e18;
    double peak = 0;       // W_max.
    double prior = 0;      // cwnd_prior.
    double reno = 0;       // W_est.
    double plateau_s = 0;  // K.
    TimePoint epoch_at = kNever;
  };

  double packet_bytes_;
  State state_;
  State before_loss_;
  TimePoint grown_at_{};
};

}  // namespace dts::transport::datagram
