// The shim's state for one of the program's TCP sockets, and for an attempt to borrow it.
#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <optional>

#include "frontends/preload/shim/table.h"
#include "frontends/preload/shim/tcp.h"

namespace dts::preload {

// Intrusive lists, which never allocate. An object is in at most one list of each tag, and leaves
// it when it is destroyed.
template <typename Tag>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <typename T, typename Tag>
using List = boost::intrusive::list<T, boost::intrusive::base_hook<ListHook<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

// The process's one object of type T. It is made under the lock on first use, which may come before
// static constructors have run, and it is never destroyed.
template <typename T>
T& singleton() {
  alignas(T) static std::byte storage[sizeof(T)];
  static T* made = nullptr;
  return *(made != nullptr ? made : made = new (storage) T());
}

struct Upgrade;
struct EpollEntry;
struct ForkShared;
struct Waiter;
struct InDeferredWork;

// One TCP socket of the program, however many descriptors refer to it. The descriptor table owns
// it. After the last close it is reused but never freed, since a thread may still be inside a call.
//
// Any thread may use the atomic members. Everything else needs the ShimLock.
struct Socket : Tracked, ListHook<InDeferredWork> {
  static constexpr Kind kKind = Kind::kSocket;
  Socket() : Tracked{kKind} {}

  enum class Stage : std::uint8_t {
    kUnconnected,
    // Connected, and served by the kernel.
    kPlain,
    kDiscovering,  // The engine is looking for the peer's shim.
    // The dts connection is up. Borrowing starts once no thread is in a system call on this socket.
    kConnected,
    kBorrowed,
    kForeign,  // This is a forked child, and an ancestor process has borrowed the socket.
    kClosed,
  };

  // The bits of `call_state`: two flags, and below them the number of threads that are in a call on
  // the socket. They share a word so that one compare-and-swap can check that no thread is in the
  // kernel and divert all later calls.
  static constexpr std::uint32_t kDiverted = 1U << 31;  // No call may go straight to the kernel.
  static constexpr std::uint32_t kHasWork = 1U << 30;   // The next call must run prepare_call().
  static constexpr std::uint32_t kUsers = kHasWork - 1;

  // Counts the calling thread as a user, and returns whether its call may go straight to the
  // kernel. The caller must call leave() in either case.
  bool enter() { return (call_state.fetch_add(1) & ~kUsers) == 0; }
  void leave() { call_state.fetch_sub(1, std::memory_order_release); }
  bool diverted() const { return (call_state.load() & kDiverted) != 0; }

  std::atomic<std::uint32_t> call_state = 0;
  // The bytes that the shim has seen this process move through the kernel socket.
  std::atomic<std::uint64_t> read = 0;
  std::atomic<std::uint64_t> written = 0;
  // The traffic still to pass before an upgrade is tried.
  std::atomic<std::int64_t> traffic_due = 0;

  struct State {
    Stage stage = Stage::kUnconnected;
    bool connected_here = false;
    bool kernel_only = false;  // It is never to be borrowed again.
    bool was_borrowed = false;
    // Upgrades that have failed in a row.
    unsigned failures = 0;
    const char* reason = nullptr;  // Why it is on plain TCP.
    sockaddr_in6 peer{};
    Upgrade* upgrade = nullptr;
    ForkShared* fork_shared = nullptr;  // Set once a fork has copied the socket.
    EpollEntry* entries = nullptr;
    Waiter* waiters = nullptr;
  } state;
};

struct InWork;
struct InTicking;

// One attempt to move a socket's stream to dts, from peer discovery to the end of the hand-back.
// The I/O thread owns it and frees it. It outlives the program's close() for as long as the peer
// has bytes to read. Every member needs the ShimLock.
struct Upgrade : boost::intrusive::set_base_hook<>, ListHook<InWork>, ListHook<InTicking> {
  // `fd` is the calling thread's descriptor for the socket.
  TcpSocket tcp_socket(int fd) const { return {fd, ends.connected_here, options}; }
  bool is_borrowed() const { return stream && stream->phase() != BorrowedStream::Phase::kOver; }

  UpgradeId id = 0;
  // Null once the program has closed the socket or given up on this upgrade.
  Socket* socket = nullptr;
  Endpoints ends{};
  TimePoint wait_until{};            // For DTS_PRELOAD_WAIT.
  TimePoint grace_until = kNever;    // Until when a non-blocking call waits for a hand-back.
  unsigned tries = 0;                // Calls of try_to_borrow() so far.
  std::optional<Header> peer_ready;  // The peer's READY, if it came before `stream` existed.

  std::optional<BorrowedStream> stream;
  std::byte* memory = nullptr;
  Options options;
  ForkShared* fork_shared = nullptr;

  // Which calls of the engine the I/O thread has made for this upgrade.
  enum class Progress : std::uint8_t { kNew, kStarted, kWatched, kReleased } progress{};
  // The socket's descriptor in the I/O thread's table.
  int engine_fd = -1;
  bool has_moved = false;
};

}  // namespace dts::preload
