#include "tests/host/rig.h"

#include <algorithm>
#include <stdexcept>

namespace dts::test {

using namespace std::chrono_literals;

Bytes pattern(std::size_t size, unsigned seed) {
  Bytes bytes(size);
  std::uint32_t state = seed * 2654435761U + 1;
  for (std::byte& byte : bytes) {
    state = state * 1664525 + 1013904223;
    byte = static_cast<std::byte>(state >> 24);
  }
  return bytes;
}

Address address_of(std::string_view text) { return Address::parse(text).value(); }
Config config_of(std::string_view yaml) {
  Config config = Config::parse(yaml).value();
  if (const char* file = std::getenv("DTS_TEST_KEY_FILE")) config.key_file = file;
  return config;
}

End::End(const Config& config)
    : context(Context::create(config).value()), worker(Worker::create(context).value()) {}

End::~End() {
  if (!worker) return;
  worker->abort(connection);
  for (const ConnectionId each : connected) worker->abort(each);
}

void End::poll(std::chrono::nanoseconds timeout) {
  if (paused || !worker) return;
  for (const Event& event : worker->poll(timeout)) {
    events[event.kind == Kind::kNotice ? Kind::kMessage : event.kind].push_back(event);
    if (event.kind == Kind::kConnected) {
      connection = event.connection;
      connected.insert(connection);
      final_info.reset();
    }
    if (event.kind == Kind::kClosed && event.connection == connection) final_info = info();
  }
}

void End::post(const Operation& operation) {
  ASSERT_EQ(worker->post(connection, operation).value(), 1);
}

ConnectionInfo End::info() const {
  return final_info ? *final_info : worker->info(connection).value();
}

void Rig::until(const std::function<bool()>& condition) {
  const auto limit = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > limit) throw std::runtime_error("a wait timed out");
    for (End& end : ends_) end.poll(&end == &ends_.front() ? 50us : 0us);
    if (also_poll_) also_poll_();
  }
}

Event Rig::next(End& end, Kind kind) {
  until([&] { return end.count(kind) != 0; });
  const Event event = end.events[kind].front();
  end.events[kind].pop_front();
  return event;
}

Event Rig::run(End& end, const Operation& operation) {
  end.post(operation);
  return next(end, operation.kind == Operation::Kind::kReceive ? Kind::kMessage : Kind::kDone);
}

void Rig::connect(End& from, const Address& address, End& to) {
  from.connection = from.worker->connect(address).value();
  from.final_info.reset();
  until([&] { return from.count(Kind::kConnected) != 0 || from.final_info; });
  if (from.final_info) throw std::runtime_error(from.final_info->error.message);
  next(from, Kind::kConnected);
  next(to, Kind::kConnected);
  until([&] {
    return std::ranges::none_of(from.info().paths, [](const PathInfo& path) {
      return path.problem.message == "not connected yet";
    });
  });
}

void Rig::expect_message_passes(End& from, End& to) {
  const Bytes sent = pattern(100, 1);
  Bytes& got = keep(Bytes(100));
  EXPECT_EQ(run(from, Operation::send(sent)).status, Errc::kOk);
  EXPECT_EQ(run(to, Operation::receive(got)).status, Errc::kOk);
  EXPECT_EQ(got, sent);
}

}  // namespace dts::test
