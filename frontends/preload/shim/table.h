// The shim's descriptor table, which maps the program's descriptors to the objects that the shim
// tracks. Lookups take no lock, so those objects are reused but never freed. Changes need the lock.
#pragma once

#include <atomic>
#include <cstdint>

#include "frontends/preload/shim/shim_lock.h"

namespace dts::preload {

// The base of everything in the table: a Socket, an EpollSet or an InternalFd.
struct Tracked {
  enum class Kind : std::uint8_t { kSocket, kEpollSet, kInternal };

  const Kind kind;
  int fd = -1;          // One of its descriptors.
  unsigned copies = 0;  // How many descriptors refer to it.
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

// As at(), but null if the caller is the shim or the engine, whose numbers may belong to another
// descriptor table.
template <typename T>
T* find(int fd) {
  T* found = at<T>(fd);
  return found != nullptr && !is_own_call() ? found : nullptr;
}

// Visits each object once, however many descriptors it has.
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

// A descriptor that the shim keeps in the program's table. To the program it looks closed: close()
// fails, and dup2() onto its number moves it to another. Its methods need the lock.
struct InternalFd : Tracked {
  static constexpr Kind kKind = Kind::kInternal;
  constexpr InternalFd() : Tracked{kKind} {}

  // Takes ownership of `descriptor` and moves it to a high number. False if that fails, or if
  // `descriptor` is a negated error.
  bool adopt(long descriptor);
  void move_away();
  void close();
};

}  // namespace dts::preload
