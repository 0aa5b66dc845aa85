// Many threads mix blocking calls, batches and Asio on one engine at each end.
#include <poll.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <list>

#include "dts/asio.h"
#include "tests/host/engine_rig.h"
#include "tests/host/relay.h"

namespace dts::test {
namespace {

using namespace std::chrono_literals;
using Op = Operation;

std::string request(std::uint64_t number) {
  constexpr std::array kSizes{0, 60, 8000, 40'000};
  return std::to_string(number) + std::string(kSizes.at(number % kSizes.size()), 'a' + number % 26);
}

// Each client has a connection of its own, on which a server echoes its requests. With each request
// it also adds 1 to a word, through a connection that all share.
class Load {
 public:
  Load(const Engine& engine, const Address& address, const RemoteSlice& word)
      : engine_(engine), address_(address), word_(word), shared_(engine.connect(address).value()) {
    for (int copy = 0; copy < 2; ++copy) {
      for (const auto round : {&Load::block, &Load::give_up, &Load::submit, &Load::watch}) {
        start([this, round](Connection connection, std::atomic<std::uint64_t>& done) {
          for (; !stopping_; ++done) (this->*round)(connection, request(done));
        });
      }
      start([this](Connection connection, std::atomic<std::uint64_t>& done) {
        run_asio(std::move(connection), done);
      });
    }
  }

  // Returns once every client has made that many more rounds.
  void await_rounds(std::uint64_t count) const {
    std::vector<std::uint64_t> goals;
    for (const auto& done : rounds_) goals.push_back(done + count);
    auto goal = goals.begin();
    for (const auto& done : rounds_) {
      spin_until([&, least = *goal++] { return done >= least; });
    }
  }
  std::string path() const { return shared_.info().value().path; }

  void finish() {
    stopping_ = true;
    threads_.clear();
    std::uint64_t total = 0;
    for (const auto& done : rounds_) total += done;
    EXPECT_EQ(shared_.fetch_add(word_, 0, kPatience).value(), total);
  }

 private:
  template <typename Body>
  void start(Body body) {
    threads_.emplace_back(body, engine_.connect(address_).value(),
                          std::ref(rounds_.emplace_back()));
  }

  void block(Connection& connection, const std::string& text) {
    EXPECT_TRUE(connection.send(text) && shared_.fetch_add(word_, 1));
    EXPECT_EQ(connection.receive(kPatience).value().text(), text);
  }

  void give_up(Connection& connection, const std::string& text) {
    std::string buffer = text;
    const Result<> sent = connection.send(buffer, 20us);
    EXPECT_TRUE(sent || says(sent, "still pending"));
    std::ranges::fill(buffer, '!');
    auto added = shared_.fetch_add(word_, 1, 20us);
    while (says(added, "never posted")) added = shared_.fetch_add(word_, 1, 1ms);
    auto timeout = 10us;
    while (connection.receive_into(buffer, timeout).code() == Errc::kTimedOut) timeout *= 2;
    EXPECT_EQ(buffer, text);
  }

  std::array<Batch, 2> start_batches(Connection& connection, const std::string& text,
                                     std::string& echo) {
    return {connection.submit(std::array{Op::receive(echo), Op::send(text)}).value(),
            shared_.submit(std::array{Op::fetch_add(word_, 1), Op::flush()}).value()};
  }
  void submit(Connection& connection, const std::string& text) {
    std::string echo(text.size(), '?');
    auto batches = start_batches(connection, text, echo);
    for (int i = 0; i < 2; ++i)
      EXPECT_TRUE(batches.at(Batch::wait_any(batches, kPatience).value()).wait());
    EXPECT_EQ(echo, text);
  }
  void watch(Connection& connection, const std::string& text) {
    std::string echo(text.size(), '?');
    for (Batch& batch : start_batches(connection, text, echo)) {
      pollfd readable{.fd = batch.fd().value(), .events = POLLIN};
      EXPECT_EQ(poll(&readable, 1, kPatience / 1ms), 1);
      EXPECT_TRUE(batch.wait(0s));
    }
    EXPECT_EQ(echo, text);
  }

  void run_asio(Connection blocking, std::atomic<std::uint64_t>& done) {
    boost::asio::io_context io;
    AsyncConnection connection(io.get_executor(), std::move(blocking));
    for (; !stopping_; ++done) {
      const std::string text = request(done);
      const auto succeeds = [](boost::system::error_code error, auto&&...) { EXPECT_FALSE(error); };
      connection.async_send(text, succeeds);
      connection.async_submit(std::array{Op::fetch_add(word_, 1)}, succeeds);
      connection.async_receive([&](auto, const Message& echo) { EXPECT_EQ(echo.text(), text); });
      io.restart();
      EXPECT_EQ(io.run_for(kPatience), 3U);
    }
  }

  Engine engine_;
  Address address_;
  RemoteSlice word_;
  Connection shared_;
  std::atomic<bool> stopping_ = false;
  std::list<std::atomic<std::uint64_t>> rounds_;
  std::vector<std::jthread> threads_;
};

// Three threads take requests from one listener.
class EchoServer {
 public:
  explicit EchoServer(const Engine& engine)
      : region_(engine.context().register_region(word_).value()),
        listener_(engine.listen("127.0.0.1:0").value()) {
    for (int i = 0; i < 3; ++i) {
      threads_.emplace_back([this] {
        while (auto incoming = listener_.receive()) {
          auto& [from, message] = *incoming;
          EXPECT_TRUE(message ? from.send(message->bytes()).code() == Errc::kOk
                              : message.code() == Errc::kClosed);
        }
      });
    }
  }
  ~EchoServer() { listener_.close(); }

  const Address& address() const { return listener_.address(); }
  RemoteSlice word() const { return region_.share(); }

 private:
  std::array<std::uint64_t, 1> word_{};
  Region region_;
  Listener listener_;
  std::vector<std::jthread> threads_;
};

using Bursts = EngineRig;

TEST_F(Bursts, TheLastSendsArriveThoughTheSenderMakesNoOtherCall) {
  for (const int count : {33, 40, 100}) {
    const std::jthread receiver([&] {
      for (int i = 0; i < count; ++i)
        EXPECT_EQ(server.receive(kPatience).value().bytes().size(), i);
    });
    for (int i = 0; i < count; ++i) ASSERT_TRUE(client.send(local.buffer(0, i)));
  }
}

TEST(Threads, NoWakeUpIsMissed) {
  const EchoServer server(make_engine());
  Load load(make_engine(), server.address(), server.word());
  load.await_rounds(100);
  load.finish();
}

TEST(Threads, NothingIsLostThroughCuts) {
  // The first path is the dialled address, and so goes through the relay.
  const Config config = Config::parse(R"(
    paths: [{name: main, transport: tcp}, {name: spare, transport: tcp, address: 127.0.0.2}]
    queue_depth: 8
    heartbeat: 50ms
    hold_down: 20ms
    hold_down_max: 20ms
    connect_timeout: 1min
    session_timeout: 1h)")
                            .value();
  const auto engine = [&] { return Engine::create(Context::create(config).value()).value(); };
  const EchoServer server(engine());
  Relay relay(server.address());
  std::atomic<bool> cut = false;
  const std::jthread relaying([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) {
      if (cut != relay.silent()) relay.silent() ? relay.heal() : relay.silence_after(0);
      relay.poll();
    }
  });
  Load load(engine(), relay.address(), server.word());
  for (int round = 0; round < 3; ++round) {
    spin_until([&] { return load.path() == "main"; });
    load.await_rounds(5);
    cut = true;
    spin_until([&] { return load.path() == "spare"; });
    load.await_rounds(5);
    cut = false;
  }
  load.finish();
}

}  // namespace
}  // namespace dts::test
