// Round trips of 64 B on ten connections among many. The connecting end runs them for as many
// milliseconds as each line of its input says, and prints both ends' processor time.
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <iostream>

#include "tools/bench/scale/crowd.h"

namespace dts::bench {
namespace {

constexpr std::size_t kBusy = 10;

// The request says whether it wants the time, which takes a system call, and the reply holds it.
struct Ball {
  std::int64_t cpu_ns = 0;
  std::array<std::byte, 56> rest{};
};

Operation send(Ball& ball) { return Operation::send(ConstBuffer(&ball, sizeof ball)); }
Operation receive(Ball& ball) {
  return Operation::receive(Buffer(&ball, sizeof ball)).with_id(reinterpret_cast<uintptr_t>(&ball));
}
Ball& ball_of(const Event& event) { return *reinterpret_cast<Ball*>(event.id); }

void echo(Crowd& crowd) {
  Worker& worker = crowd.worker();
  std::vector<Ball> balls(crowd.connections().size());
  for (std::size_t i = 0; i < balls.size(); ++i) {
    worker.post(crowd.connections()[i], receive(balls[i])).value();
  }
  while (true) {
    for (const Event& event : worker.poll(kForever)) {
      if (event.kind != Event::Kind::kMessage) continue;
      if (event.status != Errc::kOk) return;
      Ball& ball = ball_of(event);
      if (ball.cpu_ns != 0) ball.cpu_ns = cpu_time().count();
      worker.post(event.connection, std::array{send(ball), receive(ball)}).value();
    }
  }
}

class Player {
 public:
  explicit Player(Crowd& crowd) : crowd_(crowd), worker_(crowd.worker()) {}

  // Heartbeats go on meanwhile.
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
    const auto connections = crowd_.connections();
    for (std::size_t i = 0; i < kBusy; ++i) {
      serve(connections[i * connections.size() / kBusy], balls_[i]);
    }
    std::int64_t trips = 0;
    for (std::size_t out = kBusy; out != 0;) {
      const auto events = worker_.poll(kForever);
      const bool again = Clock::now() < end;
      for (const Event& event : events) {
        require(event.status == Errc::kOk, "an operation failed");
        if (event.kind != Event::Kind::kMessage) continue;
        ++trips;
        again ? serve(event.connection, ball_of(event)) : void(--out);
      }
    }
    std::printf("{\"trips\": %" PRId64 ", \"cpu_ns\": %" PRId64 "}\n", trips,
                both_cpu_ns() - cpu_before);
  }

 private:
  void serve(ConnectionId connection, Ball& ball) {
    worker_.post(connection, std::array{send(ball), receive(ball)}).value();
  }

  std::int64_t both_cpu_ns() {
    Ball ball{.cpu_ns = 1};
    crowd_.complete(crowd_.connections().front(), std::array{send(ball), receive(ball)});
    return ball.cpu_ns + cpu_time().count();
  }

  Crowd& crowd_;
  Worker& worker_;
  std::array<Ball, kBusy> balls_;
};

}  // namespace

void measure_cost(const End& end) {
  require(end.connections >= kBusy, "it takes ten connections or more");
  Crowd crowd(end);
  crowd.grow_to(end.connections);
  crowd.on_handshake();
  if (end.role == Role::kAccepting) return echo(crowd);
  std::puts(R"({"ready": true})");
  Player player(crowd);
  player.await_input();
  for (int time_ms = 0; std::cin >> time_ms; player.await_input()) {
    player.run_round(std::chrono::milliseconds(time_ms));
  }
  crowd.check();
}

}  // namespace dts::bench
