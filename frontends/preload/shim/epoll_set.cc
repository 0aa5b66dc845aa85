#include "frontends/preload/shim/epoll_set.h"

#include <utility>

#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

// The kernel reports errors and hang-ups whatever the mask. EPOLLONESHOT limits that to once.
constexpr epoll_event kMuted{EPOLLONESHOT, {.u64 = kOwnEvent}};
constexpr std::uint32_t kAlways = EPOLLERR | EPOLLHUP;
// As in the kernel, these wake an entry whatever it waits for.
constexpr std::uint32_t kStateChanges = kAlways | EPOLLRDHUP;

EpollSet* free_sets = nullptr;

long ask_kernel(int set_fd, int operation, int fd, const epoll_event* event) {
  return kernel::call(SYS_epoll_ctl, set_fd, operation, fd, event);
}

std::uint32_t with_synonyms(std::uint32_t events) {
  if ((events & EPOLLIN) != 0) events |= EPOLLRDNORM;
  if ((events & EPOLLOUT) != 0) events |= EPOLLWRNORM;
  return events;
}

std::uint32_t events_of(const EpollEntry& entry) {
  return entry.fired ? 0 : readiness_of(*entry.socket) & (entry.interest.events | kAlways);
}

// A thread asleep in epoll_wait() needs one notification, but an outer set needs an edge for each
// event.
void wake_set(EpollSet& set) {
  if (set.watched || (set.sleepers > 0 && !std::exchange(set.notified, true))) set.wake_fd.notify();
}

void enqueue(EpollEntry& entry) {
  if (!entry.is_linked()) entry.set->ready.push_back(entry);
  if (!entry.set->watched || events_of(entry) != 0) wake_set(*entry.set);
}

bool add_wake_fd(EpollSet& set) {
  constexpr epoll_event kWakeEvent{EPOLLIN | EPOLLET, {.u64 = kOwnEvent}};
  if (!set.has_wake_fd && set.wake_fd.open()) {
    set.ever_had_wake_fd = true;
    set.has_wake_fd = ask_kernel(set.fd, EPOLL_CTL_ADD, set.wake_fd.fd(), &kWakeEvent) == 0;
  }
  return set.has_wake_fd;
}

void set_muted(EpollEntry& entry, bool muted) {
  if (std::exchange(entry.muted, muted) != muted) entry.set->muted += muted ? 1 : -1;
  entry.fired = false;
  muted ? enqueue(entry) : entry.unlink();
}

void drop(EpollEntry*& link) {
  EpollEntry* entry = std::exchange(link, link->next);
  set_muted(*entry, false);
  --entry->set->entries;
  if (entry->set->watched) update_wake_fd(*entry->set);
  heap::destroy(entry);
}

template <typename Matches>
void drop_if(Socket& socket, Matches matches) {
  for (EpollEntry** link = &socket.state.entries; *link != nullptr;) {
    matches(**link) ? drop(*link) : void(link = &(*link)->next);
  }
}

}  // namespace

void add_set(int fd) {
  EpollSet* set = free_sets != nullptr ? std::exchange(free_sets, free_sets->next_free)
                                       : heap::make<EpollSet>();
  if (set != nullptr) table::put(fd, *set);
}

void close_set(EpollSet& set) {
  set.watched = false;
  if (set.entries != 0) {
    table::for_each<Socket>([&](Socket& socket) {
      drop_if(socket, [&](const EpollEntry& entry) { return entry.set == &set; });
    });
  }
  set.has_wake_fd = set.notified = false;
  set.wake_fd.clear();
  if (set.sleepers == 0) set.next_free = std::exchange(free_sets, &set);
}

EpollEntry* find_entry(const Socket& socket, const EpollSet& set, int fd) {
  EpollEntry* entry = socket.state.entries;
  while (entry != nullptr && (entry->set != &set || entry->fd != fd)) entry = entry->next;
  return entry;
}

long control(EpollSet& set, int set_fd, int operation, Socket& socket, int fd,
             const epoll_event* interest) {
  EpollEntry* entry = find_entry(socket, set, fd);
  if (operation == EPOLL_CTL_DEL) {
    drop_if(socket, [&](const EpollEntry& each) { return &each == entry; });
    return ask_kernel(set_fd, operation, fd, interest);
  }
  const bool muted = socket.diverted();
  EpollEntry* spare = entry == nullptr ? heap::make<EpollEntry>() : nullptr;
  if (entry == nullptr && spare == nullptr) return -ENOMEM;
  long result = 0;
  if (muted && !add_wake_fd(set)) {
    result = -ENOSPC;
  } else if (!muted || entry == nullptr || operation != EPOLL_CTL_MOD) {
    result = ask_kernel(set_fd, operation, fd, muted ? &kMuted : interest);
  }
  if (result != 0) {
    if (spare != nullptr) heap::destroy(spare);
    return result;
  }
  if (spare != nullptr) {
    entry = spare;
    entry->set = &set;
    entry->socket = &socket;
    entry->fd = fd;
    entry->next = std::exchange(socket.state.entries, entry);
    ++set.entries;
  }
  entry->interest = *interest;
  set_muted(*entry, muted);
  if (set.watched) update_wake_fd(set);
  return 0;
}

bool can_mute(const Socket& socket, const EpollEntry* rearmed) {
  for (const EpollEntry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if ((entry != rearmed && (entry->interest.events & EPOLLONESHOT) != 0) ||
        !add_wake_fd(*entry->set)) {
      return false;
    }
  }
  return true;
}

void mute_entries(Socket& socket) {
  for (EpollEntry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    ask_kernel(entry->set->fd, EPOLL_CTL_MOD, entry->fd, &kMuted);
    set_muted(*entry, true);
  }
}

void restore_entries(Socket& socket) {
  for (EpollEntry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (!entry->muted) continue;
    // A forked process that shares the set may have removed the entry.
    if (!entry->fired &&
        ask_kernel(entry->set->fd, EPOLL_CTL_MOD, entry->fd, &entry->interest) != 0) {
      ask_kernel(entry->set->fd, EPOLL_CTL_ADD, entry->fd, &entry->interest);
    }
    set_muted(*entry, false);
    if (entry->set->watched) update_wake_fd(*entry->set);
  }
}

void drop_entries(Socket& socket, bool from_kernel) {
  drop_if(socket, [&](const EpollEntry& entry) {
    if (from_kernel) ask_kernel(entry.set->fd, EPOLL_CTL_DEL, entry.fd, nullptr);
    return true;
  });
}

std::uint32_t readiness_of(const Socket& socket) {
  const Upgrade* upgrade = socket.state.upgrade;
  if (upgrade == nullptr || !upgrade->stream) return 0;
  const int fd = this_thread.is_engine ? upgrade->engine_fd : socket.fd;
  return with_synonyms(
      upgrade->stream->readiness(upgrade->stream->asks_kernel() ? kernel::poll_now(fd) : 0));
}

void publish_events(Socket& socket, std::uint32_t events) {
  if (events == 0) return;
  wake_waiters(socket);
  const bool ended = socket.state.upgrade == nullptr || !socket.state.upgrade->is_borrowed();
  for (EpollEntry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (!entry->muted) continue;
    if (ended) {
      wake_set(*entry->set);  // So that a sleeping thread runs the deferred work.
    } else if ((with_synonyms(events) & (entry->interest.events | kStateChanges)) != 0) {
      enqueue(*entry);
    }
  }
}

void clear_stale_wakeups(Socket& socket) {
  for (EpollEntry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (entry->set->watched && !has_ready(*entry->set)) entry->set->wake_fd.clear();
  }
}

bool has_ready(EpollSet& set) {
  while (!set.ready.empty() && events_of(set.ready.front()) == 0) set.ready.pop_front();
  return !set.ready.empty();
}

std::size_t collect_ready(EpollSet& set, std::span<epoll_event> events) {
  List<EpollEntry, InReady> level;
  std::size_t count = 0;
  while (count < events.size() && !set.ready.empty()) {
    EpollEntry& entry = set.ready.front();
    set.ready.pop_front();
    const std::uint32_t occurred = events_of(entry);
    if (occurred == 0) continue;
    events[count++] = {occurred, entry.interest.data};
    entry.fired = (entry.interest.events & EPOLLONESHOT) != 0;
    if ((entry.interest.events & (EPOLLET | EPOLLONESHOT)) == 0) level.push_back(entry);
  }
  set.ready.splice(set.ready.end(), level);
  return count;
}

void update_wake_fd(EpollSet& set) {
  if (has_ready(set)) {
    wake_set(set);
  } else if (set.watched) {
    set.wake_fd.clear();
  }
}

}  // namespace dts::preload
