// What the shim knows of one of the program's TCP sockets, and of the attempt to borrow it.
#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <optional>

#include "frontends/preload/shim/table.h"
#include "frontends/preload/shim/tcp.h"

namespace dts::preload {

// An object is in one list of each tag at most, and leaves it when it is destroyed.
template <typename Tag>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <typename T, typename Tag>
using List = boost::intrusive::list<T, boost::intrusive::base_hook<ListHook<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

// The one object of its type. It is made under the lock at first need, which may be before any
// constructor has run, and is never destroyed.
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

// But for the atomics, all of it needs the lock.
struct Socket : Tracked, ListHook<InDeferredWork> {
  static constexpr Kind kKind = Kind::kSocket;
  Socket() : Tracked{kKind} {}

  enum class Stage : std::uint8_t {
    kUnconnected,
    kPlain,
    kDiscovering,  // The engine looks for the peer.
    kConnected,    // A dts connection is ready, and a moment with no call in the kernel is awaited.
    kBorrowed,
    kForeign,  // The process that this one was forked from has borrowed it.
    kClosed,
  };

  // `gate` counts the threads that are using it, below these two flags.
  static constexpr std::uint32_t kDiverted = 1U << 31;  // No call may go straight to the kernel.
  static constexpr std::uint32_t kHasWork = 1U << 30;   // The next call has work to do first.
  static constexpr std::uint32_t kUsers = kHasWork - 1;

  // If this returns true, the call may go to the kernel. leave() follows either way.
  bool enter() { return (call_state.fetch_add(1) & ~kUsers) == 0; }
  void leave() { call_state.fetch_sub(1, std::memory_order_release); }
  bool diverted() const { return (call_state.load() & kDiverted) != 0; }

  std::atomic<std::uint32_t> call_state = 0;
  // What has passed through the kernel socket in this process's sight.
  std::atomic<std::uint64_t> read = 0;
  std::atomic<std::uint64_t> written = 0;
  std::atomic<std::int64_t> traffic_due = 0;  // Before it is worth a try.

  struct State {
    Stage stage = Stage::kUnconnected;
    bool connected_here = false;
    bool kernel_only = false;  // It is never to be borrowed again.
    bool was_borrowed = false;
    unsigned failures = 0;
    const char* reason = nullptr;  // Why it is on plain TCP.
    sockaddr_in6 peer{};
    Upgrade* upgrade = nullptr;
    ForkShared* fork_shared = nullptr;  // Once a fork has copied it.
    EpollEntry* entries = nullptr;
    Waiter* waiters = nullptr;
  } state;
};

struct InWork;
struct InTicking;

// It outlives its socket's close, for as long as the peer has bytes to read.
struct Upgrade : boost::intrusive::set_base_hook<>, ListHook<InWork>, ListHook<InTicking> {
  TcpSocket tcp_socket(int fd) const { return {fd, ends.connected_here, options}; }
  bool is_borrowed() const { return stream && stream->phase() != BorrowedStream::Phase::kOver; }

  UpgradeId id = 0;
  Socket* socket = nullptr;  // Null once the program has no more use for the deal.
  Endpoints ends{};
  TimePoint wait_until{};            // For DTS_PRELOAD_WAIT.
  TimePoint grace_until = kNever;    // For calls that may not block, during the hand-back.
  unsigned tries = 0;                // To find that moment.
  std::optional<Header> peer_ready;  // If it came before the loan began.

  std::optional<BorrowedStream> stream;
  std::byte* memory = nullptr;
  Options options;
  ForkShared* fork_shared = nullptr;

  // How far the engine has come with it.
  enum class Progress : std::uint8_t { kNew, kStarted, kWatched, kReleased } progress{};
  int engine_fd = -1;
  bool has_moved = false;
};

}  // namespace dts::preload
