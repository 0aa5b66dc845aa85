// One worker and its many connections to the other process, which makes the same calls in turn.
#pragma once

#include <span>
#include <vector>

#include "base/time.h"
#include "tools/bench/scale/measures.h"

namespace dts::bench {

class ConnectionSet {
 public:
  explicit ConnectionSet(const End& end);

  const Context& context() const { return context_; }
  Worker& worker() { return worker_; }
  std::span<const ConnectionId> connections() const { return connections_; }

  // Connects or accepts until there are so many, and each has its standby.
  void grow_to(std::size_t count);
  // Posts them all at once, and waits for their completions.
  void complete(ConnectionId connection, std::span<const Operation> operations);
  // Waits for the other process to get as far. It uses the first connection.
  void barrier();
  // The same, after which either process may exit.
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
  std::size_t pending_ = 0;  // Operations.
};

}  // namespace dts::bench
