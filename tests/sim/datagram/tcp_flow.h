// A model of a bulk TCP flow with plain CUBIC (RFC 9438) and selective acknowledgements. It shares
// no code with the transport that it is measured against.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>

#include "tests/sim/datagram/loads.h"

namespace dts::sim {

class TcpFlow {
 public:
  // Its acknowledgements take the hop's delay, and are never lost.
  // It waits until `burst` of its window is free.
  TcpFlow(HostPair& hosts, Hop& hop, double burst = 0) : hosts_(hosts), hop_(hop), burst_(burst) {}

  double bytes_done() const { return arrived_ * kEthernetPacketBytes; }

  // Runs the two hosts too.
  void run_for(Duration time) {
    for (const TimePoint end = hosts_.now + time; hosts_.now < end;) {
      const bool defers = static_cast<double>(out_.size()) > window_ * (1 - burst_);
      while (!defers && static_cast<double>(out_.size()) + 1 <= window_) send();
      // A real host's delays keep a flow from locking on to the queue's rhythm.
      const Duration lag = random_.up_to(hop_.delay / 8);
      hosts_.run_for(std::max<Duration>(out_.front().news_at - hosts_.now, 0ns) + lag);
      for (; !out_.empty() && out_.front().news_at <= hosts_.now; out_.pop_front()) {
        out_.front().arrived ? on_ack(out_.front()) : on_loss(out_.front());
      }
    }
  }

 private:
  struct Segment {
    TimePoint sent_at;
    TimePoint news_at;
    bool arrived;
  };

  // A loss shows when the next segment is acknowledged.
  void send() {
    const auto at = hop_.carry(kEthernetPacketBytes, hosts_.now, random_);
    out_.push_back(
        {hosts_.now, at.value_or(hop_.idle_at + hop_.delay) + hop_.delay, at.has_value()});
  }

  void on_ack(const Segment& segment) {
    ++arrived_;
    if (peak_ == 0) {
      ++window_;
    } else if (segment.sent_at >= cut_at_) {
      const double time = Seconds(hosts_.now - cut_at_ + (hosts_.now - segment.sent_at)).count();
      const double target = peak_ + 0.4 * std::pow(time - plateau_s_, 3);
      reno_ += (reno_ < prior_ ? 0.53 : 1) / window_;
      window_ = std::max(reno_, window_ + std::clamp(target / window_ - 1, 0.0, 0.5));
    }
  }

  void on_loss(const Segment& segment) {
    if (segment.sent_at < cut_at_) return;
    cut_at_ = hosts_.now;
    peak_ = window_ < peak_ ? 0.85 * window_ : window_;
    prior_ = window_;
    reno_ = window_ = std::max(0.7 * window_, 2.0);
    plateau_s_ = std::cbrt((peak_ - window_) / 0.4);
  }

  HostPair& hosts_;
  Hop& hop_;
  double burst_;
  Random random_{7};
  std::deque<Segment> out_;
  double arrived_ = 0;
  // In segments.
  double window_ = 10;
  double peak_ = 0;
  double prior_ = 0;
  double reno_ = 0;
  double plateau_s_ = 0;
  TimePoint cut_at_{};
};

}  // namespace dts::sim
