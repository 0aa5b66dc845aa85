// The shim's allocator. The shim cannot use malloc(), because a wrapper may run inside the
// program's malloc(), or in a signal handler that has interrupted it. All of this needs the lock.
#pragma once

#include <cstddef>
#include <new>

namespace dts::preload::heap {

void* allocate(std::size_t size);  // Null when there is no memory.
void release(void* memory, std::size_t size);

template <typename T>
T* make() {
  void* memory = allocate(sizeof(T));
  return memory != nullptr ? new (memory) T() : nullptr;
}

template <typename T>
void destroy(T* object) {
  object->~T();
  release(object, sizeof(T));
}

// A scratch buffer for values that need no destructor. It only grows, and is never freed.
template <typename T>
class Array {
 public:
  T* data() const { return data_; }
  // The old values are lost when it grows.
  [[nodiscard]] bool reserve(std::size_t count) {
    if (count <= capacity_) return true;
    void* larger = allocate(2 * count * sizeof(T));
    if (larger == nullptr) return false;
    if (data_ != nullptr) release(data_, capacity_ * sizeof(T));
    data_ = static_cast<T*>(larger);
    capacity_ = 2 * count;
    return true;
  }

 private:
  T* data_ = nullptr;
  std::size_t capacity_ = 0;
};

}  // namespace dts::preload::heap
