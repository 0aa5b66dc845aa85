// The dts connection that carries one borrowed stream's messages.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "dts/worker/worker_impl.h"
#include "frontends/preload/engine_api.h"

namespace dts::preload {

// Sends and receives the messages of one upgrade, and owns the buffers that they arrive in.
//
// The engine owns it, and only the shim's I/O thread calls it. It must live until the connection's
// kClosed event, since receives into its buffers are posted until then.
class StreamConnection {
 public:
  StreamConnection(runtime::WorkerImpl& worker, ConnectionId id);

  ConnectionId id() const { return id_; }

  // Never refuses a message. One that the connection cannot take yet is copied to a queue, whose
  // size the stream's window bounds.
  void send(ByteView head, ByteView rest = {});
  void on_writable();
  // The bytes of a kMessage event. They stay valid until post_receive() reuses the event's slot.
  ByteView message(const Event& event) const;
  void post_receive(std::uint64_t slot);

  void close();  // Closes after the queued messages have been sent.
  void abort();
  bool closing() const { return closing_; }

  // Whether a path has failed or may be failing; the kernel socket may use the same cable. A path
  // counts as failed only if an earlier call saw it up, so the owner calls this regularly.
  bool in_doubt();
  const Error& error() const { return impl().error(); }

  // 0 until the accepting end has verified the claim, and again after a release.
  UpgradeId upgrade = 0;
  // The shim has been told kConnected, so no later message is a claim.
  bool connected = false;
  TimePoint made_at = Clock::now();

 private:
  static constexpr std::size_t kSlots = 4;

  runtime::ConnectionImpl& impl() const { return *worker_.find(id_); }
  bool post(const Operation& operation);

  runtime::WorkerImpl& worker_;
  ConnectionId id_;
  std::unique_ptr<std::byte[]> slots_;
  std::deque<std::vector<std::byte>> unsent_;
  bool closing_ = false;
  bool close_posted_ = false;
  unsigned paths_seen_up_ = 0;
};

}  // namespace dts::preload
