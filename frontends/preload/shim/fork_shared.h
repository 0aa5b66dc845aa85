// What the processes that hold one socket after a fork know in common. It needs the lock.
#pragma once

#include <atomic>
#include <cstdint>

namespace dts::preload {

struct ForkSharedPage;

// In memory that they all map.
struct ForkShared {
  enum class Use : std::uint8_t {
    kPlain,
    kBorrowed,
    kWanted,  // Another holder waits for the hand-back.
  };

  // One that is killed stays counted, which only keeps the socket on plain TCP.
  std::atomic<std::int32_t> holders = 1;
  std::atomic<Use> use = Use::kPlain;
  ForkSharedPage* page = nullptr;  // In private memory, at the same address in each.
};

// Hands out the shares for one fork.
class ForkSharedAllocator {
 public:
  ForkShared* make();  // Null when there is no memory.

 private:
  ForkSharedPage* page_ = nullptr;
  std::size_t used_ = 0;
};

// These count this process's pointers to it. The one from make() is counted.
void add_ref(ForkShared& fork_shared);
void drop_ref(ForkShared*& fork_shared);

}  // namespace dts::preload
