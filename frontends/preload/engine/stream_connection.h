// The dts connection that carries one borrowed stream's messages.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "dts/worker/worker_impl.h"
#include "frontends/preload/engine_api.h"

namespace dts::preload {

// It must live until the connection's kClosed, since the connection receives into it.
class StreamConnection {
 public:
  StreamConnection(runtime::WorkerImpl& worker, ConnectionId id);

  ConnectionId id() const { return id_; }

  // Never refuses. What the connection cannot take yet is copied; the stream's window bounds that.
  void send(ByteView head, ByteView rest = {});
  void on_writable();
  // A message stays in its slot until that is given back.
  ByteView message(const Event& event) const;
  void post_receive(std::uint64_t slot);

  void close();  // After all that was sent.
  void abort();
  bool closing() const { return closing_; }

  // Whether a path has failed, or may be failing, which could be the kernel socket's own link.
  bool in_doubt();
  const Error& error() const { return impl().session().error(); }

  UpgradeId upgrade = 0;  // Until the accepting end has the claim, and after a release, none.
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
