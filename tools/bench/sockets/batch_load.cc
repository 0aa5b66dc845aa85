// Writes pages to a server's region through an Engine and through a Worker. The client stays
// connected, and answers each line of standard input with the bytes moved and the nanoseconds
// taken.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "dts/dts.h"
#include "tools/bench/require.h"

namespace dts::bench {
namespace {

using namespace std::chrono_literals;
using Stopwatch = std::chrono::steady_clock;

constexpr std::size_t kPageBytes = 16 << 10;
constexpr std::size_t kPages = 2048;
constexpr std::size_t kComputePages = 1024;
constexpr auto kComputeTime = 4s;

// Returns once `is_done()`, or after `length`. It makes no call that polls.
template <typename IsDone>
void compute(Stopwatch::duration length, IsDone is_done) {
  for (const auto end = Stopwatch::now() + length; Stopwatch::now() < end && !is_done();) {
  }
}

// An empty message asks for the slice. Any other makes the server compute for a moment.
[[noreturn]] void serve(const Engine& engine, const std::string& address, const Region& region) {
  Listener listener = engine.listen(address).value();
  std::cout << listener.address().port() << " is listening" << std::endl;
  while (true) {
    auto [connection, message] = listener.receive().value();
    if (!message) continue;
    connection.send(region.share().encode()).value();
    if (!message->bytes().empty()) compute(10ms, [] { return false; });
  }
}

// A Worker's connection, which keeps as many writes posted as it takes.
class Posting {
 public:
  Posting(const Context& context, const Address& address)
      : worker_(Worker::create(context).value()), id_(worker_.connect(address).value()) {}

  void post(std::span<const Operation> writes) {
    unposted_ = writes.subspan(worker_.post(id_, writes).value());
  }
  // Returns how many have completed.
  std::size_t poll(std::chrono::nanoseconds timeout) {
    std::size_t done = 0;
    for (const Event& event : worker_.poll(timeout)) {
      require(event.status == Errc::kOk && event.kind != Event::Kind::kClosed, "a write failed");
      if (event.kind == Event::Kind::kWritable) post(unposted_);
      done += event.kind == Event::Kind::kDone ? 1 : 0;
    }
    return done;
  }
  void finish(std::size_t count) {
    while (count != 0) count -= poll(1s);
  }
  ConnectionInfo info() const { return worker_.info(id_).value(); }

 private:
  Worker worker_;
  ConnectionId id_;
  std::span<const Operation> unposted_;
};

class Client {
 public:
  Client(const Engine& engine, const Address& address, const Region& region)
      : region_(region),
        connection_(engine.connect(address).value()),
        worker_(engine.context(), address) {
    connection_.send("").value();
    slice_ = RemoteSlice::decode(connection_.receive().value().bytes()).value();
    for (std::size_t at = 0; pages_.size() < kPages; at += kPageBytes) {
      pages_.push_back(Operation::write(region.buffer(at, kPageBytes), slice_.cut(at)));
    }
  }

  void run(const std::string& command) {
    began_ = Stopwatch::now();
    std::size_t bytes = kPages * kPageBytes;
    if (command == "worker") {
      worker_.post(pages_);
      worker_.finish(kPages);
    } else if (command == "batch") {
      connection_.submit(pages_).value().wait().value();
    } else if (command == "single") {
      for (const Operation& page : pages_) connection_.write(page.buffer, page.remote).value();
    } else if (command == "untimed" || command == "timed") {
      connection_.write(region_.buffer(), slice_, {}, command == "timed" ? Timeout(1h) : Timeout())
          .value();
      bytes = region_.buffer().size();
    } else if (command == "atomic") {
      bytes = add_while_server_computes();
    } else {
      bytes = command == "compute-batch" ? compute_beside_batch() : compute_beside_worker();
    }
    std::cout << bytes << ' ' << (Stopwatch::now() - began_).count() << std::endl;
    for (const ConnectionInfo& info : {connection_.info().value(), worker_.info()}) {
      require(info.state == ConnectionState::kConnecting ||
                  (info.path == "fast" && info.switch_count == 0),
              "a connection left its first path");
    }
  }

 private:
  std::size_t add_while_server_computes() {
    connection_.send("compute").value();
    connection_.receive().value();
    began_ = Stopwatch::now();
    connection_.fetch_add(slice_, 1).value();
    return sizeof(std::uint64_t);
  }

  // These two return the bytes that had been written when the computing ended.
  std::size_t compute_beside_batch() {
    Batch batch = connection_.submit(std::span(pages_).first(kComputePages)).value();
    compute(kComputeTime, [&] { return !batch.results().empty(); });
    const bool finished = !batch.results().empty();
    batch.wait().value();
    return finished ? kComputePages * kPageBytes : 0;
  }
  std::size_t compute_beside_worker() {
    worker_.post(std::span(pages_).first(kComputePages));
    compute(kComputeTime, [] { return false; });
    const std::size_t done = worker_.poll({});
    worker_.finish(kComputePages - done);
    return done * kPageBytes;
  }

  const Region& region_;
  Connection connection_;
  Posting worker_;
  RemoteSlice slice_;
  std::vector<Operation> pages_;
  Stopwatch::time_point began_;
};

}  // namespace
}  // namespace dts::bench

int main(int argc, char** argv) try {
  using namespace dts::bench;
  const std::string role = argc == 5 ? argv[1] : "";
  const std::size_t bytes = role.empty() ? 0 : std::stoul(argv[4]) << 20;
  if ((role != "serve" && role != "dial") || bytes < kPages * kPageBytes) {
    std::cerr << "usage: batch_load serve|dial IPV4_ADDRESS PORT REGION_MIB, of 32 or more\n";
    return 2;
  }
  const std::string address = std::string(argv[2]) + ':' + argv[3];
  std::vector<std::byte> memory(bytes, std::byte{1});
  const auto engine = dts::Engine::create().value();
  const auto region = engine.context().register_region(memory).value();
  if (role == "serve") serve(engine, address, region);
  Client client(engine, dts::Address::parse(address).value(), region);
  for (std::string command; std::cin >> command;) client.run(command);
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
