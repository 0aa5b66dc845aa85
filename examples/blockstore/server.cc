// A block store in memory. Each address gets a shard: a thread on a core of its own, with its own
// Worker and blocks, so nothing needs a lock. No line here deals with failover.
#include <sched.h>

#include <csignal>
#include <deque>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "dts/dts.h"
#include "protocol.h"

namespace blockstore {
namespace {

class Shard {
 public:
  Shard(const dts::Context& context, const dts::Address& address)
      : context_(context),
        worker_(dts::Worker::create(context).value()),
        address_(worker_.listen(address).value().address) {}

  const dts::Address& address() const { return address_; }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { worker_.wake(); });
    while (!stop.stop_requested()) {
      for (const dts::Event& event : worker_.poll(std::chrono::seconds(1))) handle(event);
    }
  }

 private:
  // Used as an operation's id, to say what the shard does when the operation completes.
  enum Then : std::uint64_t { kRest, kReceive, kReply, kClose };

  // dts uses these buffers until their operations complete, which all do before kClosed.
  struct Session {
    Block staging{};
    dts::Region region;
    std::array<std::byte, dts::RemoteSlice::kEncodedBytes> greeting{};
    Request::Bytes request{};
    std::string reply;
  };

  void handle(const dts::Event& event) {
    using Kind = dts::Event::Kind;
    if (event.kind == Kind::kConnected) greet(event.connection);
    if (event.kind == Kind::kMessage) serve(event);
    if (event.kind == Kind::kNotice) reply(event.connection, "a notice is not a request");
    if (event.kind == Kind::kDone) go_on(event);
    if (event.kind == Kind::kClosed) sessions_.erase(event.connection);
  }

  void greet(dts::ConnectionId client) {
    Session& session = sessions_[client];
    auto region = context_.register_region(session.staging, {.rights = dts::Rights::kWrite});
    if (!region) return worker_.abort(client);
    session.region = std::move(*region);
    session.greeting = session.region.share().encode();
    post(client, dts::Operation::send(session.greeting).with_id(kReceive));
  }

  void serve(const dts::Event& event) {
    const dts::ConnectionId client = event.connection;
    // A message that does not fit stays at the head of the queue and blocks later ones, so close.
    if (event.status == dts::Errc::kTooSmall) {
      return reply(client, "the request is too long", kClose);
    }
    if (event.status != dts::Errc::kOk) return;  // The connection is ending.

    Session& session = sessions_.at(client);
    const auto request = Request::decode(std::span(session.request).first(event.size));
    if (!request) return reply(client, request.error().message);
    if (request->verb == Verb::kPut) {
      blocks_[request->block] = session.staging;
      return reply(client, kOk);
    }
    // Write from a copy, so that another client's put cannot change the bytes in flight.
    session.staging = blocks_[request->block];
    post(client, dts::Operation::write(session.region.buffer(), request->into).with_id(kReply));
  }

  void go_on(const dts::Event& done) {
    const dts::ConnectionId client = done.connection;
    if (done.id == kReceive) post(client, dts::Operation::receive(sessions_.at(client).request));
    if (done.id == kClose) post(client, dts::Operation::close().with_id(kRest));
    // A bad slice fails that one write, and the connection goes on.
    if (done.id == kReply) {
      reply(client, done.status == dts::Errc::kOk ? kOk : dts::to_string(done.status));
    }
  }

  void reply(dts::ConnectionId client, std::string_view text, Then then = kReceive) {
    std::string& kept = sessions_.at(client).reply = text;
    post(client, dts::Operation::send(kept).with_id(then));
  }

  // With one operation at a time the queue is never full, so a post fails only on a connection
  // that is ending. Its kClosed will follow.
  void post(dts::ConnectionId client, const dts::Operation& operation) {
    (void)worker_.post(client, operation);
  }

  dts::Context context_;
  std::vector<Block> blocks_ = std::vector<Block>(kBlocksPerShard);
  std::map<dts::ConnectionId, Session> sessions_;
  dts::Worker worker_;  // Declared after sessions_, so it is destroyed before their buffers are.
  dts::Address address_;
};

// Pins the calling thread to one of the cores that the process may use, chosen round-robin.
void pin_to_core(std::size_t index) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
  index %= CPU_COUNT(&cores);
  int core = 0;
  while (!CPU_ISSET(core, &cores) || index-- > 0) ++core;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace
}  // namespace blockstore

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: blockstore ADDRESS...");
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGINT);
  sigaddset(&endings, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);

  const auto context = dts::Context::create().value();
  std::deque<blockstore::Shard> shards;
  std::string addresses;
  for (const char* address : std::span(argv + 1, argc - 1)) {
    shards.emplace_back(context, dts::Address::resolve(address).value());
    addresses += " " + shards.back().address().to_string();
  }
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    threads.emplace_back([&shards, i](const std::stop_token& stop) {
      blockstore::pin_to_core(i);
      shards[i].run(stop);
    });
  }
  std::cout << "listening on" << addresses << std::endl;
  int ending = 0;
  sigwait(&endings, &ending);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
