// Tries each path of one real connection.
#pragma once

#include <optional>
#include <vector>

#include "dts/worker.h"
#include "tools/cli/doctor/facts.h"

namespace dts::doctor {

// Connects to a peer on a worker of its own, pins the connection to each path in turn, and times
// writes over it. The peer's library discards those writes, so any listener will do: its
// application sees only a connection that opens and closes. gather() owns it and calls it on the
// main thread. No wait is longer than the config's `connect_timeout`.
class PathTester {
 public:
  // Returns once every path has a link or has timed out.
  static Result<PathTester> connect(Config config, std::span<const Address> peer);
  const Address& peer() const { return info_.peer; }

  const std::vector<PathInfo>& paths() const { return info_.paths; }

  // Returns one attempt for each path, in their order, and closes the connection.
  std::vector<Attempt> run();

 private:
  PathTester(Worker worker, Duration timeout);

  Attempt attempt(std::size_t path);
  // Moves the connection to the path, and sends `bytes` over it. Returns how long those took.
  std::optional<Duration> time_write(std::size_t path, std::size_t bytes);
  // Polls until `done()` is true, the connection ends or `timeout_` passes. Returns true in the
  // first case.
  template <typename Done>
  bool await(Done done);

  std::vector<std::byte> payload_;  // Outlives the worker, which may hold it.
  Worker worker_;
  Duration timeout_;
  ConnectionId id_{};
  ConnectionInfo info_;
  std::uint64_t posted_ = 0;
  std::uint64_t answered_ = 0;
  bool closed_ = false;
};

}  // namespace dts::doctor
