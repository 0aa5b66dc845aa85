#include "frontends/preload/shim/descriptors.h"

#include <cstring>

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/deferred_work.h"
#include "frontends/preload/shim/engine.h"
#include "frontends/preload/shim/environment.h"
#include "frontends/preload/shim/epoll_set.h"
#include "frontends/preload/shim/io_thread.h"
#include "frontends/preload/shim/lifecycle.h"

namespace dts::preload {
namespace {

// stdio reads and writes these without the shim.
bool is_standard(int fd) { return fd <= STDERR_FILENO; }
bool fits_table(int fd) { return !is_standard(fd) && fd < table::kDescriptorsMax; }

// Closed ones, oldest first. A thread that was in a call at the close may still be using one.
struct Spares : List<Socket, InChores> {};

Socket* make_socket() {
  Spares& spares = lasting<Spares>();
  if (spares.empty()) return heap::make<Socket>();
  Socket& socket = spares.front();
  spares.pop_front();
  std::uint32_t gate = socket.gate.load();
  if ((gate & Socket::kUsers) != 0 || !socket.gate.compare_exchange_strong(gate, 0)) {
    spares.push_back(socket);
    return heap::make<Socket>();
  }
  socket.state = {};
  socket.read.store(0, std::memory_order_relaxed);
  socket.written.store(0, std::memory_order_relaxed);
  return &socket;
}

// `is_open` is false if it was closed unseen, and the number may be another file's by now.
Parting forget(int fd, bool is_open) {
  Tracked* tracked = table::at(fd);
  if (tracked == nullptr || !table::remove(fd)) return {};
  if (!is_open || tracked->kind == Tracked::Kind::kHidden) tracked->fd = -1;
  if (tracked->kind == Tracked::Kind::kSet) close_set(static_cast<Set&>(*tracked));
  if (tracked->kind != Tracked::Kind::kSocket) return {};
  auto& socket = static_cast<Socket&>(*tracked);
  // The engine's descriptor keeps the file, and so its entries, alive for a while.
  drop_entries(socket, is_open && !is_shared(socket) && socket.state.was_borrowed);
  const Parting parting = part_with(socket);
  wake_waiters(socket);
  lasting<Spares>().push_back(socket);
  return parting;
}

Socket* follow(int fd) {
  forget(fd, false);
  Socket* socket = make_socket();
  if (socket == nullptr) return nullptr;
  socket->traffic_due.store(INT64_MAX, std::memory_order_relaxed);
  table::put(fd, *socket);
  return socket;
}

// With no threshold, the two ends look for each other before either has made a call.
void court_at_once(Socket* socket) {
  if (socket == nullptr || environment.traffic_min != 0) return;
  visit(*socket, false);
}

bool is_registered(const Socket& socket, int fd) {
  for (const Entry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (entry->fd == fd) return true;
  }
  return false;
}

// If some child that shares this memory made the shim forget it, it would only stay on plain TCP.
bool is_ordinary(const Socket* socket) {
  return socket != nullptr && socket->copies == 1 && socket->state.stage <= Socket::Stage::kPlain &&
         socket->state.share == nullptr && !socket->state.was_borrowed;
}

}  // namespace

void on_socket(int fd) {
  if (!fits_table(fd) || is_own_call()) return;
  const ShimLock guard;
  follow(fd);
}

void on_connect(int fd, const sockaddr* peer, socklen_t size) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr) return;
  if (const ShimLock guard; socket->state.stage == Socket::Stage::kUnconnected) {
    socket->state.connected_here = true;
    std::memcpy(&socket->state.peer, peer, std::min<std::size_t>(size, sizeof(sockaddr_in6)));
    begin_counting(*socket);
  }
  court_at_once(socket);
}

void on_accept(int fd, const sockaddr_storage& peer) {
  if (!fits_table(fd) || (peer.ss_family != AF_INET && peer.ss_family != AF_INET6)) return;
  Socket* socket = nullptr;
  if (const ShimLock guard; (socket = follow(fd)) != nullptr) {
    std::memcpy(&socket->state.peer, &peer, sizeof(sockaddr_in6));
    begin_counting(*socket);
  }
  court_at_once(socket);
}

void on_listen(int fd) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr) return;
  engine::load();
  const ShimLock guard;
  deferred_work::run();
  while (socket->copies != 0 && !is_vfork_child()) forget(socket->fd, true);
}

void on_epoll_create(int fd) {
  if (fd < 0 || fd >= table::kDescriptorsMax || is_own_call()) return;
  const ShimLock guard;
  forget(fd, false);
  add_set(fd);
}

bool before_close(int fd) {
  Tracked* tracked = table::at(fd);
  if (tracked == nullptr || is_own_call()) return true;
  if (tracked->kind == Tracked::Kind::kHidden) return false;
  Parting parting;
  Socket* registered = nullptr;
  {
    const ShimLock guard;
    if ((may_have_vforked || !is_ordinary(table::at<Socket>(fd))) && is_vfork_child()) return true;
    registered = table::at<Socket>(fd);
    if (registered == nullptr || registered->copies == 1 || !is_registered(*registered, fd)) {
      registered = nullptr;
      parting = forget(fd, true);
    }
  }
  if (registered != nullptr) {
    // The kernel keeps that entry, but it can never be changed again.
    keep_in_kernel(*registered, "a descriptor of it was closed while in an epoll set");
    const ShimLock guard;
    for (Entry* entry = registered->state.entries; entry != nullptr; entry = entry->next) {
      if (entry->fd == fd) entry->fd = -1;
    }
    forget(fd, true);
  }
  if (parting.upgrade != 0) {
    await([&] {
      return !io_thread::has_deal(parting.upgrade) || kernel::now() >= parting.linger_until;
    });
  }
  return true;
}

int close_all_between(unsigned first, unsigned last, int (*close_span)(unsigned, unsigned)) {
  const unsigned end = is_own_call() ? 0 : table::end.load();
  unsigned from = first;
  for (unsigned fd = first; fd <= last && fd < end; ++fd) {
    if (before_close(static_cast<int>(fd))) continue;
    if (from < fd && close_span(from, fd - 1) != 0) return -1;
    from = fd + 1;
  }
  return from <= last || from == first ? close_span(from, last) : 0;
}

bool before_copy(int from, int to) {
  if (is_own_call() || (table::at(from) == nullptr && table::at(to) == nullptr)) return true;
  if (table::at<InternalFd>(from) != nullptr) return false;
  if (from == to || kernel::call(SYS_fcntl, from, F_GETFD) < 0) return true;
  if (is_vfork_child()) {
    lose_sight_of(from, "a child process was given it");
  } else if (to >= 0 && !fits_table(to)) {
    lose_sight_of(from, "it was copied to a standard stream");
  }
  if (to >= 0 && !before_close(to) && !is_vfork_child()) {
    const ShimLock guard;
    if (InternalFd* hidden = table::at<InternalFd>(to)) hidden->move_away();
  }
  return true;
}

void after_copy(int from, int to) {
  if (to < 0 || to == from || table::at(from) == nullptr || is_own_call() || is_vfork_child())
    return;
  if (!fits_table(to)) lose_sight_of(from, "it was copied to a standard stream");
  if (to >= table::kDescriptorsMax) return;
  const ShimLock guard;
  Tracked* tracked = table::at(from);
  if (tracked == nullptr || tracked == table::at(to)) return;
  forget(to, false);
  table::put(to, *tracked);
}

void lose_sight_of(int fd, const char* reason) {
  if (Socket* socket = table::find<Socket>(fd)) return keep_in_kernel(*socket, reason);
  const Set* set = table::find<Set>(fd);
  for (int member = 0; set != nullptr && member < table::end; ++member) {
    Socket* socket = table::at<Socket>(member);
    if (const ShimLock guard; socket == nullptr || find_entry(*socket, *set, member) == nullptr)
      continue;
    keep_in_kernel(*socket, reason);
  }
}

void lose_track_of(int fd, const char* reason) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr) return;
  keep_in_kernel(*socket, reason);
  const ShimLock guard;
  socket->state.was_borrowed = false;
  let_go(socket->state.share);  // This process stays counted among its holders.
  forget(fd, true);
}

}  // namespace dts::preload
