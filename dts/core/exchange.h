// Both directions of a session's data, on whichever path is active. It knows nothing of epochs.
#pragma once

#include <cstdint>

#include "dts/core/ack_pacer.h"
#include "dts/core/feeder.h"
#include "dts/core/frames.h"
#include "dts/core/inbox.h"
#include "dts/core/issuer.h"
#include "dts/core/log.h"
#include "dts/core/ports.h"
#include "dts/core/responder.h"
#include "dts/core/settings.h"
#include "dts/core/transfers.h"

namespace dts::core {

struct Counters {
  std::uint64_t operations = 0;
  std::uint64_t direct_bytes = 0;
  std::uint64_t framed_bytes = 0;
  std::uint64_t posted = 0;
  std::uint64_t retired = 0;  // Operations that the peer has, and that need no replay.
  std::uint64_t bytes_moved = 0;
};

class Exchange {
 public:
  Exchange(const Settings& settings, Regions& regions, Events events, const TimePoint& now);

  void set_peer(const Limits& peer);

  // False when full; kWritable follows.
  // If it throws, it has not taken the operation.
  [[nodiscard]] bool post(const Operation& operation);
  void owe_writable() { freed_when_full_ = UINT64_MAX; }

  // Frames from the peer, as in PathSink.
  Breach on_header(ByteView header, std::size_t payload_size);
  ByteSpan landing(std::size_t offset);
  Breach on_payload();
  Transfers& transfers() { return transfers_; }

  // Emits the events that are due.
  void advance();
  // Takes one turn on the path. Returns whether it wants another without further news.
  bool pump(transport::Path& path, const transport::PathTraits& traits);
  // When it wants one in any case.
  TimePoint deadline() const { return acks_.deadline(); }

  // The short cut for plain operations, in express.cc. The others may be called from when
  // open_express() returns true until any other call changes something.
  bool open_express(const transport::PathTraits& traits);
  // Takes the leading operations of one kind, as far as it can, and counts them.
  inline std::size_t post_run(std::span<const Operation> operations, transport::Path& path);
  inline void end_posts(transport::Path& path);
  Responder& responder() { return responder_; }
  inline bool ack_wants_turn() const;
  Seq log_end() const { return log_.end(); }
  bool log_empty() const { return log_.empty(); }

  // Holds the log back, but no reply, until it is called again or a switch ends.
  void hush(bool hushed) { issuer_.hush(hushed); }

  // As in Issuer.
  void begin_closing() { issuer_.begin_closing(); }
  bool has_issued_all() const { return issuer_.has_issued_all(); }
  // Touches no buffer of the application's from now on, but those that a path holds. Operations
  // stay pending from the first that has one, and receives are forgotten.
  void release_buffers();
  Log& log() { return log_; }
  const Log& log() const { return log_; }
  void forget_key(std::uint64_t region) { issuer_.keys().forget(region); }

  // A switch, once no older path can deliver: rewind(), then send_results() until it returns true,
  // then tell the peer ack(), then resume() with the peer's.
  void rewind();
  bool send_results(transport::Path& path, const transport::PathTraits& traits);
  AckFrame ack() const { return responder_.ack(); }
  Breach resume(const AckFrame& peer);

  ByeFrame bye(Errc status) const { return {status, responder_.last_refused(), ack()}; }
  void on_bye(const ByeFrame& bye);
  // Fails what is pending. No path may hold a buffer any more.
  void end(bool clean, bool keep_messages);
  bool exhausted() const { return inbox_.exhausted(); }

  // Frees the queues that are empty. They grow again with use.
  void shrink();
  // Grows by about as many bytes as the queues can have.
  std::uint64_t usage() const { return bytes_moved() + freed() * sizeof(Entry); }

  bool closing() const { return log_.closing(); }
  bool closed() const { return log_.closed(); }
  bool holds_buffers() const { return log_.first_with_buffer() != log_.end(); }
  bool peer_closed() const { return responder_.peer_closed(); }
  // False once the peer's close has arrived, and all that is still wanted of what came before it.
  bool needs_peer() const { return !peer_closed() || (!closing() && inbox_.lacks_payload()); }
  // Whether something here is waiting on the path or the peer.
  bool busy() const { return !log_.empty() || inbox_.filling() || responder_.serving_reads(); }
  bool waits_for_receiver() const { return issuer_.waits_for_receiver(feeder_.last_pull()); }
  bool waits_for_large_receive() const {
    return issuer_.waits_for_large_receive(feeder_.last_pull());
  }
  std::uint64_t bytes_out() const { return transfers_.bytes_out() + issuer_.framed_bytes_out(); }
  // Payload known to have crossed, either way.
  std::uint64_t bytes_moved() const {
    return log_.confirmed_bytes() + inbox_.bytes_arrived() + responder_.bytes_moved();
  }
  Counters counters() const {
    return {log_.completed(), transfers_.bytes_done(), framed_bytes_,
            log_.end() - 1,   log_.first() - 1,        bytes_moved()};
  }

 private:
  Breach on_plain_frame(ByteView header);
  void discard_if_released();
  Breach begin_chunk(ByteView header);
  Breach begin_read_data(const ReadDataFrame& frame);
  bool send_ack(Outlet& outlet);
  void carry_ack(transport::Path& path);
  template <Entry::Kind Direction>
  inline std::size_t post_directs(std::span<const Operation> operations, transport::Path& path);
  inline std::size_t post_messages(std::span<const Operation> operations, transport::Path& path);
  std::uint64_t freed() const { return log_.first() + inbox_.completed(); }

  Settings settings_;
  Events events_;
  const TimePoint& now_;
  Log log_;
  Transfers transfers_;
  Issuer issuer_;
  Feeder feeder_;
  Inbox inbox_;
  Responder responder_;

  FrameType chunk_type_{};  // Of the frame whose payload is arriving; kFill to discard it.
  std::size_t chunk_size_ = 0;
  bool buffers_released_ = false;
  std::uint32_t peer_closing_credit_ = 0;
  Seq read_ = 0;  // The read that it belongs to, if any.

  AckPacer acks_;
  // The largest operations that may take the short cut.
  std::size_t express_direct_bytes_ = 0;
  std::size_t express_message_bytes_ = 0;
  unsigned turn_ = 0;
  std::uint64_t freed_when_full_ = 0;  // 0 unless a post has been turned down.
  std::uint64_t framed_bytes_ = 0;
};

}  // namespace dts::core
