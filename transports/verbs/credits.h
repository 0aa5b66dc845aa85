// Counts receive slots in both directions, so that no SEND ever finds none posted.
#pragma once

#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {

// The peer's slots that this end may fill, and this end's slots that it has yet to return. The
// header of each SEND carries the returns; see wire.h. RcQueues owns it, on the worker's thread.
class Credits {
 public:
  std::uint32_t data_slots() const { return data_slots_; }
  bool update_is_due() const { return data_owed_ >= kUpdateSlotsMin && update_slots_ != 0; }

  // Sets one slot aside for good, for a SEND that carries no header.
  void keep_slot() { --data_slots_; }

  // Spends one of the peer's slots of that kind, and writes a header that returns all that is owed.
  void write_header(SendKind kind, std::byte* header) {
    --(kind == SendKind::kData ? data_slots_ : update_slots_);
    ByteWriter({header, kSendHeaderBytes})
        .put(kind, std::exchange(data_owed_, 0), std::exchange(update_owed_, 0), std::uint8_t{0});
  }

  // Adds the slots that a received SEND returns. False if its header is malformed, or returns slots
  // that were never spent.
  [[nodiscard]] bool read_header(ByteView send, SendKind& kind) {
    std::uint8_t data = 0, updates = 0, zero = 0;
    ByteReader reader(send);
    reader.get(kind, data, updates, zero);
    if (!reader.ok() || kind != (reader.rest().empty() ? SendKind::kUpdate : SendKind::kData) ||
        data > kDataSlots - data_slots_ || updates > 1 - update_slots_ || zero != 0) [[unlikely]] {
      return false;
    }
    data_slots_ += data;
    update_slots_ += updates;
    return true;
  }

  // These slots have been posted again, so the next header returns them.
  void owe(std::uint32_t data, std::uint32_t updates) {
    data_owed_ += data;
    update_owed_ += updates;
  }

 private:
  std::uint8_t data_slots_ = kDataSlots;
  std::uint8_t update_slots_ = 1;
  std::uint8_t data_owed_ = 0;
  std::uint8_t update_owed_ = 0;
};

}  // namespace dts::transport::verbs
