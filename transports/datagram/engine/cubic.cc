#include "transports/datagram/engine/cubic.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace dts::transport::datagram {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kC = 0.4;
constexpr double kBeta = 0.7;
constexpr double kBetaWithoutQueue = 0.92;
constexpr double kAlpha = 3 * (1 - kBeta) / (1 + kBeta);
constexpr double kInitialPackets = 10;
constexpr double kPacketsMin = 2;

}  // namespace

Cubic::Cubic(std::size_t packet_bytes)
    : packet_bytes_(static_cast<double>(packet_bytes)),
      state_{.window = kInitialPackets * packet_bytes_},
      before_loss_(state_) {}

void Cubic::set_packet_bytes(std::size_t packet_bytes) {
  packet_bytes_ = static_cast<double>(packet_bytes);
  state_.window = std::max(state_.window, kPacketsMin * packet_bytes_);
}

void Cubic::on_acked(TimePoint now, std::size_t bytes, Duration round_trip) {
  State& s = state_;
  const auto acked = static_cast<double>(bytes);
  const Duration pause = now - std::exchange(grown_at_, now);
  if (in_slow_start()) {
    s.window += acked;
    return;
  }
  if (s.epoch_at == kNever) {
    s.epoch_at = now;
    s.reno = s.window;
    s.peak = std::max(s.peak, s.window);
    s.plateau_s = std::cbrt((s.peak - s.window) / packet_bytes_ / kC);
  } else if (pause > 2 * round_trip) {
    s.epoch_at += pause - 2 * round_trip;  // Time in which the window was not the limit.
  }
  const double past = Seconds(now + round_trip - s.epoch_at).count() - s.plateau_s;
  const double target =
      std::clamp(s.peak + kC * past * past * past * packet_bytes_, s.window, 1.5 * s.window);
  s.reno += (s.reno < s.prior ? kAlpha : 1) * packet_bytes_ * acked / s.window;
  s.window = std::max(s.reno, s.window + (target - s.window) * std::min(acked / s.window, 1.0));
}

void Cubic::on_loss(bool has_queue) {
  before_loss_ = state_;
  State& s = state_;
  const double beta = has_queue || in_slow_start() ? kBeta : kBetaWithoutQueue;
  s.peak = s.window < s.peak ? s.window * (1 + beta) / 2 : s.window;  // Fast convergence.
  s.prior = s.window;
  s.threshold = s.window = std::max(s.window * beta, kPacketsMin * packet_bytes_);
  s.epoch_at = kNever;
}

void Cubic::collapse() {
  state_.window = kPacketsMin * packet_bytes_;
  state_.peak = 0;
  state_.epoch_at = kNever;
}

void Cubic::undo() {
  if (before_loss_.window > state_.window) state_ = before_loss_;
}

}  // namespace dts::transport::datagram
