// Round trips of 64 B on ten connections among many. The connecting end runs them for as many
// milliseconds as each line of its input says, and prints both ends' processor time.
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <iostream>

#include "tools/bench/scale/connection_set.h"

namespace dts::bench {
namespace {

constexpr std::size_t kBusy = 10;

// A request with a non-zero `cpu_ns` asks for the server's CPU time, and the reply carries it
// there. Ordinary requests do not ask, because reading that time takes a system call.
struct Ping {
  std::int64_t cpu_ns = 0;
  std::array<std::byte, 56> rest{};
};

Operation send(Ping& ping) { return Operation::send(ConstBuffer(&ping, sizeof ping)); }
Operation receive(Ping& ping) {
  return Operation::receive(Buffer(&ping, sizeof ping)).with_id(reinterpret_cast<uintptr_t>(&ping));
}
Ping& ping_of(const Event& event) { return *reinterpret_cast<Ping*>(event.id); }

void echo(ConnectionSet& set) {
  Worker& worker = set.worker();
  std::vector<Ping> pings(set.connections().size());
  for (std::size_t i = 0; i < pings.size(); ++i) {
    worker.post(set.connections()[i], receive(pings[i])).value();
  }
  while (true) {
    for (const Event& event : worker.poll(kForever)) {
      if (event.kind != Event::Kind::kMessage) continue;
      if (event.status != Errc::kOk) return;
      Ping& ping = ping_of(event);
      if (ping.cpu_ns != 0) ping.cpu_ns = cpu_time().count();
      worker.post(event.connection, std::array{send(ping), receive(ping)}).value();
    }
  }
}

class Client {
 public:
  explicit Client(ConnectionSet& set) : set_(set), worker_(set.worker()) {}

  // Polls the worker while it waits, so that heartbeats continue.
  void await_input() {
    std::array waits{pollfd{STDIN_FILENO, POLLIN}, pollfd{worker_.fd(), POLLIN}};
    do {
      worker_.poll();
      ::poll(waits.data(), waits.size(), worker_.prepare_to_sleep() ? -1 : 0);
    } while (waits[0].revents == 0);
  }

  void run_round(Duration time) {
    const std::int64_t cpu_before = both_cpu_ns();
    const TimePoint end = Clock::now() + time;
    const auto connections = set_.connections();
    for (std::size_t i = 0; i < kBusy; ++i) {
      start_trip(connections[i * connections.size() / kBusy], pings_[i]);
    }
    std::int64_t trips = 0;
    for (std::size_t out = kBusy; out != 0;) {
      const auto events = worker_.poll(kForever);
      const bool again = Clock::now() < end;
      for (const Event& event : events) {
        require(event.status == Errc::kOk, "an operation failed");
        if (event.kind != Event::Kind::kMessage) continue;
        ++trips;
        again ? start_trip(event.connection, ping_of(event)) : void(--out);
      }
    }
    std::printf("{\"trips\": %" PRId64 ", \"cpu_ns\": %" PRId64 "}\n", trips,
                both_cpu_ns() - cpu_before);
  }

 private:
  void start_trip(ConnectionId connection, Ping& ping) {
    worker_.post(connection, std::array{send(ping), receive(ping)}).value();
  }

  std::int64_t both_cpu_ns() {
    Ping ping{.cpu_ns = 1};
    set_.complete(set_.connections().front(), std::array{send(ping), receive(ping)});
    return ping.cpu_ns + cpu_time().count();
  }

  ConnectionSet& set_;
  Worker& worker_;
  std::array<Ping, kBusy> pings_;
};

}  // namespace

void measure_cost(const End& end) {
  require(end.connections >= kBusy, "it takes ten connections or more");
  ConnectionSet set(end);
  set.grow_to(end.connections);
  set.barrier();
  if (end.role == Role::kAccepting) return echo(set);
  std::puts(R"({"ready": true})");
  Client client(set);
  client.await_input();
  for (int time_ms = 0; std::cin >> time_ms; client.await_input()) {
    client.run_round(std::chrono::milliseconds(time_ms));
  }
  set.check();
}

}  // namespace dts::bench
