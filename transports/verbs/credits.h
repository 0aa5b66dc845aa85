// Counts receive slots in both directions, so that no SEND ever finds none posted.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/bytes.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {

// The peer's slots that this end may fill, and this end's slots that it has yet to return. The
// header of each SEND carries the returns; see wire.h. Only its owner can grow a window, and only
// the peer can shrink it, since a posted receive can only be used up.
//
// RcQueues owns it, on the worker's thread.
class Credits {
 public:
  Credits() = default;  // For fixed windows.
  Credits(std::uint8_t resting_window, std::uint8_t peer_resting_window)
      : data_slots_(peer_resting_window),
        out_of_slots_flag_(kOutOfSlots),
        peer_window_(peer_resting_window),
        peer_resting_window_(peer_resting_window),
        resting_window_(resting_window) {
    set_window(resting_window);
  }

  std::uint32_t data_slots() const { return data_slots_; }
  std::uint32_t window() const { return window_; }
  bool update_is_due() const { return data_owed_ >= update_at_ && update_slots_ != 0; }
  bool peer_window_has_grown() const { return peer_window_ > peer_resting_window_; }
  // A release leaves a slot, so that the end can still send and return the slot of an update.
  bool may_release() const { return peer_window_has_grown() && data_slots_ > 1; }
  // Whether an update may be on its way, or may follow from what this end has sent so far. A peer
  // that is told of a shortage may owe more than it was sent, because it grows its window.
  bool may_get_update() const {
    const std::uint32_t spent = peer_window_ - data_slots_;
    return spent >= (has_run_out_ ? 1 : update_slots_min(peer_window_));
  }

  // Sets one slot aside for good, for a SEND that carries no header.
  void keep_slot() { --data_slots_; }

  // Spends one of the peer's slots, and writes a header that returns all that is owed.
  void write_header(SendKind kind, std::byte* header) {
    --(kind == SendKind::kUpdate ? update_slots_ : data_slots_);
    if (kind == SendKind::kRelease) --peer_window_;
    if (kind == SendKind::kData && data_slots_ == 0) [[unlikely]] {
      window_news_ |= out_of_slots_flag_;
      has_run_out_ = true;
    }
    ByteWriter({header, kSendHeaderBytes})
        .put(kind, std::exchange(data_owed_, 0), std::exchange(update_owed_, 0),
             std::exchange(window_news_, 0));
  }

  // The last byte of a header that read_header() has accepted.
  static std::uint8_t window_news(ByteView send) {
    return std::to_integer<std::uint8_t>(send[kSendHeaderBytes - 1]);
  }

  // Adds the slots that a received SEND returns. False if its header is malformed, returns slots
  // that were never spent, or takes a window out of its bounds, or if the peer had no slot for it.
  [[nodiscard]] bool read_header(ByteView send, SendKind& kind) {
    std::uint8_t data = 0, updates = 0, news = 0;
    ByteReader reader(send);
    reader.get(kind, data, updates, news);
    if (!reader.ok() || !add_to_peer_window(news) || updates > 1 - update_slots_ ||
        !fill_slot(kind, !reader.rest().empty()) || !add_data_slots(data)) {
      return false;
    }
    update_slots_ += updates;
    if (data_slots_ == peer_window_) has_run_out_ = false;
    return true;
  }

  // The same for data whose header returns only data slots. For any other SEND it returns false and
  // changes nothing.
  [[nodiscard]] bool read_plain_header(ByteView send) {
    if (send.size() <= kSendHeaderBytes) return false;
    std::uint32_t word = 0;
    ByteReader(send).get(word);
    return (word & 0xffff00ff) == static_cast<std::uint32_t>(SendKind::kData) &&
           fill_slot(SendKind::kData, true) && add_data_slots(word >> 8);
  }

  // These slots have been posted again, so the next header returns them.
  void owe(std::uint32_t data, std::uint32_t updates) {
    data_owed_ += data;
    update_owed_ += updates;
  }

  // That many more slots have been posted. The window must stay within kWindowMax.
  void grow(std::uint32_t slots) {
    set_window(window_ + slots);
    data_owed_ += slots;
    window_news_ += slots;
  }

 private:
  void set_window(std::uint32_t window) {
    window_ = static_cast<std::uint8_t>(window);
    update_at_ = static_cast<std::uint8_t>(update_slots_min(window));
  }

  bool add_data_slots(std::uint32_t slots) {
    if (data_slots_ + slots > peer_window_) return false;
    data_slots_ += slots;
    return true;
  }

  bool add_to_peer_window(std::uint8_t news) {
    const bool is_adaptive = out_of_slots_flag_ != 0;
    const std::uint32_t added = news & kAddedSlotsMask;
    if ((news != 0 && !is_adaptive) || added > kWindowMax - peer_window_) return false;
    peer_window_ += added;
    return true;
  }

  bool fill_slot(SendKind kind, bool has_data) {
    if (kind == SendKind::kUpdate) return !has_data && update_owed_ == 0;
    if (data_owed_ == window_) return false;
    if (kind == SendKind::kData) return has_data;
    if (kind != SendKind::kRelease || has_data) return false;
    // The peer cannot release slots that it has not been told of.
    if (window_ - window_news_ <= resting_window_) return false;
    set_window(window_ - 1);
    return true;
  }

  std::uint8_t data_slots_ = kFixedWindow;
  std::uint8_t update_slots_ = 1;
  std::uint8_t out_of_slots_flag_ = 0;
  std::uint8_t peer_window_ = kFixedWindow;
  std::uint8_t peer_resting_window_ = kFixedWindow;
  bool has_run_out_ = false;  // Since read_header() last saw every slot returned.

  std::uint8_t data_owed_ = 0;
  std::uint8_t update_owed_ = 0;
  std::uint8_t window_news_ = 0;
  std::uint8_t update_at_ = kFixedUpdateSlotsMin;
  std::uint8_t window_ = kFixedWindow;
  std::uint8_t resting_window_ = kFixedWindow;
};

}  // namespace dts::transport::verbs
