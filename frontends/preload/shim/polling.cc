#include "frontends/preload/shim/polling.h"

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/epoll_wait.h"
#include "frontends/preload/shim/signals.h"

namespace dts::preload {
namespace {

constexpr short kAlways = POLLERR | POLLHUP | POLLNVAL;
// For each of select()'s three sets: the poll() events to ask for, and those that count as ready.
constexpr std::array<short, 3> kAsked = {POLLIN, POLLOUT, POLLPRI};
constexpr std::array<short, 3> kTaken = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

std::atomic<int> oversized_polls = 0;

void prepare(int fd) {
  if (EpollSet* set = table::at<EpollSet>(fd)) return watch_set(*set);
  Socket* socket = table::at<Socket>(fd);
  if (socket == nullptr || (socket->call_state & ~Socket::kUsers) == 0) return;
  enter_and_prepare(*socket, true);
}

// One call of poll() with a borrowed socket among its descriptors. It lives on the calling thread's
// stack.
class Poll {
 public:
  Poll(std::span<pollfd> fds, Waiter& waiter) : fds_(fds), waiter_(waiter) {}
  long run(TimePoint deadline, const sigset_t* mask);

 private:
  // These two need the lock. split() builds the array for the kernel, in which borrowed sockets are
  // masked out and one of their slots is kept for the WakeFd. merge() combines the kernel's answer
  // with the borrowed sockets' readiness, and returns the count.
  void split();
  long merge();

  std::span<pollfd> fds_;
  Waiter& waiter_;
  std::size_t entered_ = 0;
  std::size_t others_ = 0;
  pollfd* wake_slot_ = nullptr;
  bool ready_ = false;
};

void Poll::split() {
  entered_ = others_ = 0;
  wake_slot_ = nullptr;
  ready_ = false;
  for (std::size_t i = 0; i < fds_.size(); ++i) {
    pollfd& asked = waiter_.asked.data()[i] = {fds_[i].fd, fds_[i].events, 0};
    Socket* socket = table::at<Socket>(asked.fd);
    if (socket != nullptr) sync_with_stream(*socket);
    if (socket != nullptr && socket->diverted()) {
      ready_ = ready_ || (readiness_of(*socket) & (asked.events | kAlways)) != 0;
      waiter_.watch(*socket);
      asked.fd = -1;
      wake_slot_ = &asked;
      continue;
    }
    others_ += asked.fd >= 0;
    if (socket == nullptr) continue;
    socket->enter();
    waiter_.entered.data()[entered_++] = socket;
  }
}

long Poll::merge() {
  waiter_.stop_watching();
  if (wake_slot_ != nullptr) {
    if (wake_slot_->revents != 0) waiter_.wake_fd.clear(true);
    *wake_slot_ = {-1, 0, 0};
  }
  for (Socket* socket : std::span(waiter_.entered.data(), entered_)) socket->leave();
  long count = 0;
  for (std::size_t i = 0; i < fds_.size(); ++i) {
    const pollfd& asked = waiter_.asked.data()[i];
    fds_[i].revents = asked.revents;
    if (asked.fd != fds_[i].fd && fds_[i].fd >= 0) {
      const Socket* socket = table::at<Socket>(fds_[i].fd);
      const std::uint32_t events = socket != nullptr && socket->diverted()
                                       ? readiness_of(*socket)
                                       : kernel::poll_now(fds_[i].fd);
      fds_[i].revents = static_cast<short>(events & (fds_[i].events | kAlways));
    }
    count += fds_[i].revents != 0;
  }
  return count;
}

long Poll::run(TimePoint deadline, const sigset_t* mask) {
  const Interruptions interruptions;
  Spinner spinner;
  while (true) {
    Duration wait{};
    bool spins = false;
    {
      const ShimLock guard;
      deferred_work::run();
      split();
      if (ready_ && others_ == 0) return merge();
      if (!ready_ && !interruptions.any())
        wait = std::max(deadline - kernel::now(), Duration::zero());
      if (wait != Duration::zero() && wake_slot_ != nullptr && !(spins = spinner.should_spin())) {
        waiter_.start_watching();
        *wake_slot_ = {waiter_.wake_fd.fd(), POLLIN, 0};
        wait = std::min(wait, waiter_.wake_fd.sleep_max());
      }
    }
    if (spins) spinner.spin(deadline);
    const timespec timeout = kernel::to_timespec(spins ? Duration::zero() : wait);
    const int saved = errno;
    // The kernel's ppoll() delivers no signal if it has events to report, so `mask` does not apply
    // when a borrowed socket is ready.
    const int result =
        libc::ppoll(waiter_.asked.data(), fds_.size(), &timeout, ready_ ? nullptr : mask);
    const int failure = std::exchange(errno, saved);
    const ShimLock guard;
    if (const long count = merge(); count != 0) return count;
    if (result < 0) return -failure;
    if (interruptions.any()) return -EINTR;
    if (kernel::now() >= deadline) return 0;
  }
}

// Runs `use(waiter)` with a Waiter whose arrays have room for `count` descriptors.
template <typename Use>
long with_waiter(std::size_t count, Use use) {
  Waiter* waiter = nullptr;
  bool has_room = false;
  if (const ShimLock guard; (waiter = Waiter::take()) != nullptr) {
    has_room = waiter->asked.reserve(count) && waiter->entered.reserve(count) &&
               waiter->selected.reserve(count);
  }
  const long result = has_room ? use(*waiter) : -ENOMEM;
  if (const ShimLock guard; waiter != nullptr) waiter->release();
  return result;
}

unsigned long& word_of(fd_set* set, int fd) {
  return reinterpret_cast<unsigned long*>(set)[fd / NFDBITS];
}
unsigned long bit_of(int fd) { return 1UL << fd % NFDBITS; }

bool satisfies(const pollfd& fd, std::size_t set) {
  return (fd.events & kAsked[set]) != 0 && (fd.revents & kTaken[set]) != 0;
}

}  // namespace

bool PlainPoll::add(Tracked& tracked) {
  if (is_own_call() || tracked.kind == Tracked::Kind::kInternal) return true;
  bool plain = !deferred_work::pending();
  if (tracked.kind == Tracked::Kind::kEpollSet) {
    plain = plain && static_cast<EpollSet&>(tracked).watched &&
            static_cast<EpollSet&>(tracked).muted == 0;
  } else if (auto& socket = static_cast<Socket&>(tracked);
             __libc_single_threaded != 0 || count_ == kSocketsMax) {
    if (count_ == kSocketsMax && !std::exchange(oversized_, true)) ++oversized_polls;
    plain = plain && (socket.call_state & ~Socket::kUsers) == 0;
  } else {
    sockets_[count_++] = &socket;
    plain = socket.enter() && plain;
  }
  if (!plain) leave();
  return plain;
}

void PlainPoll::leave() {
  for (; count_ != 0; --count_) sockets_[count_ - 1]->leave();
  if (std::exchange(oversized_, false)) --oversized_polls;
}

bool any_oversized_poll() { return oversized_polls != 0; }
void forget_polls() { oversized_polls = 0; }

long poll_slowly(std::span<pollfd> fds, TimePoint deadline, const sigset_t* mask) {
  for (const pollfd& fd : fds) prepare(fd.fd);
  return with_waiter(fds.size(),
                     [&](Waiter& waiter) { return Poll(fds, waiter).run(deadline, mask); });
}

long select_slowly(int end, const std::array<fd_set*, 3>& sets, TimePoint deadline,
                   const sigset_t* mask) {
  std::size_t size = 0;
  all_selected(end, sets, [&](int fd) { return prepare(fd), ++size != 0; });
  return with_waiter(size, [&](Waiter& waiter) -> long {
    const std::span fds(waiter.selected.data(), size);
    pollfd* next = fds.data();
    all_selected(end, sets, [&](int fd) {
      *next = {fd, 0, 0};
      for (std::size_t i = 0; i < sets.size(); ++i) {
        if (sets[i] != nullptr && (word_of(sets[i], fd) & bit_of(fd)) != 0)
          next->events |= kAsked[i];
      }
      return ++next != nullptr;
    });
    long count = 0;
    while (count == 0) {
      const long polled = Poll(fds, waiter).run(deadline, mask);
      if (polled < 0) return polled;
      if (polled == 0) break;
      for (pollfd& fd : fds) {
        if ((fd.revents & POLLNVAL) != 0) return -EBADF;
        const long before = count;
        for (std::size_t i = 0; i < sets.size(); ++i) count += satisfies(fd, i);
        // select() does not report this hang-up, but poll() would return it at once every time. So
        // mask the descriptor out.
        if (fd.revents != 0 && count == before) fd = {~fd.fd, 0, 0};
      }
    }
    for (const pollfd& fd : fds) {
      const int number = fd.fd < 0 ? ~fd.fd : fd.fd;
      for (std::size_t i = 0; i < sets.size(); ++i) {
        if (sets[i] != nullptr && !satisfies(fd, i)) word_of(sets[i], number) &= ~bit_of(number);
      }
    }
    return count;
  });
}

}  // namespace dts::preload
