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

// Closed Socket objects, oldest first, kept for reuse. A thread that was in a call at the close may
// still be using one.
struct FreeSockets : List<Socket, InDeferredWork> {};

Socket* make_socket() {
  FreeSockets& free_sockets = singleton<FreeSockets>();
  if (free_sockets.empty()) return heap::make<Socket>();
  Socket& socket = free_sockets.front();
  free_sockets.pop_front();
  std::uint32_t call_state = socket.call_state.load();
  if ((call_state & Socket::kUsers) != 0 ||
      !socket.call_state.compare_exchange_strong(call_state, 0)) {
    free_sockets.push_back(socket);
    return heap::make<Socket>();
  }
  socket.state = {};
  socket.read.store(0, std::memory_order_relaxed);
  socket.written.store(0, std::memory_order_relaxed);
  return &socket;
}

// Removes `fd` from the table. `is_open` is false if the descriptor was closed without the shim
// seeing it, so that its number may belong to another file by now.
LingerWait untrack(int fd, bool is_open) {
  Tracked* tracked = table::at(fd);
  if (tracked == nullptr || !table::remove(fd)) return {};
  if (!is_open || tracked->kind == Tracked::Kind::kInternal) tracked->fd = -1;
  if (tracked->kind == Tracked::Kind::kEpollSet) close_set(static_cast<EpollSet&>(*tracked));
  if (tracked->kind != Tracked::Kind::kSocket) return {};
  auto& socket = static_cast<Socket&>(*tracked);
  // The I/O thread's descriptor keeps the socket open for a while, so the kernel would not remove
  // its epoll entries at this close.
  drop_entries(socket, is_open && !is_shared(socket) && socket.state.was_borrowed);
  const LingerWait linger_wait = on_last_close(socket);
  wake_waiters(socket);
  singleton<FreeSockets>().push_back(socket);
  return linger_wait;
}

Socket* track(int fd) {
  untrack(fd, false);
  Socket* socket = make_socket();
  if (socket == nullptr) return nullptr;
  socket->traffic_due.store(INT64_MAX, std::memory_order_relaxed);
  table::put(fd, *socket);
  return socket;
}

// With no threshold, the two ends look for each other before either has made a call.
void upgrade_at_once(Socket* socket) {
  if (socket == nullptr || environment.traffic_min != 0) return;
  enter_and_prepare(*socket, false);
}

bool is_registered(const Socket& socket, int fd) {
  for (const EpollEntry* entry = socket.state.entries; entry != nullptr; entry = entry->next) {
    if (entry->fd == fd) return true;
  }
  return false;
}

// Whether close() may skip the system call that detects a vfork() child. If such a child untracks
// an ordinary socket in its parent's memory, the only harm is that it stays on plain TCP.
bool is_ordinary(const Socket* socket) {
  return socket != nullptr && socket->copies == 1 && socket->state.stage <= Socket::Stage::kPlain &&
         socket->state.fork_shared == nullptr && !socket->state.was_borrowed;
}

}  // namespace

void on_socket(int fd) {
  if (!fits_table(fd) || is_own_call()) return;
  const ShimLock guard;
  track(fd);
}

void on_connect(int fd, const sockaddr* peer, socklen_t size) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr) return;
  if (const ShimLock guard; socket->state.stage == Socket::Stage::kUnconnected) {
    socket->state.connected_here = true;
    std::memcpy(&socket->state.peer, peer, std::min<std::size_t>(size, sizeof(sockaddr_in6)));
    begin_counting(*socket);
  }
  upgrade_at_once(socket);
}

void on_accept(int fd, const sockaddr_storage& peer) {
  if (!fits_table(fd) || (peer.ss_family != AF_INET && peer.ss_family != AF_INET6)) return;
  Socket* socket = nullptr;
  if (const ShimLock guard; (socket = track(fd)) != nullptr) {
    std::memcpy(&socket->state.peer, &peer, sizeof(sockaddr_in6));
    begin_counting(*socket);
  }
  upgrade_at_once(socket);
}

void on_listen(int fd) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr) return;
  engine::load();
  const ShimLock guard;
  deferred_work::run();
  while (socket->copies != 0 && !is_vfork_child()) untrack(socket->fd, true);
}

void on_epoll_create(int fd) {
  if (fd < 0 || fd >= table::kDescriptorsMax || is_own_call()) return;
  const ShimLock guard;
  untrack(fd, false);
  add_set(fd);
}

bool before_close(int fd) {
  Tracked* tracked = table::at(fd);
  if (tracked == nullptr || is_own_call()) return true;
  if (tracked->kind == Tracked::Kind::kInternal) return false;
  LingerWait linger_wait;
  Socket* registered = nullptr;
  {
    const ShimLock guard;
    if ((may_have_vforked || !is_ordinary(table::at<Socket>(fd))) && is_vfork_child()) return true;
    registered = table::at<Socket>(fd);
    if (registered == nullptr || registered->copies == 1 || !is_registered(*registered, fd)) {
      registered = nullptr;
      linger_wait = untrack(fd, true);
    }
  }
  if (registered != nullptr) {
    // The kernel keeps the epoll entry while another descriptor is open, but the shim could never
    // mute or restore it without this one.
    keep_in_kernel(*registered, "a descriptor of it was closed while in an epoll set");
    const ShimLock guard;
    for (EpollEntry* entry = registered->state.entries; entry != nullptr; entry = entry->next) {
      if (entry->fd == fd) entry->fd = -1;
    }
    untrack(fd, true);
  }
  if (linger_wait.upgrade != 0) {
    await([&] {
      return !io_thread::has_upgrade(linger_wait.upgrade) ||
             kernel::now() >= linger_wait.linger_until;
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
    hand_back_for_good(from, "a child process was given it");
  } else if (to >= 0 && !fits_table(to)) {
    hand_back_for_good(from, "it was copied to a standard stream");
  }
  if (to >= 0 && !before_close(to) && !is_vfork_child()) {
    const ShimLock guard;
    if (InternalFd* internal = table::at<InternalFd>(to)) internal->move_away();
  }
  return true;
}

void after_copy(int from, int to) {
  if (to < 0 || to == from || table::at(from) == nullptr || is_own_call() || is_vfork_child())
    return;
  if (!fits_table(to)) hand_back_for_good(from, "it was copied to a standard stream");
  if (to >= table::kDescriptorsMax) return;
  const ShimLock guard;
  Tracked* tracked = table::at(from);
  if (tracked == nullptr || tracked == table::at(to)) return;
  untrack(to, false);
  table::put(to, *tracked);
}

void hand_back_for_good(int fd, const char* reason) {
  if (Socket* socket = table::find<Socket>(fd)) return keep_in_kernel(*socket, reason);
  const EpollSet* set = table::find<EpollSet>(fd);
  for (int member = 0; set != nullptr && member < table::end; ++member) {
    Socket* socket = table::at<Socket>(member);
    if (const ShimLock guard; socket == nullptr || find_entry(*socket, *set, member) == nullptr)
      continue;
    keep_in_kernel(*socket, reason);
  }
}

void hand_back_and_untrack(int fd, const char* reason) {
  Socket* socket = table::find<Socket>(fd);
  if (socket == nullptr) return;
  keep_in_kernel(*socket, reason);
  const ShimLock guard;
  socket->state.was_borrowed = false;
  drop_ref(socket->state.fork_shared);  // This process stays counted among its holders.
  untrack(fd, true);
}

}  // namespace dts::preload
