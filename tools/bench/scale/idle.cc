// The processor time of a process whose engine holds idle connections.
#include <cstdio>
#include <thread>
#include <vector>

#include "base/time.h"
#include "tools/bench/scale/measures.h"

namespace dts::bench {

void measure_idle(const End& end) {
  using namespace std::chrono_literals;
  const Engine engine = Engine::create().value();
  std::vector<Connection> connections;
  if (end.role == Role::kAccepting) {
    Listener listener = engine.listen(end.address).value();
    std::puts(R"({"listening": true})");
    while (connections.size() < end.connections) connections.push_back(listener.accept().value());
  }
  while (connections.size() < end.connections) {
    connections.push_back(engine.connect(end.address).value());
  }
  std::this_thread::sleep_for(1s);  // Lets the last standbys connect.

  // Every link is probed once in this time.
  const Duration period = 8 * engine.context().config().heartbeat;
  const Duration cpu_before = cpu_time();
  std::this_thread::sleep_for(period);
  const std::chrono::duration<double> used = cpu_time() - cpu_before;

  for (const Connection& connection : connections) {
    const ConnectionInfo info = connection.info().value();
    require(info.is_protected && info.switch_count == 0, "a connection has lost a path");
  }
  std::printf("{\"core_share\": %f}\n", used / period);
  connections.front().send(".").value();
  connections.front().receive().value();
}

}  // namespace dts::bench
