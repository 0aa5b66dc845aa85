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

struct Set;
struct InReady;

struct Entry : Member<InReady> {
  Set* set = nullptr;
  Socket* socket = nullptr;
  Entry* next = nullptr;  // Of the same socket.
  int fd = -1;
  epoll_event wish{};
  bool muted = false;
  bool spent = false;  // With EPOLLONESHOT, while it is muted.
};

struct Set : Tracked {
  static constexpr Kind kKind = Kind::kSet;
  Set() : Tracked{kKind} {}

  std::atomic<int> sleepers = 0;
  std::atomic<int> muted = 0;
  // It is in another set, or has been polled, so its own readiness must be right at all times.
  std::atomic<bool> watched = false;
  std::atomic<bool> has_had_bell = false;
  std::size_t entries = 0;
  List<Entry, InReady> ready;
  WakeFd bell;
  bool has_bell = false;  // In the kernel's set.
  bool rung = false;      // Since the last thread went to sleep.
  unsigned turns = 0;
  TimePoint kernel_asked_at{};
  Set* next_free = nullptr;
};

void add_set(int fd);
void close_set(Set& set);

// epoll_ctl() on a followed socket. A failure is the negated error number.
long control(Set& set, int set_fd, int operation, Socket& socket, int fd, const epoll_event* wish);
Entry* find_entry(const Socket& socket, const Set& set, int fd);

// Whether a one-shot entry of it is spent cannot be known, but for `rearmed`.
bool can_mute(const Socket& socket, const Entry* rearmed);
void mute_entries(Socket& socket);
void restore_entries(Socket& socket);
// `from_kernel`, if closing the socket will not do that at once.
void drop_entries(Socket& socket, bool from_kernel);

// As poll() gives them, of a diverted socket.
std::uint32_t readiness_of(const Socket& socket);
// These events may have newly occurred: wakes every thread that may care.
void publish(Socket& socket, std::uint32_t events);
// A call may have made it unready.
void retract(Socket& socket);

// Drops those at the front that are no longer ready.
bool has_ready(Set& set);
std::size_t harvest(Set& set, std::span<epoll_event> events);
// Makes the bell agree with the ready list.
void tune_bell(Set& set);

}  // namespace dts::preload
