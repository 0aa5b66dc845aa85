// One connection of a load's client.
#pragma once

#include <array>

#include "tools/cli/load/source.h"

namespace dts::load {

// Takes one connection from its Hello, through a warm-up and the load, to its close. Its Source
// decides which operations to post. The client's Run owns it and calls it on the worker's thread.
class Flow {
 public:
  enum class Phase { kAwaitingWelcome, kWarming, kReady, kLoaded, kEnded };

  // What the flows of one run share.
  struct Shared {
    const Context& context;
    Worker& worker;
    Totals& totals;
  };

  Flow(const Shared& shared, ConnectionId id, const Workload& workload);
  Flow(const Flow&) = delete;

  void on_event(const Event& event, TimePoint now);
  void post(TimePoint now);  // Call it after each batch of events, and after each call below.
  void start();
  void stop();
  void fail(const Error& why);
  void close();

  Phase phase() const { return phase_; }
  bool closed() const { return closed_; }
  std::uint64_t completed() const { return source_ ? source_->completed() : 0; }
  const std::optional<Error>& error() const { return error_; }
  // The connection's current info, or the last that was known if the worker has dropped it.
  const ConnectionInfo& info();

 private:
  Result<> on_completion(const Event& event, TimePoint now);
  Result<> on_welcome(ByteView bytes);

  const Shared shared_;
  const ConnectionId id_;
  const Workload workload_;
  Phase phase_ = Phase::kAwaitingWelcome;
  bool closed_ = false;
  std::array<std::byte, kControlBytesMax> hello_{};
  std::array<std::byte, kControlBytesMax> welcome_{};
  RemoteSlice remote_;
  std::optional<Arena> arena_;
  Outbox outbox_;
  std::optional<Source> source_;
  std::optional<Error> error_;
  ConnectionInfo info_;
};

}  // namespace dts::load
