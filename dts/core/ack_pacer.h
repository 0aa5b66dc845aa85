// Decides when an acknowledgement leaves.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/time.h"
#include "dts/core/frames.h"
#include "dts/core/settings.h"

namespace dts::core {

// A small message completes without its acknowledgement, which only frees room and credit at the
// sender. So an acknowledgement travels with other frames when it can. A lone one waits for one
// turn, in case the application replies, and leaves at most once every kInterval unless the peer
// has used a quarter of its room. A DataPlane owns it, on its worker's thread.
class AckPacer {
 public:
  static constexpr Duration kInterval = std::chrono::microseconds(100);

  void set_limits(const Limits& own, const Limits& peer) {
    operations_max_ = std::max(peer.depth / 4, 1U);
    bytes_max_ = std::min(own.message_buffer, peer.message_buffer) / 4;
  }

  // How long a held acknowledgement may wait past its interval, if nothing else runs the session. A
  // timer that fired after every interval would keep interrupting a worker that sleeps between
  // round trips.
  void set_slack(Duration slack) { slack_ = slack; }
  // For an application that replies later than the next turn: how long a lone acknowledgement waits
  // for that reply, as TCP's delayed acknowledgement does.
  void set_delay(Duration delay) { delay_ = delay; }

  bool urgent() const { return state_ == State::kUrgent; }
  void hurry() { state_ = State::kUrgent; }
  bool is_news(const AckFrame& ack) const {
    return ack.received != sent_.received || ack.consumed != sent_.consumed ||
           ack.partial != sent_.partial;
  }

  // Whether a held acknowledgement must leave now. `bytes` is the total of all messages so far.
  bool is_due(const AckFrame& ack, std::uint64_t bytes, TimePoint now) const {
    // After a backlog the peer may be out of credit, however little has arrived since.
    const bool clears_backlog = sent_.consumed != sent_.received && ack.consumed != sent_.consumed;
    return now >= due_at_ || clears_backlog || is_overdue(ack.received, bytes);
  }
  bool is_overdue(Seq received, std::uint64_t bytes) const {
    const std::uint64_t operations = received - sent_.received;
    return operations >= operations_max_ || bytes - bytes_ + operations * kItemBytes >= bytes_max_;
  }
  void hold(TimePoint now) {
    if (state_ == State::kNone) due_at_ = std::max(rests_until_, now + delay_);
    state_ = State::kHeld;
  }
  bool held() const { return state_ == State::kHeld; }
  TimePoint deadline() const { return held() ? due_at_ + slack_ : kNever; }
  // Whether to add one to frames that are leaving anyway. Doing so every half interval means that
  // a steady stream of replies never needs a lone one.
  bool wants_ride(const TimePoint& now) const {
    return state_ != State::kNone && now >= rests_until_ - kInterval / 2;
  }

  void on_nothing_owed() { state_ = State::kNone; }
  void on_sent(const AckFrame& ack, std::uint64_t bytes, TimePoint now) {
    state_ = State::kNone;
    sent_ = ack;
    bytes_ = bytes;
    due_at_ = rests_until_ = now + kInterval;
  }
  void forget_sent() { sent_ = {}; }

 private:
  enum class State : std::uint8_t { kNone, kHeld, kUrgent } state_{};
  AckFrame sent_{};
  std::uint64_t bytes_ = 0;
  TimePoint rests_until_{};
  TimePoint due_at_{};
  Duration slack_{};
  Duration delay_{};
  std::uint64_t operations_max_ = 1;
  std::uint64_t bytes_max_ = 0;
};

}  // namespace dts::core
