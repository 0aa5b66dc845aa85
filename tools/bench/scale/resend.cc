// How many bytes cross twice when the path dies under 64 MiB of operations. Both ends are in this
// thread, so the bytes that have landed can be counted at the moment of the switch. Halfway, it
// asks for the first path to be cut, and waits for a line of input.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "base/time.h"
#include "tools/bench/scale/measures.h"

namespace dts::bench {
namespace {

constexpr std::size_t kBytes = 64 << 20;
constexpr std::size_t kOperations = 3;  // So that the cut falls inside one.
constexpr Duration kTimeout = std::chrono::seconds(30);

struct Endpoint {
  explicit Endpoint(const Context& context)
      : region(context.register_region(bytes).value()), worker(Worker::create(context).value()) {}

  void poll() {
    require(Clock::now() < deadline, "the transfer did not end");
    for (const Event& event : worker.poll()) {
      require(event.status == Errc::kOk, "an operation failed");
      if (event.kind == Event::Kind::kConnected) connection = event.connection;
      if (event.kind == Event::Kind::kDone || event.kind == Event::Kind::kMessage) --pending;
    }
  }
  void post(const Operation& operation) { pending += worker.post(connection, operation).value(); }
  ConnectionInfo info() const { return worker.info(connection).value(); }
  bool ready() const { return connection != ConnectionId() && info().is_protected; }

  std::vector<std::uint8_t> bytes = std::vector<std::uint8_t>(kBytes);
  Region region;
  Worker worker;
  ConnectionId connection{};
  std::size_t pending = 0;
  TimePoint deadline = Clock::now() + kTimeout;
};

void post_all(std::string_view operation, Endpoint& source, Endpoint& sink) {
  for (std::size_t i = 0; i < kOperations; ++i) {
    const std::size_t offset = i * kBytes / kOperations;
    const std::size_t size = (i + 1) * kBytes / kOperations - offset;
    const Buffer from = source.region.buffer(offset, size);
    const Buffer into = sink.region.buffer(offset, size);
    if (operation == "write") {
      source.post(Operation::write(from, sink.region.share().cut(offset, size)));
    } else if (operation == "read") {
      sink.post(Operation::read(into, source.region.share().cut(offset, size)));
    } else {
      require(operation == "send", "the operation is write, read or send");
      source.post(Operation::send(from));
      sink.post(Operation::receive(into));
    }
  }
}

}  // namespace

void measure_resend(std::string_view operation, const Address& address) {
  const Context context = Context::create().value();
  Endpoint source(context), sink(context);
  for (std::size_t i = 0; i < kBytes; ++i) source.bytes[i] = 1 + i % 251;
  source.worker.connect(sink.worker.listen(address).value().address).value();
  const auto run_until = [&](auto holds) {
    while (!holds()) sink.poll(), source.poll();
  };
  run_until([&] { return source.ready() && sink.ready(); });

  post_all(operation, source, sink);
  run_until([&] { return sink.bytes[kBytes / 2] != 0; });
  std::puts(R"({"halfway": true})");
  std::string line;
  std::getline(std::cin, line);

  std::uint64_t sent_before = 0;
  run_until([&] {
    const ConnectionInfo info = source.info();
    if (info.switch_count == 0) sent_before = info.framed_bytes;
    return info.switch_count != 0;
  });
  const std::size_t landed = kBytes - std::ranges::count(sink.bytes, 0);
  run_until([&] { return source.pending + sink.pending == 0; });
  require(sink.bytes == source.bytes, "the bytes differ");
  std::printf(
      "{\"bytes\": %zu, \"sent_before\": %zu, \"landed\": %zu, \"sent\": %zu, "
      "\"chunk\": %zu}\n",
      kBytes, sent_before, landed, source.info().framed_bytes, context.config().chunk_size);
}

}  // namespace dts::bench
