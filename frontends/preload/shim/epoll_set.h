// Emulates epoll for borrowed sockets. The shim records every registration of a tracked socket.
// While the socket is borrowed, its entry in the kernel's set is muted, and its events come from
// the shim's own ready list.
//
// All of this needs the lock.
#pragma once

#include <sys/epoll.h>

#include <span>

#include "frontends/preload/shim/socket.h"
#include "frontends/preload/shim/waiters.h"

namespace dts::preload {

// The epoll data of a set's WakeFd and of muted entries. It cannot be a valid pointer, and events
// that carry it are never passed to the program.
inline constexpr std::uint64_t kOwnEvent = 0xd75b'e11d'75be'11d7;

struct EpollSet;
struct InReady;

// One registration of a socket in an epoll set. The socket owns it.
struct EpollEntry : ListHook<InReady> {
  EpollSet* set = nullptr;
  Socket* socket = nullptr;
  EpollEntry* next = nullptr;  // The next entry of the same socket.
  int fd = -1;
  // As the program gave it to epoll_ctl().
  epoll_event interest{};
  bool muted = false;
  bool fired = false;  // A muted EPOLLONESHOT entry has been reported and not yet rearmed.
};

// One of the program's epoll instances. The descriptor table owns it; like a Socket, it is reused
// but never freed. Any thread may use the atomic members, and the rest need the ShimLock.
struct EpollSet : Tracked {
  static constexpr Kind kKind = Kind::kEpollSet;
  EpollSet() : Tracked{kKind} {}

  std::atomic<int> sleepers = 0;
  std::atomic<int> muted = 0;
  // The set is itself in another set, or has been passed to poll() or select(). Its descriptor must
  // then be readable exactly when it has events.
  std::atomic<bool> watched = false;
  std::atomic<bool> ever_had_wake_fd = false;
  std::size_t entries = 0;
  List<EpollEntry, InReady> ready;
  WakeFd wake_fd;
  bool has_wake_fd = false;  // wake_fd is registered in the kernel's set.
  bool notified = false;     // wake_fd has been notified since a thread last went to sleep.
  unsigned turns = 0;
  TimePoint kernel_asked_at{};
  EpollSet* next_free = nullptr;
};

void add_set(int fd);
void close_set(EpollSet& set);

// epoll_ctl() on a tracked socket. Returns 0 or the negated error number.
long control(EpollSet& set, int set_fd, int operation, Socket& socket, int fd,
             const epoll_event* interest);
EpollEntry* find_entry(const Socket& socket, const EpollSet& set, int fd);

// False if the socket has an EPOLLONESHOT entry, since the shim cannot tell whether the kernel has
// already fired it. The exception is `rearmed`, which the program is rearming right now.
bool can_mute(const Socket& socket, const EpollEntry* rearmed);
void mute_entries(Socket& socket);
void restore_entries(Socket& socket);
// With `from_kernel`, also removes the entries from the kernel's sets. That is needed when the
// program's close() will not be the socket's last.
void drop_entries(Socket& socket, bool from_kernel);

// The poll() events of a diverted socket.
std::uint32_t readiness_of(const Socket& socket);
// Wakes every thread that may be waiting for these new events on the socket.
void publish_events(Socket& socket, std::uint32_t events);
// After a call that may have made the socket unready: clears the WakeFd of each watched set that
// has nothing left to report.
void clear_stale_wakeups(Socket& socket);

// Also drops the entries at the front of the ready list that are no longer ready.
bool has_ready(EpollSet& set);
std::size_t collect_ready(EpollSet& set, std::span<epoll_event> events);
// Notifies or clears the set's WakeFd to match its ready list.
void update_wake_fd(EpollSet& set);

}  // namespace dts::preload
