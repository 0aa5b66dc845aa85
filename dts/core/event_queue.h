// A worker's events, between two polls.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "dts/event.h"

namespace dts::core {

// Fills in the event of a successful operation, with one store for its first two fields.
inline void set_success(Event& event, Event::Kind kind, ConnectionId connection, std::uint64_t id,
                        std::size_t size) {
  static_assert(offsetof(Event, status) == 1);
  const auto head =
      std::bit_cast<std::uint16_t>(std::array{kind, static_cast<Event::Kind>(Errc::kOk)});
  std::memcpy(static_cast<void*>(&event), &head, sizeof head);
  event.connection = connection;
  event.id = id;
  event.size = size;
  event.value = 0;
}

// The worker owns it, and all its connections append to it on its thread. Unlike a vector, it lets
// a loop fill many places with one check for room.
class EventQueue {
 public:
  bool empty() const { return size_ == 0; }

  // Fill some of the places, then push them.
  Event* room_for(std::size_t count) {
    if (size_ + count > capacity_) [[unlikely]]
      grow(size_ + count);
    return filling_ + size_;
  }
  void push_filled(std::size_t count) { size_ += count; }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }

  // Empties the queue. The events are good until the next call, whatever is pushed meanwhile.
  std::span<const Event> take() {
    std::swap(filling_, taken_);
    return {taken_, std::exchange(size_, 0)};
  }

 private:
  // The events that were taken must stay where they are, so their block outlives the growth.
  [[gnu::noinline]] void grow(std::size_t size) {
    std::vector<Event> block(4 * size);
    std::copy_n(filling_, size_, block.begin());
    if (!block_.empty()) outgrown_.push_back(std::move(block_));
    block_ = std::move(block);
    capacity_ = 2 * size;
    filling_ = block_.data();
    taken_ = filling_ + capacity_;
  }

  Event* filling_ = nullptr;  // These are the halves of block_.
  Event* taken_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  std::vector<Event> block_;
  std::vector<std::vector<Event>> outgrown_;  // Together smaller than block_.
};

}  // namespace dts::core
