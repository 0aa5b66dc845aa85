#pragma once

#include <span>
#include <vector>

#include "base/time.h"
#include "tools/bench/scale/measures.h"

namespace dts::bench {

// One worker and its many connections to the other process, which makes the same calls in the same
// order. A measurement owns it, and calls it from the main thread.
class ConnectionSet {
 public:
  explicit ConnectionSet(const End& end);

  const Context& context() const { return context_; }
  Worker& worker() { return worker_; }
  std::span<const ConnectionId> connections() const { return connections_; }

  // Connects or accepts until there are `count` connections, each with its standby.
  void grow_to(std::size_t count);
  // Posts the operations, and waits for their completions.
  void complete(ConnectionId connection, std::span<const Operation> operations);
  // Waits until the other process has called this too. It uses the first connection.
  void barrier();
  // A last barrier, after which either process may exit.
  void finish();
  void rest(Duration time);
  // Throws unless every connection is on its first path, and has a standby.
  void check() const;

 private:
  void poll();

  End end_;
  Context context_ = Context::create().value();
  Worker worker_ = Worker::create(context_).value();
  std::vector<ConnectionId> connections_;
  std::size_t pending_ = 0;  // Operations that are posted and not complete.
};

}  // namespace dts::bench
