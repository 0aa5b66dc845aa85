// Emulates poll() and select() for borrowed sockets.
#pragma once

#include <poll.h>
#include <sys/select.h>
#include <sys/single_threaded.h>

#include <array>
#include <bit>
#include <span>

#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/socket.h"

namespace dts::preload {

// A scope guard, on the calling thread's stack, around a poll() or select() that goes straight to
// the kernel. It keeps the polled sockets from being borrowed meanwhile, since the kernel would
// never report their bytes.
class PlainPoll {
 public:
  PlainPoll() = default;
  PlainPoll(const PlainPoll&) = delete;
  PlainPoll& operator=(const PlainPoll&) = delete;
  ~PlainPoll() { leave(); }

  // False if the shim must serve the call. The guard has then released every socket.
  bool add(int fd) {
    Tracked* tracked = table::at(fd);
    return tracked == nullptr || add(*tracked);
  }

 private:
  static constexpr std::size_t kSocketsMax = 128;

  bool add(Tracked& tracked);
  void leave();

  std::array<Socket*, kSocketsMax> sockets_;
  std::size_t count_ = 0;
  bool oversized_ = false;
};

// Whether some thread is polling more sockets than a PlainPoll can record. No socket may be
// borrowed meanwhile.
bool any_oversized_poll();
void forget_polls();  // In a forked child.

// These give the count or the negated error number.
long poll_slowly(std::span<pollfd> fds, TimePoint deadline, const sigset_t* mask);
long select_slowly(int end, const std::array<fd_set*, 3>& sets, TimePoint deadline,
                   const sigset_t* mask);

// Calls `visit(fd)` for each descriptor below `end` in any of select()'s sets, until it returns
// false.
template <typename Visit>
bool all_selected(int end, const std::array<fd_set*, 3>& sets, Visit visit) {
  for (int first = 0; first < end; first += NFDBITS) {
    unsigned long bits = 0;
    for (const fd_set* set : sets) {
      if (set != nullptr) bits |= reinterpret_cast<const unsigned long*>(set)[first / NFDBITS];
    }
    for (; bits != 0; bits &= bits - 1) {
      const int fd = first + std::countr_zero(bits);
      if (fd < end && !visit(fd)) return false;
    }
  }
  return true;
}

}  // namespace dts::preload
