// The packets that have been sent and not acknowledged: which are lost, and when more may go.
#pragma once

#include <cstdint>
#include <optional>

#include "base/ring.h"
#include "base/time.h"
#include "transports/datagram/engine/cubic.h"
#include "transports/datagram/engine/fragment.h"
#include "transports/datagram/engine/lanes.h"
#include "transports/datagram/engine/packet_bitmap.h"
#include "transports/datagram/engine/rtt_estimator.h"

namespace dts::transport::datagram {

// Loss is found by time, as in RACK-TLP (RFC 8985), and never by counting packets: a packet is lost
// when a later one has arrived and it is overdue by more than the routes are known to reorder. This
// class also paces the bursts. A DatagramLink owns it, on the worker's thread.
class LossRecovery {
 public:
  struct Entry {
    enum class State : std::uint8_t { kOut, kLost, kAcked };

    Fragment fragment;
    TimePoint sent_at;
    State state;
    Lane lane;
    std::uint8_t sends;
    std::uint8_t losses;  // While later packets were arriving.
    // The size of the burst, in its last packet, which times the whole burst. Zero in the others.
    std::uint16_t burst_bytes;

    std::size_t bytes() const { return kHeadBytes + fragment.size; }
  };

  LossRecovery(std::size_t lanes, std::uint64_t seed, std::size_t packet_bytes)
      : lanes_(lanes, seed), cubic_(packet_bytes) {}

  Seq first() const { return first_; }
  Seq end() const { return first_ + entries_.size(); }
  bool empty() const { return entries_.empty(); }
  Entry& at(Seq seq) { return entries_[seq - first_]; }

  // How many bytes the window and the pace let go now. The last packet may reach beyond that.
  std::size_t allowance(TimePoint now) const;
  bool has_repair();
  Seq take_repair();
  Lane pick_lane(bool is_repair) const;
  std::size_t burst_bytes_max(Lane lane) const {
    return lanes_.burst_bytes_max(lane, cubic_.window(), cubic_.in_slow_start());
  }
  bool is_full() const { return entries_.size() >= kWindow; }
  Seq add(const Fragment& fragment) {
    entries_.push({.fragment = fragment});
    return end() - 1;
  }
  void on_sending(Entry& entry, Lane lane, TimePoint now) {
    entry.sent_at = now;
    entry.state = Entry::State::kOut;
    entry.lane = lane;
    entry.sends += entry.sends < UINT8_MAX ? 1 : 0;
    entry.burst_bytes = 0;
  }
  void on_burst(Entry& last, std::size_t bytes, TimePoint now);
  // The link has sent all that it may for now. `more_waits` says that it has more to send.
  void on_sent_all(bool more_waits, TimePoint now);

  // `next` is at most end(). `release` is called with each fragment that is no longer needed.
  template <typename Release>
  void on_ack(Seq next, TimePoint now, bool timely, Release release) {
    for (; first_ < next; ++first_, entries_.pop()) {
      Entry& entry = entries_.front();
      if (entry.state != Entry::State::kAcked) [[likely]] {
        acknowledge(entry, now, timely);
      } else {
        selective_acks_.clear(first_);
      }
      release(entry.fragment);
    }
  }
  // Takes the bitmap of an acknowledgement that began at `next`. False if it names a packet that
  // was never sent.
  bool on_selective_acks(Seq next, ByteReader words, TimePoint now, bool timely);
  void on_duplicates(std::uint32_t total);
  // The peer has answered a probe.
  void on_sign_of_life();
  // Updates the window and looks for losses. Call it after a batch of acknowledgements, and at
  // deadline(). True asks the link to send a probe.
  [[nodiscard]] bool update(TimePoint now);
  TimePoint deadline() const;

  Duration timeout() const;
  // The size of a packet that has been lost again and again while others arrived, or 0.
  std::size_t blackholed_bytes() const { return blackholed_bytes_; }
  std::uint64_t repairs() const { return repairs_; }
  Lanes& lanes() { return lanes_; }
  const Lanes& lanes() const { return lanes_; }
  Cubic& cubic() { return cubic_; }
  void trim();

 private:
  void acknowledge(Entry& entry, TimePoint now, bool timely) {
    if (entry.state == Entry::State::kOut) {
      bytes_out_ -= entry.bytes();
      lanes_.on_gone(entry.lane, entry.bytes());
    }
    entry.state = Entry::State::kAcked;
    bytes_acked_ += entry.bytes();
    if (entry.burst_bytes != 0 || entry.sends > 1) time_ack(entry, now, timely);
  }
  void time_ack(const Entry& entry, TimePoint now, bool timely);
  void find_losses(TimePoint now);
  void on_timeout(TimePoint now);
  void lose(Seq seq, TimePoint now);
  double bytes_per_s() const;
  Duration first_timeout() const;

  Ring<Entry> entries_;
  Seq first_ = kFirstSeq;
  PacketBitmap selective_acks_;  // Those that are acknowledged beyond a gap.
  Ring<Seq> lost_;
  std::size_t bytes_out_ = 0;
  std::size_t bytes_acked_ = 0;  // Since the last review.

  RttEstimator rtt_;
  TimePoint outlier_at_{};
  Lanes lanes_;
  Cubic cubic_;
  TimePoint pace_at_{};        // When the next burst may leave.
  TimePoint limited_until_{};  // The window has been the limit of late.
  bool waiting_ = false;
  bool probing_ = false;  // A timeout lets one packet past the window.

  // The send time and the number of the newest packet that has arrived. An older one may be lost.
  TimePoint arrived_sent_at_{};
  Seq arrived_end_ = kFirstSeq;
  TimePoint search_at_ = kNever;
  TimePoint quiet_since_{};
  std::uint16_t timeouts_ = 0;  // In a row.
  std::uint16_t answered_ = 0;  // Those of them after which the peer answered a probe.
  bool awaits_answer_ = false;
  // Doublings of the timeout. They last until a packet arrives in the usual time; otherwise a route
  // that has slowed would never be measured again (Karn).
  std::uint8_t back_off_ = 0;
  std::uint8_t tolerance_ = 1;  // For reordering, in quarters of a round trip.
  std::uint8_t true_losses_ = 0;

  // Losing a packet that was sent before this does not cut the window again.
  TimePoint recovery_at_{};
  std::uint32_t unconfirmed_ = 0;  // Repairs since then that have not proved needless.
  std::uint32_t duplicates_ = 0;
  std::uint64_t repairs_ = 0;
  std::size_t blackholed_bytes_ = 0;
};

}  // namespace dts::transport::datagram
