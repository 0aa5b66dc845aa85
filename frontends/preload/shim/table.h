// The descriptor table: which of the program's descriptors the shim follows. Reading it takes no
// lock, so what it points to is reused but never freed. Changing it needs the lock.
#pragma once

#include <atomic>
#include <cstdint>

#include "frontends/preload/shim/shim_lock.h"

namespace dts::preload {

struct Tracked {
  enum class Kind : std::uint8_t { kSocket, kEpollSet, kInternal };

  const Kind kind;
  int fd = -1;          // One of its descriptors.
  unsigned copies = 0;  // How many it has.
};

namespace table {

inline constexpr int kDescriptorsMax = 1 << 20;
extern std::atomic<Tracked*> slots[kDescriptorsMax];
extern std::atomic<int> end;  // Above every descriptor that was ever in it.

inline Tracked* at(int fd) {
  return static_cast<unsigned>(fd) < kDescriptorsMax ? slots[fd].load(std::memory_order_acquire)
                                                     : nullptr;
}

template <typename T>
T* at(int fd) {
  Tracked* found = at(fd);
  return found != nullptr && found->kind == T::kKind ? static_cast<T*>(found) : nullptr;
}

// For a wrapper: null too when the number is not the program's.
template <typename T>
T* find(int fd) {
  T* found = at<T>(fd);
  return found != nullptr && !is_own_call() ? found : nullptr;
}

// Visits each once, however many descriptors it has.
template <typename T, typename Visit>
void for_each(Visit visit) {
  for (int fd = 0; fd < end; ++fd) {
    if (T* found = at<T>(fd); found != nullptr && found->fd == fd) visit(*found);
  }
}

// The slot must be empty, and `fd` below kDescriptorsMax.
void put(int fd, Tracked& tracked);
// Returns whether that was its last descriptor.
bool remove(int fd);

}  // namespace table

// A descriptor of the shim's own. The program cannot close it, and dup2() onto it moves it away.
struct InternalFd : Tracked {
  static constexpr Kind kKind = Kind::kInternal;
  constexpr InternalFd() : Tracked{kKind} {}

  // Takes a new descriptor, or a failed call's result, and gives it a high number.
  bool adopt(long descriptor);
  void move_away();
  void close();
};

}  // namespace dts::preload
