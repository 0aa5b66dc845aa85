// Two workers, each on its own thread, share two connections over loopback: one of small round
// trips and one of pipelined writes. Prints what each achieved, as JSON. The suite `fairness`
// runs this program.
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "dts/worker.h"

namespace dts {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kind = Event::Kind;
using Message = std::array<std::byte, 64>;

constexpr std::size_t kWriteBytes = 1 << 20;
constexpr auto kWarmUp = 200ms;
constexpr auto kPollWait = 100ms;

void post(Worker& worker, ConnectionId connection, const Operation& operation) {
  if (worker.post(connection, operation).value() != 1) {
    throw std::runtime_error("the depth is beyond the config's queue_depth");
  }
}

// The two threads stand for two hosts, so each is pinned to its own CPU if two are allowed.
void keep_to_cpu(int rank) {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0 || CPU_COUNT(&cpus) < 2) return;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && rank-- != 0) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof(cpus), &cpus);
}

// The server. It echoes messages, and its polling also serves the writes. It ignores errors, since
// the client sees and reports them.
void echo(const std::stop_token& stop, Worker& worker, Message& message) {
  keep_to_cpu(1);
  while (!stop.stop_requested()) {
    for (const Event& event : worker.poll(kPollWait)) {
      if (event.status != Errc::kOk) continue;
      const std::array reply{Operation::send(message), Operation::receive(message)};
      if (event.kind == Kind::kConnected) (void)worker.post(event.connection, reply[1]);
      if (event.kind == Kind::kMessage) (void)worker.post(event.connection, reply);
    }
  }
}

void report(std::vector<Clock::duration>& trips, std::size_t writes, Clock::duration elapsed) {
  if (trips.empty() || writes == 0) throw std::runtime_error("one of the flows made no progress");
  std::ranges::sort(trips);
  const auto percentile_us = [&](std::size_t percent) {
    const Clock::duration trip = trips[(trips.size() * percent + 99) / 100 - 1];
    return std::chrono::duration<double, std::micro>(trip).count();
  };
  std::printf(
      "{\"round_trips\": %zu, \"p50_us\": %.1f, \"p99_us\": %.1f, \"bulk_bytes_per_s\": %.0f}\n",
      trips.size(), percentile_us(50), percentile_us(99),
      static_cast<double>(writes * kWriteBytes) / std::chrono::duration<double>(elapsed).count());
}

void run(Clock::duration duration, int depth) {
  Config config = Config::from_environment().value();
  config.paths = {{.name = "tcp"}};
  const Context context = Context::create(config).value();

  std::vector<std::byte> source(kWriteBytes, std::byte{1});
  std::vector<std::byte> target(kWriteBytes);
  Message ping{};
  Message pong{};
  Message echoed{};
  const Region from = context.register_region(source).value();
  const Region to = context.register_region(target).value();
  const Operation write = Operation::write(from.buffer(), to.share());

  Worker client = Worker::create(context).value();
  Worker server = Worker::create(context).value();
  const Address address = server.listen(Address::parse("127.0.0.1:0").value()).value().address;
  const std::jthread serving(echo, std::ref(server), std::ref(echoed));
  keep_to_cpu(0);
  const ConnectionId small = client.connect(address).value();
  const ConnectionId bulk = client.connect(address).value();

  Clock::time_point pinged_at;
  const auto start_trip = [&] {
    pinged_at = Clock::now();
    post(client, small, Operation::receive(pong));
    post(client, small, Operation::send(ping));
  };
  start_trip();
  for (int i = 0; i < depth; ++i) post(client, bulk, write);

  std::vector<Clock::duration> trips;
  std::size_t writes = 0;
  const Clock::time_point start = Clock::now() + kWarmUp;
  Clock::time_point now;
  while (now < start + duration) {
    const auto events = client.poll(kPollWait);
    now = Clock::now();
    for (const Event& event : events) {
      if (event.status != Errc::kOk) throw std::runtime_error(std::string(to_string(event.status)));
      if (event.kind == Kind::kMessage) {
        if (now >= start) trips.push_back(now - pinged_at);
        start_trip();
      } else if (event.kind == Kind::kDone && event.connection == bulk) {
        if (now >= start) ++writes;
        post(client, bulk, write);
      }
    }
  }
  report(trips, writes, now - start);
}

}  // namespace
}  // namespace dts

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: two_flows SECONDS WRITES_IN_FLIGHT\n", stderr);
    return 2;
  }
  try {
    dts::run(std::chrono::seconds(std::stoi(argv[1])), std::stoi(argv[2]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "two_flows: %s\n", error.what());
    return 1;
  }
}
