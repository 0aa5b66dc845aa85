// What a process holds with one connection and with many, fresh and after the heaviest use.
#include <array>
#include <cinttypes>
#include <cstdio>
#include <vector>

#include "tools/bench/footprint.h"
#include "tools/bench/scale/connection_set.h"

namespace dts::bench {
namespace {

constexpr Duration kSettle = std::chrono::milliseconds(300);
// Long enough for buffers to shrink: a connection notices at its next heartbeat that it is idle,
// and then waits another second.
constexpr Duration kRest = std::chrono::seconds(10);

class Exercise {
 public:
  explicit Exercise(ConnectionSet& set)
      : set_(set),
        config_(set.context().config()),
        bytes_(config_.chunk_size, std::byte{1}),
        region_(set.context().register_region(bytes_).value()) {
    RemoteSlice own = region_.share();
    set.complete(set.connections().front(),
                 std::array{Operation::send(ConstBuffer(&own, sizeof own)),
                            Operation::receive(Buffer(&peer_, sizeof peer_))});
  }

  // Fills each connection's replay queue and the peer's message buffer, and moves a chunk each way.
  void run(std::span<const ConnectionId> connections) {
    const std::size_t count = config_.queue_depth - 3;
    const Buffer message = region_.buffer(0, config_.message_buffer / config_.queue_depth - 32);
    std::vector sends(count, Operation::send(message));
    sends.push_back(Operation::write(region_.buffer(), peer_));
    sends.push_back(Operation::read(region_.buffer(), peer_));
    sends.push_back(Operation::flush());
    for (const ConnectionId connection : connections) set_.complete(connection, sends);
    set_.barrier();
    const std::vector receives(count, Operation::receive(message));
    for (const ConnectionId connection : connections) set_.complete(connection, receives);
  }

 private:
  ConnectionSet& set_;
  const Config& config_;
  std::vector<std::byte> bytes_;
  Region region_;
  RemoteSlice peer_;
};

void report(ConnectionSet& set, const char* stage, Duration rest) {
  set.barrier();
  set.rest(rest);
  set.check();
  const Footprint now = Footprint::now();
  std::printf("{\"stage\": \"%s\", \"connections\": %zu, \"resident\": %" PRId64
              ", \"pinned\": %" PRId64 ", \"kernel\": %" PRId64 "}\n",
              stage, set.connections().size(), now.resident, now.pinned, now.kernel);
}

}  // namespace

void measure_memory(const End& end) {
  ConnectionSet set(end);
  set.grow_to(1);
  Exercise exercise(set);
  report(set, "one", kSettle);
  set.barrier();
  set.grow_to(end.connections);
  report(set, "fresh", kSettle);
  set.barrier();
  exercise.run(set.connections().subspan(1));
  report(set, "used", kRest);
  set.finish();
}

}  // namespace dts::bench
