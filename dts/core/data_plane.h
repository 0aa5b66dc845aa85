// Both directions of a session's data, on whichever path is active. It knows nothing of epochs.
#pragma once

#include <cstdint>

#include "dts/core/ack_pacer.h"
#include "dts/core/frames.h"
#include "dts/core/inflight_rdma.h"
#include "dts/core/ports.h"
#include "dts/core/receive_matcher.h"
#include "dts/core/rendezvous_sender.h"
#include "dts/core/replay_queue.h"
#include "dts/core/requester.h"
#include "dts/core/responder.h"
#include "dts/core/settings.h"

namespace dts::core {

struct Counters {
  std::uint64_t operations = 0;
  std::uint64_t direct_bytes = 0;
  std::uint64_t framed_bytes = 0;
  std::uint64_t posted = 0;
  std::uint64_t retired = 0;  // Operations that the peer has, and that need no replay.
  std::uint64_t bytes_moved = 0;
};

class DataPlane {
 public:
  DataPlane(const Settings& settings, RegionLookup& regions, EventWriter events,
            const TimePoint& now);

  void set_peer(const Limits& peer);

  // False when full; kWritable follows.
  // If it throws, it has not taken the operation.
  [[nodiscard]] bool post(const Operation& operation);
  void owe_writable() { freed_when_full_ = UINT64_MAX; }

  // Frames from the peer, as in LinkHandler.
  ProtocolError on_header(ByteView header, std::size_t payload_size);
  ByteSpan receive_buffer(std::size_t offset);
  ProtocolError on_payload();
  InflightRdma& transfers() { return inflight_; }

  // Emits the events that are due.
  void advance();
  // Takes one turn on the path. Returns whether it wants another without further news.
  bool pump(transport::Link& link, const transport::LinkCaps& caps);
  // When it wants one in any case.
  TimePoint deadline() const { return acks_.deadline(); }

  // The short cut for plain operations, in express.cc. The others may be called from when
  // open_express() returns true until any other call changes something.
  bool open_express(const transport::LinkCaps& caps);
  // Takes the leading operations of one kind, as far as it can, and counts them.
  inline std::size_t post_run(std::span<const Operation> operations, transport::Link& link);
  inline void end_posts(transport::Link& link);
  Responder& responder() { return responder_; }
  inline bool ack_wants_turn() const;
  Seq queue_end() const { return queue_.end(); }
  bool queue_empty() const { return queue_.empty(); }

  // Holds the log back, but no reply, until it is called again or a switch ends.
  void pause(bool paused) { requester_.pause(paused); }

  // As in Requester.
  void begin_closing() { requester_.begin_closing(); }
  bool has_issued_all() const { return requester_.has_issued_all(); }
  // Touches no buffer of the application's from now on, but those that a path holds. Operations
  // stay pending from the first that has one, and receives are forgotten.
  void release_buffers();
  ReplayQueue& queue() { return queue_; }
  const ReplayQueue& queue() const { return queue_; }
  void forget_key(std::uint64_t region) { requester_.keys().forget(region); }

  // A switch, once no older path can deliver: rewind(), then send_results() until it returns true,
  // then tell the peer ack(), then resume() with the peer's.
  void rewind();
  bool send_results(transport::Link& link, const transport::LinkCaps& caps);
  AckFrame ack() const { return responder_.ack(); }
  ProtocolError resume(const AckFrame& peer);

  ByeFrame bye(Errc status) const { return {status, responder_.last_refused(), ack()}; }
  void on_bye(const ByeFrame& bye);
  // Fails what is pending. No path may hold a buffer any more.
  void end(bool clean, bool keep_messages);
  bool exhausted() const { return matcher_.exhausted(); }

  // Frees the queues that are empty. They grow again with use.
  void shrink();
  // Grows by about as many bytes as the queues can have.
  std::uint64_t usage() const { return bytes_moved() + freed() * sizeof(ReplayEntry); }

  bool closing() const { return queue_.closing(); }
  bool closed() const { return queue_.closed(); }
  bool holds_buffers() const { return queue_.first_with_buffer() != queue_.end(); }
  bool peer_closed() const { return responder_.peer_closed(); }
  // False once the peer's close has arrived, and all that is still wanted of what came before it.
  bool needs_peer() const { return !peer_closed() || (!closing() && matcher_.lacks_payload()); }
  // Whether something here is waiting on the path or the peer.
  bool busy() const { return !queue_.empty() || matcher_.filling() || responder_.serving_reads(); }
  bool waits_for_receiver() const {
    return requester_.waits_for_receiver(rendezvous_sender_.last_pull());
  }
  bool waits_for_large_receive() const {
    return requester_.waits_for_large_receive(rendezvous_sender_.last_pull());
  }
  std::uint64_t bytes_out() const { return inflight_.bytes_out() + requester_.framed_bytes_out(); }
  // Payload known to have crossed, either way.
  std::uint64_t bytes_moved() const {
    return queue_.confirmed_bytes() + matcher_.bytes_arrived() + responder_.bytes_moved();
  }
  Counters counters() const {
    return {queue_.completed(), inflight_.bytes_done(), framed_bytes_,
            queue_.end() - 1,   queue_.first() - 1,     bytes_moved()};
  }

 private:
  ProtocolError on_plain_frame(ByteView header);
  void discard_if_released();
  ProtocolError begin_chunk(ByteView header);
  ProtocolError begin_read_data(const ReadDataFrame& frame);
  bool send_ack(SendQuantum& quantum);
  void carry_ack(transport::Link& link);
  template <ReplayEntry::Kind Direction>
  inline std::size_t post_directs(std::span<const Operation> operations, transport::Link& link);
  inline std::size_t post_messages(std::span<const Operation> operations, transport::Link& link);
  std::uint64_t freed() const { return queue_.first() + matcher_.completed(); }

  Settings settings_;
  EventWriter events_;
  const TimePoint& now_;
  ReplayQueue queue_;
  InflightRdma inflight_;
  Requester requester_;
  RendezvousSender rendezvous_sender_;
  ReceiveMatcher matcher_;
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
