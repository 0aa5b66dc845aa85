// Carries one stream between the program's local socket and the other host.
#pragma once

#include <optional>

#include "frontends/preload/helper/peer.h"
#include "frontends/preload/helper/tcp_end.h"
#include "frontends/preload/stream/outbound.h"

namespace dts::preload {

// Set if the program has closed its socket, and the helper's death would lose bytes of it. The time
// is when some of them last left, so the greatest of several tells of all of them.
using Delivery = std::optional<TimePoint>;

// A stream begins on its network socket, the plain TCP connection that the program made, so that a
// peer without dts sees only the program's bytes. Once the accepting helper has made its offer,
// each end sends START, and the stream goes on over dts for good.
//
// The program gets an end of file only after the peer's FIN. Every other ending is a reset.
class Relay final : private Peer::Stream {
 public:
  // `network` is empty for a stream that was opened over dts. Until `hold_until`, nothing is sent
  // on it. `owner` is scheduled when the relay starts on a peer, loses it, or ends.
  Relay(Loop& loop, StreamId id, Fd local, Fd network, TimePoint hold_until, Task& owner);
  ~Relay();

  // At the accepting end, and at the connecting end. The relay must have no peer.
  void offer(Peer& peer);
  void accept_offer(Peer& peer);
  const Peer* peer() const { return peer_; }
  bool has_started() const { return outbound_.has_started(); }
  bool has_ended() const { return ended_; }
  // Null unless the program gets a reset.
  const char* why_reset() const { return why_reset_; }

  bool awaits_close() const {
    return local_.may_have_input() || local_.input_ended() || !outbound_.unsent().bytes.empty() ||
           unreachable_since_ != kNever;
  }
  void on_program_closed();
  Delivery delivery() const;

 private:
  void on_frame(const Frame& frame) override;
  void on_room() override;
  void set_unreachable(bool unreachable) override;
  void on_lost() override;

  void run();
  void attach(Peer& peer);
  void start();
  void on_start(std::uint64_t offset);
  void on_data(const Frame& frame);
  void reset(const char* why);
  bool is_reset() const { return why_reset_ != nullptr; }
  void send(Frame::Kind kind, std::uint64_t value = 0, ByteView payload = {});

  void receive_plain();
  void drain_network();
  void deliver(Piece piece);
  void deliver_backlog();
  void note_sent(std::size_t count);
  void send_plain();
  void send_over_dts();
  void watch_network();
  void mirror_outage();

  bool is_outbound_done() const;
  bool is_inbound_done() const;
  bool has_stalled(std::size_t left);
  void check_end();
  void end(Frame::Kind farewell);

  Loop& loop_;
  const StreamId id_;
  Task& owner_;
  Task task_;
  TcpEnd local_;
  std::optional<TcpEnd> network_;
  Peer* peer_ = nullptr;
  Inbound inbound_;
  Outbound outbound_;

  TimePoint hold_until_;
  TimePoint unreachable_since_ = kNever;
  TimePoint network_checked_at_;
  TimePoint sent_at_{};
  TimePoint progress_at_ = kNever;  // While a reset waits for the bytes before it.
  std::size_t left_at_progress_ = 0;
  Duration recheck_{};

  const char* why_reset_ = nullptr;
  bool fin_delivered_ = false;
  bool remote_gone_ = false;  // Nobody reads the outbound direction any more.
  bool program_closed_ = false;
  bool waits_for_room_ = false;
  bool muted_ = false;
  bool ended_ = false;
};

}  // namespace dts::preload
