// The line between the two libraries. The shim is in every process and needs only libc. The engine
// is loaded on first need, and holds the config, the rendezvous and dts itself.
//
// They share no heap, so only values and views cross here.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "base/time.h"
#include "frontends/preload/stream/message.h"

namespace dts::preload {

// Names one attempt to borrow a socket. Never 0, and never used twice.
using UpgradeId = std::uint64_t;

struct Endpoints {
  sockaddr_in6 local;  // Or a sockaddr_in.
  sockaddr_in6 peer;
  bool connected_here;
};

struct EngineEvent {
  enum class Kind : std::uint8_t {
    kConnected,
    kDeclined,  // For good, with `reason`.
    kFailed,    // This time, with `reason`.
    kMessage,
    kLost,
    kKernel,  // `events` on the watched socket.
    kBroken,  // Of no one deal: all are lost, and so will any new one be.
  };
  Kind kind;
  UpgradeId upgrade;
  ByteView message;
  std::uint32_t events = 0;
  const char* reason = nullptr;
};

// What the engine needs of the shim. Any thread may call.
class ShimApi {
 public:
  // The calling thread has the engine's descriptors, so the wrappers must leave it alone.
  virtual void mark_thread() = 0;
  virtual void log_line(std::string_view line) = 0;
  // One of the DTS_ variables as it was when the program started, or null.
  virtual const char* variable(std::string_view name) = 0;

 protected:
  ~ShimApi() = default;
};

// But for settings(), only the shim's own thread calls, which has a descriptor table of its own.
// Reasons are never freed.
class EngineApi {
 public:
  struct Settings {
    Duration unread_max;
    Duration hand_back_max;
    Duration spin;
  };

  struct ListedSocket {
    int descriptor;
    sockaddr_in6 peer;
    UpgradeId upgrade;  // 0 on plain TCP.
    const char* reason;
  };

  virtual Settings settings() const = 0;
  // `knock` is an eventfd that ends a wait(). False if nothing works.
  virtual bool start(int wake_fd) = 0;
  // The news lasts until the next wait.
  virtual std::span<const EngineEvent> wait(Duration timeout) = 0;

  // Leads to kConnected, kDeclined or kFailed.
  virtual void start_upgrade(UpgradeId upgrade, const Endpoints& endpoints) = 0;
  virtual void watch(UpgradeId upgrade, int socket) = 0;
  virtual void send(UpgradeId upgrade, const StreamMessage& message) = 0;
  // Ends its dts connection at once, and keeps the watch.
  virtual void disconnect(UpgradeId upgrade) = 0;
  // No news of it follows. With `flush`, what was sent still reaches the peer.
  virtual void release(UpgradeId upgrade, bool flush) = 0;

  // These three take no lock and do not allocate, so the shim may hold its own lock.
  virtual void unwatch(UpgradeId upgrade) = 0;
  virtual bool path_in_doubt(UpgradeId upgrade) = 0;
  virtual bool flushing() const = 0;

  virtual void show_sockets(std::span<const ListedSocket> sockets) = 0;
  virtual void remove_stats_file() = 0;  // The process is about to end.

 protected:
  ~EngineApi() = default;
};

// The engine's one exported name. It reads the config and the key, and opens nothing else. It gives
// null if `version` is not its own.
using OpenEngine = EngineApi*(ShimApi& shim, int version);
inline constexpr int kEngineApiVersion = 1;

}  // namespace dts::preload
