// State shared by the processes that hold the same socket after a fork. These functions need the
// lock.
#pragma once

#include <atomic>
#include <cstdint>

namespace dts::preload {

struct ForkSharedPage;

// One socket's record, in a shared mapping that every holder inherits. Each process counts its own
// references, and unmaps a page when it has none left into it.
struct ForkShared {
  enum class Use : std::uint8_t {
    kPlain,
    kBorrowed,
    kWanted,  // Another holder waits for the hand-back.
  };

  // How many processes hold the socket. A killed one stays counted, which only keeps the socket on
  // plain TCP.
  std::atomic<std::int32_t> holders = 1;
  std::atomic<Use> use = Use::kPlain;
  ForkSharedPage* page = nullptr;  // Points to private memory, at the same address in every holder.
};

// Allocates the records for one fork. It lives on the stack of before_fork().
class ForkSharedAllocator {
 public:
  ForkShared* make();  // Null when there is no memory.

 private:
  ForkSharedPage* page_ = nullptr;
  std::size_t used_ = 0;
};

// These count this process's references to a record. make() returns one that is already counted.
void add_ref(ForkShared& fork_shared);
void drop_ref(ForkShared*& fork_shared);

}  // namespace dts::preload
