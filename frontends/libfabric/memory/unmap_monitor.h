// Learns when the process gives up memory, however it does that.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

#include "base/fd.h"
#include "dts/error.h"

namespace dts::libfabric {

struct PageRange {
  bool overlaps(const PageRange& other) const { return begin < other.end && other.begin < end; }
  bool contains(const PageRange& other) const { return begin <= other.begin && other.end <= end; }
  std::size_t size() const { return end - begin; }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

// A userfaultfd that asks for no faults, only for munmap(), mremap() and madvise(). The kernel
// holds such a call until the event has been read, so a thread of its own does nothing else. That
// thread must never free memory, or wait for a thread that may.
//
// Memory can belong to one userfaultfd only, so a second monitor cannot watch the first one's.
class UnmapMonitor {
 public:
  static Result<std::unique_ptr<UnmapMonitor>> start();
  ~UnmapMonitor();

  // False for memory that the kernel cannot watch, such as a file's.
  bool watch(const PageRange& range);
  void unwatch(const PageRange& range);

  // Covers every call that has returned. It may also cover memory that is still there.
  struct Changes {
    std::array<PageRange, 64> ranges;
    std::size_t count = 0;
  };
  Changes take_changes();

 private:
  UnmapMonitor() = default;
  void run();
  void note(const PageRange& range);

  Fd events_;
  Fd stop_;
  // Held from the read of an event until it is noted, since the read lets its caller go on.
  std::mutex mutex_;
  Changes changes_;
  std::thread thread_;
};

}  // namespace dts::libfabric
