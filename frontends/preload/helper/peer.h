// A dts connection to another helper, which carries the frames of many streams.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "frontends/preload/helper/loop.h"
#include "frontends/preload/helper/message_memory.h"
#include "frontends/preload/stream/frame.h"

namespace dts::preload {

// Packs frames into messages, and passes each frame that arrives to its stream. Peers owns it.
class Peer {
 public:
  // A stream that is attached to this peer.
  class Stream {
   public:
    virtual void on_frame(const Frame& frame) = 0;
    // room_for_data() may have some now.
    virtual void on_room() = 0;
    // Whether every path to the peer has been down for a while.
    virtual void set_unreachable(bool unreachable) = 0;
    // The connection has ended, and the stream is no longer attached.
    virtual void on_lost() = 0;

   protected:
    ~Stream() = default;
  };

  // The side of the helper that has dialled the peer, or accepted it.
  class Owner {
   public:
    virtual void on_connected(Peer& peer) = 0;
    // A frame for no attached stream.
    virtual void on_frame(Peer& peer, const Frame& frame) = 0;
    // The peer is destroyed next.
    virtual void on_closed(Peer& peer, const Error& why) = 0;

   protected:
    ~Owner() = default;
  };

  // The peer adds itself to `unposted` when it has something for post().
  Peer(Loop& loop, ConnectionId id, Owner& owner, PinBudget& budget,
       std::vector<ConnectionId>& unposted);

  ConnectionId id() const { return id_; }
  bool is_connected() const { return connected_; }
  bool has_streams() const { return !streams_.empty(); }
  // When a message last arrived, or was delivered.
  TimePoint active_at() const { return active_at_; }

  void attach(StreamId id, Stream& stream);
  void detach(StreamId id);

  // Copies a short frame. It always has room.
  void send(const Frame& frame);
  // Where to put a frame's payload, to be sent without a copy by send(). If this is empty, the
  // stream gets on_room() later.
  ByteSpan room_for_data(StreamId id);

  // Returns a mark for has_confirmed(), which says whether the peer has all frames before the mark.
  std::uint64_t flush();
  bool has_confirmed(std::uint64_t mark) const { return flushes_done_ >= mark; }
  // Ends the connection once the peer has every frame. Later ones are dropped.
  void close();
  bool is_closing() const { return closing_; }

  void post();
  void on_event(const Event& event);
  // Call it a few times a second.
  void maintain();

  HelperId helper = 0;  // Zero until an accepted peer has said who it is.

 private:
  // One without memory is a flush.
  struct Message {
    std::byte* memory = nullptr;
    std::size_t size = 0;
  };

  Message* open_message(std::size_t room, bool may_add);
  void check_reachability();
  void want_post();
  void post_receive(std::size_t slot);
  void on_message(const Event& event);
  void on_done();
  void on_closed();

  Loop& loop_;
  const ConnectionId id_;
  Owner& owner_;
  std::vector<ConnectionId>& unposted_;
  std::unordered_map<StreamId, Stream*> streams_;
  std::vector<StreamId> waiting_for_room_;

  MessageMemory memory_;
  std::deque<Message> outbox_;
  std::size_t posted_ = 0;  // How many at the front of outbox_ dts has taken.
  bool has_unflushed_ = false;
  std::uint64_t flushes_ = 0;
  std::uint64_t flushes_done_ = 0;

  TimePoint active_at_;
  TimePoint suspended_at_ = kNever;
  bool unreachable_ = false;
  bool connected_ = false;
  bool wants_post_ = false;
  bool closing_ = false;
  bool close_posted_ = false;
};

}  // namespace dts::preload
