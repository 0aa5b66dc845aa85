// A queue whose slots are reused, so that it stops allocating once it has reached its working size.
#pragma once

#include <cassert>
#include <cstddef>
#include <utility>
#include <vector>

namespace dts {

// The owner enforces the bound. push() may move the elements.
template <typename T>
class Ring {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

  T& operator[](std::size_t index) { return slots_[(head_ + index) & mask_]; }
  const T& operator[](std::size_t index) const { return slots_[(head_ + index) & mask_]; }
  T& front() { return (*this)[0]; }
  const T& front() const { return (*this)[0]; }
  T& back() { return (*this)[size_ - 1]; }

  // Returns the new last element as its previous user left it.
  T& push() {
    if (size_ == capacity_) [[unlikely]]
      grow();
    return (*this)[size_++];
  }
  void push(const T& value) { push() = value; }
  void pop() {
    assert(size_ > 0);
    ++head_;
    --size_;
  }
  void truncate(std::size_t size) {
    assert(size <= size_);
    size_ = size;
  }
  void clear() { size_ = 0; }

 private:
  [[gnu::noinline]] void grow() {
    std::vector<T> larger(capacity_ == 0 ? 4 : capacity_ * 2);
    for (std::size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    slots_ = std::move(larger);
    head_ = 0;
    capacity_ = slots_.size();
    mask_ = capacity_ - 1;
  }

  std::vector<T> slots_;
  std::size_t capacity_ = 0;
  std::size_t mask_ = 0;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace dts
