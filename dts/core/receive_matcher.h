// The peer's messages and notices, and the receives that take them, both in order.
#pragma once

#include <cstdint>

#include "base/ring.h"
#include "dts/core/byte_ring.h"
#include "dts/core/frames.h"
#include "dts/core/ports.h"
#include "dts/core/send_quantum.h"
#include "dts/core/settings.h"
#include "dts/core/sg_list.h"

namespace dts::core {

class ReceiveMatcher {
 public:
  ReceiveMatcher(const Limits& limits, EventWriter events);

  // False when too many receives are posted.
  [[nodiscard]] bool post(const Operation& receive);

  // A small message. One that a switch cuts short leaves no trace, and begins again.
  ProtocolError begin_message(Seq seq, std::uint32_t size);
  ByteSpan message_receive_buffer(std::size_t offset);
  void finish_message();

  ProtocolError add_announcement(Seq seq, std::uint32_t size);
  ProtocolError add_notice(Seq seq, std::uint32_t notice);

  void set_credit(std::uint32_t bytes) { credit_ = bytes; }

  // Large messages: pulled once they have a receive, and filled one at a time.
  void send_pulls(SendQuantum& quantum);
  ProtocolError begin_payload(const PayloadFrame& frame, std::size_t size);
  ByteSpan payload_receive_buffer(std::size_t offset);
  void finish_payload(std::size_t size);
  // Starts an epoch: asks again for the bytes that have not arrived.
  void pull_again() { pulled_ = 0; }
  bool filling() const { return matched_ != 0; }
  bool lacks_payload() const;  // Of any large message, with or without a receive.

  // In express.cc.
  bool allows_express() const { return !filling() && receives_.head() >= wrong_end_; }
  inline std::size_t post_run(std::span<const Operation> operations);
  inline bool take_run(ByteView& stream, Seq& received);

  // The application has taken everything up to the result, which is at most `received`.
  Seq consumed(Seq received) const;
  std::uint64_t completed() const { return completed_; }
  std::uint64_t bytes_arrived() const { return bytes_arrived_; }

  // Not while a small message is arriving.
  void shrink();

  // Forgets every receive, with no event, and touches their buffers no more. The payloads of large
  // messages must be kept away from it from now on.
  void drop_receives();

  // Nothing more will arrive. With `keep`, what is whole and in order can still be received; then
  // receives fail with `status`. No path may hold a buffer any more.
  void end(Errc status, bool keep);
  bool exhausted() const { return end_status_ != Errc::kOk && items_.empty(); }

 private:
  enum class ItemKind : std::uint8_t { kMessage, kLargeMessage, kNotice };
  struct Item {
    Seq seq = 0;
    ItemKind kind = ItemKind::kMessage;
    std::uint32_t size = 0;
    std::uint32_t value = 0;  // The notice, or the body's place in the ring.

    std::uint32_t body_size() const { return kind == ItemKind::kMessage ? size : 0; }
  };
  struct Receive {
    std::uint64_t id = 0;
    SgList local;
    Errc status = Errc::kOk;
    // Once matched.
    Item item;
    std::uint32_t filled = 0;

    bool awaits_payload() const {
      return status == Errc::kOk && item.kind == ItemKind::kLargeMessage && filled < item.size;
    }
  };

  void reserve_body();
  ProtocolError check_credit(const Item& item) const;
  ProtocolError add(const Item& item);
  void match();
  void complete();

  const Limits& limits_;
  EventWriter events_;
  Ring<Item> items_;  // With no receive yet.
  ByteRing bodies_;
  std::size_t held_bytes_ = 0;
  std::uint32_t credit_;
  Seq consumed_max_ = UINT64_MAX;  // Before a large message whose receive was dropped.
  // The first `matched_` have their items, and the first of those always awaits a payload.
  Ring<Receive> receives_;
  std::size_t matched_ = 0;
  std::size_t pulled_ = 0;       // Of the matched, in this epoch.
  std::uint64_t wrong_end_ = 0;  // The position after the last receive with a wrong buffer.
  Item arriving_;
  bool arriving_in_place_ = false;  // Straight into the next receive, with no copy in the ring.
  Errc end_status_ = Errc::kOk;
  std::uint64_t completed_ = 0;
  std::uint64_t bytes_arrived_ = 0;
};

}  // namespace dts::core
