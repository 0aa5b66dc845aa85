#include "frontends/preload/shim/epoll_set.h"

#include <utility>

#include "frontends/preload/shim/kernel.h"

namespace dts::preload {
namespace {

// The kernel reports errors and hang-ups whatever the mask, but with this only once.
constexpr epoll_event kMuted{EPOLLONESHOT, {.u64 = kOwnEvent}};
constexpr std::uint32_t kAlways = EPOLLERR | EPOLLHUP;
// As in the kernel, these wake an entry whatever it waits for.
constexpr std::uint32_t kStateChanges = kAlways | EPOLLRDHUP;

Set* free_sets = nullptr;

long ask_kernel(int set_fd, int operation, int fd, const epoll_event* event) {
  return kernel::call(SYS_epoll_ctl, set_fd, operation, fd, event);
}

std::uint32_t with_synonyms(std::uint32_t events) {
  if ((events & EPOLLIN) != 0) events |= EPOLLRDNORM;
  if ((events & EPOLLOUT) != 0) events |= EPOLLWRNORM;
  return events;
}

std::uint32_t events_of(const Entry& entry) {
  return entry.spent ? 0 : readiness_of(*entry.socket) & (entry.wish.events | kAlways);
}

// A sleeper in the kernel needs one ring, but an outer set needs an edge for each event.
void alert(Set& set) {
  if (set.watched || (set.sleepers > 0 && !std::exchange(set.rung, true))) set.bell.ring();
}

void enqueue(Entry& entry) {
  if (!entry.is_linked()) entry.set->ready.push_back(entry);
  if (!entry.set->watched || events_of(entry) != 0) alert(*entry.set);
}

bool hang_bell(Set& set) {
  constexpr epoll_event kBell{EPOLLIN | EPOLLET, {.u64 = kOwnEvent}};
  if (!set.has_bell && set.bell.open()) {
    set.has_had_bell = true;
    set.has_bell = ask_kernel(set.fd, EPOLL_CTL_ADD, set.bell.fd(), &kBell) == 0;
  }
  return set.has_bell;
}

void set_muted(Entry& entry, bool muted) {
  if (std::exchange(entry.muted, muted) != muted) entry.set->muted += muted ? 1 : -1;
  entry.spent = false;
  muted ? enqueue(entry) : entry.unlink();
}

void drop(Entry*& link) {
  Entry* entry = std::exchange(link, link->next);
  set_muted(*entry, false);
  --entry->set->entries;
  if (entry->set->watched) tune_bell(*entry->set);
  heap::destroy(entry);
}

template <typename Matches>
void drop_if(Socket& socket, Matches matches) {
  for (Entry** link = &socket.state.entries; *link != nullptr;) {
    matches(**link) ? drop(*link) : void(link = &(*link)->next);
  }
}

}  // namespace

void add_set(int fd) {
  Set* set =
      free_sets != nullptr ? std::exchange(free_sets, free_sets->next_free) : heap::make<Set>();
  if (set != nullptr) table::put(fd, *set);
}

void close_set(Set& set) {
  set.watched = false;
  if (set.entries != 0) {
    table::for_each<Socket>([&](Socket& socket) {
      drop_if(socket, [&](const Entry& entry) { return entry.set == &set; });
    });
  }
  set.has_bell = set.rung = false;
  set.bell.silence();
  if (set.sleepers == 0) set.next_free = std::exchange(free_sets, &set);
}

Entry* find_entry(const Socket& socket, const Set& set, int fd) {
  Entry* entry = socket.state.entries;
  while (entry != nullptr && (entry->set != &set || entry->fd != fd)) entry = entry->next;
  return entry;
}

long control(Set& set, int set_fd, int operation, Socket& socket, int fd, const epoll_event* wish) {
  Entry* entry = find_entry(socket, set, fd);
  if (operation == EPOLL_CTL_DEL) {
    drop_if(socket, [&](const Entry& each) { return &each == entry; });
    return ask_kernel(set_fd, operation, fd, wish);
  }
  const bool muted = socket.diverted();
  Entry* spare = entry == nullptr ? heap::make<Entry>() : nullptr;
  if (entry == nullptr && spare == nullptr) return -ENOMEM;
  long result = 0;
  if (muted && !hang_bell(set)) {
    result = -ENOSPC;
  } else if (!muted || entry == nullptr || operation != EPOLL_CTL_MOD) {
    result = ask_kernel(set_fd, operation, fd, muted ? &kMuted : wish);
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
  entry->wish = *wish;
  set_muted(*entry, muted);
  if (set.watched) tune_bell(set);
  return 0;
}

bool can_mute(const Socket& socket, const Entry* rearmed) {
  for (const Entry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if ((entry != rearmed && (entry->wish.events & EPOLLONESHOT) != 0) || !hang_bell(*entry->set)) {
      return false;
    }
  }
  return true;
}

void mute_entries(Socket& socket) {
  for (Entry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    ask_kernel(entry->set->fd, EPOLL_CTL_MOD, entry->fd, &kMuted);
    set_muted(*entry, true);
  }
}

void restore_entries(Socket& socket) {
  for (Entry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (!entry->muted) continue;
    // A process that shares the set may have taken it out.
    if (!entry->spent && ask_kernel(entry->set->fd, EPOLL_CTL_MOD, entry->fd, &entry->wish) != 0) {
      ask_kernel(entry->set->fd, EPOLL_CTL_ADD, entry->fd, &entry->wish);
    }
    set_muted(*entry, false);
    if (entry->set->watched) tune_bell(*entry->set);
  }
}

void drop_entries(Socket& socket, bool from_kernel) {
  drop_if(socket, [&](const Entry& entry) {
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

void publish(Socket& socket, std::uint32_t events) {
  if (events == 0) return;
  wake_waiters(socket);
  const bool ended = socket.state.upgrade == nullptr || !socket.state.upgrade->lent();
  for (Entry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (!entry->muted) continue;
    if (ended) {
      alert(*entry->set);  // For the chore.
    } else if ((with_synonyms(events) & (entry->wish.events | kStateChanges)) != 0) {
      enqueue(*entry);
    }
  }
}

void retract(Socket& socket) {
  for (Entry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (entry->set->watched && !has_ready(*entry->set)) entry->set->bell.silence();
  }
}

bool has_ready(Set& set) {
  while (!set.ready.empty() && events_of(set.ready.front()) == 0) set.ready.pop_front();
  return !set.ready.empty();
}

std::size_t harvest(Set& set, std::span<epoll_event> events) {
  List<Entry, InReady> level;
  std::size_t count = 0;
  while (count < events.size() && !set.ready.empty()) {
    Entry& entry = set.ready.front();
    set.ready.pop_front();
    const std::uint32_t occurred = events_of(entry);
    if (occurred == 0) continue;
    events[count++] = {occurred, entry.wish.data};
    entry.spent = (entry.wish.events & EPOLLONESHOT) != 0;
    if ((entry.wish.events & (EPOLLET | EPOLLONESHOT)) == 0) level.push_back(entry);
  }
  set.ready.splice(set.ready.end(), level);
  return count;
}

void tune_bell(Set& set) {
  if (has_ready(set)) {
    alert(set);
  } else if (set.watched) {
    set.bell.silence();
  }
}

}  // namespace dts::preload
