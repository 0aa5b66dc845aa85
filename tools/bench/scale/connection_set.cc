#include "tools/bench/scale/connection_set.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace dts::bench {
namespace {

constexpr std::size_t kDialsMax = 8;  // Connects in progress at one time.
constexpr Duration kPollTime = std::chrono::milliseconds(10);
constexpr Duration kTimeout = std::chrono::seconds(60);

}  // namespace

ConnectionSet::ConnectionSet(const End& end) : end_(end) {
  connections_.reserve(end.connections);
  if (end.role == Role::kConnecting) return;
  worker_.listen(end.address).value();
  std::puts(R"({"listening": true})");
}

void ConnectionSet::grow_to(std::size_t count) {
  TimePoint deadline = Clock::now() + kTimeout;
  std::size_t dialled = connections_.size();
  for (std::size_t ready = dialled; ready < count;) {
    for (; end_.role == Role::kConnecting && dialled < std::min(count, ready + kDialsMax);
         ++dialled) {
      worker_.connect(end_.address).value();
    }
    poll();
    while (ready < connections_.size() && worker_.info(connections_[ready]).value().is_protected) {
      ++ready;
      deadline = Clock::now() + kTimeout;
    }
    require(Clock::now() < deadline, "a connection got no standby");
  }
}

void ConnectionSet::complete(ConnectionId connection, std::span<const Operation> operations) {
  while (!operations.empty() || pending_ != 0) {
    const std::size_t taken = worker_.post(connection, operations).value();
    operations = operations.subspan(taken);
    pending_ += taken;
    poll();
  }
}

void ConnectionSet::barrier() {
  std::array<char, 1> sign{};
  complete(connections_.front(),
           std::array{Operation::send("."), Operation::flush(), Operation::receive(sign)});
}

void ConnectionSet::finish() {
  std::array<char, 1> sign{};
  if (end_.role == Role::kConnecting) {
    return complete(connections_.front(), std::array{Operation::receive(sign)});
  }
  worker_.post(connections_.front(), Operation::send(".")).value();
  while (std::ranges::count(worker_.poll(kTimeout), Event::Kind::kClosed, &Event::kind) == 0) {
  }
}

void ConnectionSet::rest(Duration time) {
  for (const TimePoint end = Clock::now() + time; Clock::now() < end;) poll();
}

void ConnectionSet::check() const {
  for (const ConnectionId connection : connections_) {
    const ConnectionInfo info = worker_.info(connection).value();
    if (info.path != info.paths.front().name) throw std::runtime_error(info.reason);
    require(info.is_protected, "a connection has lost its standby");
  }
}

void ConnectionSet::poll() {
  for (const Event& event : worker_.poll(kPollTime)) {
    if (event.kind == Event::Kind::kClosed) {
      throw std::runtime_error(worker_.info(event.connection).value().error.message);
    }
    require(event.status == Errc::kOk, "an operation failed");
    if (event.kind == Event::Kind::kConnected) connections_.push_back(event.connection);
    if (event.kind == Event::Kind::kDone || event.kind == Event::Kind::kMessage) --pending_;
  }
}

}  // namespace dts::bench
