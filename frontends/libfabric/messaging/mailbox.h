// An endpoint's posted receives, and the messages that have found none.
#pragma once

#include <unordered_set>

#include "frontends/libfabric/messaging/peer.h"
#include "frontends/libfabric/protocol/unexpected_queue.h"

namespace dts::libfabric {

class Mailbox {
 public:
  static constexpr std::size_t kPostedMax = std::size_t{1} << 20;
  // Beyond this, senders are told to keep their messages until a receive is posted.
  static constexpr std::size_t kUnexpectedBytesMax = std::size_t{64} << 20;

  struct Receive {
    Iov into;
    void* context = nullptr;
    bool is_tagged = false;
    bool wants_entry = true;
  };

  explicit Mailbox(Completions& completions) : completions_(completions) {}

  bool is_full() const { return queues_[0].posted.size() + queues_[1].posted.size() >= kPostedMax; }
  // `source` is the peer that the pattern names, if it is known.
  void post(const Pattern& pattern, const Receive& receive, const Peer* source);
  // The buffer takes untagged messages until fewer than `room_min` bytes are left.
  void post_multi(const Pattern& pattern, const Receive& receive, std::size_t room_min,
                  const Peer* source);
  // `flags` may have FI_CLAIM or FI_DISCARD.
  void peek(const Pattern& pattern, const Receive& receive, std::uint64_t flags,
            const Peer* source);
  // False if that context has claimed no message.
  bool take_claimed(const Receive& receive, bool discards);
  void cancel(void* context);

  void on_message(Peer& peer, const Header& header, ByteView payload);
  // Fails the receives that only this peer could match. Returns whether there were any.
  bool on_lost(const Peer& peer);

 private:
  // A multi-receive buffer is released with the last completion of the messages in it.
  struct MultiBuffer {
    std::size_t room_min;
    std::size_t used = 0;
    std::size_t arriving = 0;
    bool is_posted = true;
  };
  struct Posted : Receive {
    std::shared_ptr<MultiBuffer> multi;
  };
  struct Unexpected {
    std::size_t cost() const { return sizeof(UnexpectedQueue<Unexpected>::Entry) + payload.size(); }

    Peer* peer;
    Header header;
    std::vector<std::byte> payload;  // The whole message, or what its announcement had.
  };
  struct Queues {
    Matcher<Posted> posted;
    UnexpectedQueue<Unexpected> unexpected;
  };

  Queues& queues(bool is_tagged) { return queues_[is_tagged ? 1 : 0]; }
  void add(const Pattern& pattern, Posted posted, const Peer* source);
  bool match(Peer& peer, const Header& header, ByteView payload);
  static Posted take_part(const Posted& posted, std::size_t size);
  void deliver(Peer& peer, const Header& header, ByteView payload, Posted posted);
  void fail(const Posted& posted, const Pattern& pattern, int error);
  void keep(Unexpected message);
  void forget(const Unexpected& message);
  void discard(const Unexpected& message);

  Completions& completions_;
  std::array<Queues, 2> queues_;
  std::unordered_multimap<void*, Unexpected> claimed_;
  std::size_t unexpected_bytes_ = 0;
  std::unordered_set<Peer*> throttled_;  // Those that were told to announce their messages.
};

}  // namespace dts::libfabric
