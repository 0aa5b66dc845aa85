// A queue whose slots are reused, so that it stops allocating once it has reached its working size.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "base/pages.h"

namespace dts {

// A FIFO queue on a power-of-two array, which grows on demand. push() does not check `size_max`, so
// the owner must check full(). push() may move the elements. Not thread-safe.
template <typename T>
class Ring {
 public:
  Ring() = default;
  // Each element has a position, one more than that of the element before it.
  explicit Ring(std::size_t size_max, std::uint64_t first_position = 0)
      : size_max_(size_max), head_(first_position), tail_(first_position) {}

  bool empty() const { return head_ == tail_; }
  std::size_t size() const { return tail_ - head_; }
  bool full() const { return size() >= size_max_; }

  // Frees the slots, if none is in use.
  void shrink() {
    if (!empty()) return;
    slots_ = Slots();
    usable_ = mask_ = 0;
  }

  std::uint64_t head() const { return head_; }
  std::uint64_t tail() const { return tail_; }
  T& at(std::uint64_t position) { return slots_[position & mask_]; }
  const T& at(std::uint64_t position) const { return slots_[position & mask_]; }

  T& operator[](std::size_t index) { return at(head_ + index); }
  const T& operator[](std::size_t index) const { return at(head_ + index); }
  T& front() { return at(head_); }
  const T& front() const { return at(head_); }
  T& back() { return at(tail_ - 1); }
  const T& back() const { return at(tail_ - 1); }

  // For batches. run_from() gives the elements from `position` on. spare_run() gives at most
  // `wanted` free slots, which can be filled and then added with push_filled(). Each span stops
  // where the array wraps.
  std::span<T> run_from(std::uint64_t position) { return run(position, tail_ - position); }
  // One spare slot always lies in one piece, which saves some checks.
  std::span<T> spare_run(std::size_t wanted) {
    if (wanted == 1) return size() < usable_ ? std::span(&at(tail_), 1) : std::span<T>();
    return run(tail_, std::min(wanted, usable_ - size()));
  }
  void push_filled(std::size_t count) { tail_ += count; }
  // Makes sure of one spare slot. False if the ring is full.
  bool make_room() {
    if (size() < usable_) [[likely]]
      return true;
    if (!full()) grow();
    return !full();
  }
  // Grows the array until a run of this length is seldom split by the wrap.
  void expect_runs(std::size_t length) {
    while (usable_ < 8 * length && usable_ < size_max_) [[unlikely]]
      grow();
  }

  // Returns the new last element as its previous user left it.
  T& push() {
    if (size() == capacity()) [[unlikely]]
      grow();
    return at(tail_++);
  }
  void push(const T& value) { push() = value; }
  void pop() {
    assert(!empty());
    ++head_;
  }
  void pop_until(std::uint64_t position) { head_ = position; }
  void truncate(std::size_t size) {
    assert(size <= this->size());
    tail_ = head_ + size;
  }
  void clear() { tail_ = head_; }

 private:
  struct Free {
    std::size_t count;
    void operator()(T* slots) const {
      std::destroy_n(slots, count);
      free_returnable(slots, count * sizeof(T));
    }
  };
  using Slots = std::unique_ptr<T[], Free>;

  std::size_t capacity() const { return slots_.get_deleter().count; }
  std::span<T> run(std::uint64_t position, std::size_t size) {
    const std::size_t slot = position & mask_;
    return {slots_.get() + slot, std::min(size, capacity() - slot)};
  }
  [[gnu::noinline]] void grow() {
    const std::size_t count = std::max<std::size_t>(4, capacity() * 2);
    Slots larger(static_cast<T*>(allocate_returnable(count * sizeof(T))), {count});
    std::uninitialized_value_construct_n(larger.get(), count);
    for (std::uint64_t position = head_; position != tail_; ++position) {
      larger[position & (count - 1)] = std::move(at(position));
    }
    slots_ = std::move(larger);
    mask_ = count - 1;
    usable_ = std::min(count, size_max_);
  }

  Slots slots_;
  std::size_t size_max_ = SIZE_MAX;
  std::size_t usable_ = 0;
  std::size_t mask_ = 0;
  std::uint64_t head_ = 0;
  std::uint64_t tail_ = 0;
};

}  // namespace dts
