// Readiness for epoll: every registration of a followed socket, and the shim's own ready list.
//
// While a socket is borrowed its entry in the kernel's set is muted, and its events come from here.
// All of this needs the lock.
#pragma once

#include <sys/epoll.h>

#include <span>

#include "frontends/preload/shim/socket.h"
#include "frontends/preload/shim/waiters.h"

namespace dts::preload {

// The data of the bell's entry and of muted ones. It is no pointer, and the program never sees it.
inline constexpr std::uint64_t kOwnEvent = 0xd75b'e11d'75be'11d7;

struct EpollSet;
struct InReady;

struct EpollEntry : ListHook<InReady> {
  EpollSet* set = nullptr;
  Socket* socket = nullptr;
  EpollEntry* next = nullptr;  // Of the same socket.
  int fd = -1;
  epoll_event interest{};
  bool muted = false;
  bool fired = false;  // With EPOLLONESHOT, while it is muted.
};

struct EpollSet : Tracked {
  static constexpr Kind kKind = Kind::kEpollSet;
  EpollSet() : Tracked{kKind} {}

  std::atomic<int> sleepers = 0;
  std::atomic<int> muted = 0;
  // It is in another set, or has been polled, so its own readiness must be right at all times.
  std::atomic<bool> watched = false;
  std::atomic<bool> ever_had_wake_fd = false;
  std::size_t entries = 0;
  List<EpollEntry, InReady> ready;
  WakeFd wake_fd;
  bool has_wake_fd = false;  // In the kernel's set.
  bool notified = false;     // Since the last thread went to sleep.
  unsigned turns = 0;
  TimePoint kernel_asked_at{};
  EpollSet* next_free = nullptr;
};

void add_set(int fd);
void close_set(EpollSet& set);

// epoll_ctl() on a followed socket. A failure is the negated error number.
long control(EpollSet& set, int set_fd, int operation, Socket& socket, int fd,
             const epoll_event* interest);
EpollEntry* find_entry(const Socket& socket, const EpollSet& set, int fd);

// Whether a one-shot entry of it is spent cannot be known, but for `rearmed`.
bool can_mute(const Socket& socket, const EpollEntry* rearmed);
void mute_entries(Socket& socket);
void restore_entries(Socket& socket);
// `from_kernel`, if closing the socket will not do that at once.
void drop_entries(Socket& socket, bool from_kernel);

// As poll() gives them, of a diverted socket.
std::uint32_t readiness_of(const Socket& socket);
// These events may have newly occurred: wakes every thread that may care.
void publish_events(Socket& socket, std::uint32_t events);
// A call may have made it unready.
void clear_stale_wakeups(Socket& socket);

// Drops those at the front that are no longer ready.
bool has_ready(EpollSet& set);
std::size_t collect_ready(EpollSet& set, std::span<epoll_event> events);
// Makes the bell agree with the ready list.
void update_wake_fd(EpollSet& set);

}  // namespace dts::preload
