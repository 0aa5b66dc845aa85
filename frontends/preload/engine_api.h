// The interface between the two preload libraries. The shim (libdts_preload.so) is in every
// preloaded process and needs only libc. The engine (libdts_preload_engine.so) is loaded on first
// need, and holds the config, peer discovery and dts itself.
//
// The libraries share no heap, so only values and views cross this interface.
#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "base/time.h"
#include "frontends/preload/stream/message.h"

namespace dts::preload {

// Identifies an upgrade: one attempt to move a TCP socket's stream to dts. An id is never 0 and is
// never reused.
using UpgradeId = std::uint64_t;

// The two addresses of a TCP connection.
struct Endpoints {
  sockaddr_in6 local;  // Or a sockaddr_in.
  sockaddr_in6 peer;
  // This end called connect(), and the peer accept().
  bool connected_here;
};

// What EngineApi::wait() reports to the shim.
struct EngineEvent {
  enum class Kind : std::uint8_t {
    // The upgrade's dts connection is up.
    kConnected,
    kDeclined,  // The socket can never be upgraded, for `reason`.
    kFailed,    // This attempt has failed, for `reason`. A later one may succeed.
    // The peer's shim has sent `message`.
    kMessage,
    // The upgrade's dts connection has ended.
    kLost,
    kKernel,  // The kernel socket that was given to watch() has the epoll `events`.
    kBroken,  // The engine has failed: every upgrade is lost, and so will any new one be.
  };
  Kind kind;
  UpgradeId upgrade;
  ByteView message;
  std::uint32_t events = 0;
  const char* reason = nullptr;
};

// The services that the shim gives the engine. The shim owns the one instance, which is never
// destroyed. Any thread may call it.
class ShimApi {
 public:
  // Declares that the calling thread uses the engine's descriptor table, so that the wrappers pass
  // its calls straight to libc.
  virtual void mark_thread() = 0;
  // Queues a line for the program's standard error.
  virtual void log_line(std::string_view line) = 0;
  // One of the DTS_ variables as it was when the program started, or null.
  virtual const char* variable(std::string_view name) = 0;

 protected:
  ~ShimApi() = default;
};

// The services that the engine gives the shim. The engine owns the one instance, which is never
// destroyed. Any thread may call settings(). Only the shim's I/O thread may call the rest, because
// the engine's descriptors are in that thread's private descriptor table.
//
// The `reason` strings in events are never freed, so the shim may keep them.
class EngineApi {
 public:
  struct Settings {
    Duration unread_max;
    Duration hand_back_max;
    Duration spin;
  };

  // One of the program's sockets, as `dts stat` lists it.
  struct ListedSocket {
    int descriptor;
    sockaddr_in6 peer;
    UpgradeId upgrade;  // 0 on plain TCP.
    const char* reason;
  };

  virtual Settings settings() const = 0;
  // `wake_fd` is an eventfd; a write to it makes wait() return. Returns false if the engine cannot
  // run at all.
  virtual bool start(int wake_fd) = 0;
  // The events, and the messages that they point to, are valid until the next wait().
  virtual std::span<const EngineEvent> wait(Duration timeout) = 0;

  // Looks for the peer's shim and connects to it. The result is kConnected, kDeclined or kFailed.
  virtual void start_upgrade(UpgradeId upgrade, const Endpoints& endpoints) = 0;
  // Reports the kernel socket's epoll edges as kKernel events.
  virtual void watch(UpgradeId upgrade, int socket) = 0;
  virtual void send(UpgradeId upgrade, const StreamMessage& message) = 0;
  // Ends the upgrade's dts connection at once, but goes on watching its kernel socket.
  virtual void disconnect(UpgradeId upgrade) = 0;
  // Forgets the upgrade, and reports no more events for it. With `flush`, the messages that were
  // already sent still reach the peer.
  virtual void release(UpgradeId upgrade, bool flush) = 0;

  // The next three take no lock and do not allocate, so the shim may call them under its own lock.
  virtual void unwatch(UpgradeId upgrade) = 0;
  // Whether a path of the upgrade's dts connection has failed or may be failing. The kernel socket
  // may use the same cable.
  virtual bool path_in_doubt(UpgradeId upgrade) = 0;
  // Whether a released connection is still delivering its last messages.
  virtual bool flushing() const = 0;

  // Replaces the list of sockets in this process's stats file.
  virtual void show_sockets(std::span<const ListedSocket> sockets) = 0;
  virtual void remove_stats_file() = 0;  // The process is about to end.

 protected:
  ~EngineApi() = default;
};

// The type of dts_preload_open_engine(), the engine library's only exported symbol. It reads the
// config and the key, and opens no device or socket. It returns null if `version` is not the
// engine's own kEngineApiVersion.
using OpenEngine = EngineApi*(ShimApi& shim, int version);
inline constexpr int kEngineApiVersion = 1;

}  // namespace dts::preload
