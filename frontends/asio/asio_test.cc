#include "dts/asio.h"

#include <gtest/gtest.h>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <thread>

namespace dts {
namespace {

namespace net = boost::asio;
using boost::system::error_code;
using net::use_awaitable;
using namespace std::chrono_literals;

constexpr auto kPatience = 20s;
const error_code kCancelled = net::error::operation_aborted;

Engine make_engine() {
  const Config config{.paths = {{.name = "tcp"}}, .queue_depth = 4};
  return Engine::create(Context::create(config).value()).value();
}

// A move-only handler for any operation.
struct Note {
  using cancellation_slot_type = net::cancellation_slot;
  cancellation_slot_type get_cancellation_slot() const { return slot; }
  void operator()(error_code error, auto&&...) { *place = error; }

  std::optional<error_code>* place;
  cancellation_slot_type slot;
  std::unique_ptr<AsyncConnection> owned;
};

class Asio : public testing::Test {
 protected:
  void run() {
    io->restart();
    io->run_for(kPatience);
    ASSERT_TRUE(io->stopped());
  }
  net::any_io_executor executor() { return io->get_executor(); }
  std::string next_text() { return std::string(server.receive(kPatience).value().text()); }
  // A large send has begun when the peer knows its size.
  void await_announcement() { ASSERT_EQ(server.receive(kPatience, 0).code(), Errc::kTooSmall); }

  std::string large = std::string(300'000, 'L');
  std::optional<error_code> first, second;
  net::cancellation_signal signal;
  std::optional<net::io_context> io{std::in_place};
  Engine near = make_engine();
  Engine far = make_engine();
  Listener listener = far.listen("127.0.0.1:0").value();
  AsyncConnection client{executor(), near.connect(listener.address(), kPatience).value()};
  Connection server = listener.accept(kPatience).value();
};

TEST_F(Asio, ACoroutineRunsEveryOperation) {
  std::vector<std::uint64_t> words(4);
  const Region region = far.context().register_region(words).value();
  const RemoteSlice slice = region.share();
  std::string plain(5, '?'), in_place(5, '?');
  const Region local = near.context().register_region(in_place).value();
  AsyncListener listening(executor(), std::move(listener));
  const auto script = [&]() -> net::awaitable<void> {
    auto one = co_await async_connect(executor(), near, listening.address(), use_awaitable);
    auto other = co_await listening.async_accept(use_awaitable);
    co_await one.async_send("hello", use_awaitable);
    co_await one.async_write("bytes", slice.cut(8), 7, use_awaitable);
    co_await one.async_read(plain, slice.cut(8), use_awaitable);
    co_await one.async_read(local.buffer(), slice.cut(8), use_awaitable);
    const std::uint64_t zero = co_await one.async_fetch_add(slice, 5, use_awaitable);
    const std::uint64_t five = co_await one.async_compare_swap(slice, 5, 9, use_awaitable);
    co_await one.async_flush(use_awaitable);
    co_await one.async_close(use_awaitable);
    const Message text = co_await other.async_receive(use_awaitable);
    const Message notice = co_await other.async_receive(use_awaitable);
    EXPECT_EQ(std::tuple(zero, five, words[0]), std::tuple(0U, 5U, 9U));
    EXPECT_EQ(text.text(), "hello");
    EXPECT_EQ(notice.notice(), 7U);
    EXPECT_EQ(plain + in_place, "bytesbytes");
    co_await other.async_receive(use_awaitable);
  };
  net::co_spawn(executor(), script(), [&](const std::exception_ptr& thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const boost::system::system_error& failure) {
      first = failure.code();
    }
  });
  run();
  ASSERT_EQ(first, error_code(Errc::kClosed));
  EXPECT_EQ(first->message() + " " + first->category().name(), "closed dts");
}

TEST_F(Asio, FuturesKeepTheOrderOfTheirCallsAndPlainMemoryIsFreeAtOnce) {
  std::vector<std::future<void>> sent;
  for (char letter = 'a'; letter < 'k'; ++letter) {
    sent.push_back(client.async_send(std::string(large.size(), letter), net::use_future));
  }
  auto refused = client.async_write("x", RemoteSlice(), net::use_future);
  const std::jthread runner([&] { run(); });
  for (char letter = 'a'; letter < 'k'; ++letter) {
    EXPECT_EQ(next_text(), std::string(large.size(), letter));
  }
  for (auto& future : sent) future.get();
  EXPECT_THROW(refused.get(), boost::system::system_error);
}

TEST_F(Asio, AHandlerRunsOnItsOwnExecutorAndNeverInline) {
  net::io_context other;
  AsyncConnection unconnected(executor());
  net::post(*io, [&] {
    unconnected.async_flush(Note{&first});
    EXPECT_FALSE(first);
  });
  client.async_flush(net::bind_executor(other, Note{&second}));
  other.poll();
  EXPECT_FALSE(other.stopped());
  std::jthread runner([&] { run(); });
  EXPECT_EQ(other.run_for(kPatience), 1U);
  runner.join();
  EXPECT_EQ(second, error_code());
  EXPECT_EQ(first, error_code(Errc::kClosed));
}

TEST_F(Asio, ACancelledReceiveLosesNothingEvenInARace) {
  client.async_receive(Note{&first, signal.slot()});
  signal.emit(net::cancellation_type::total);
  run();
  EXPECT_EQ(first, kCancelled);

  std::string sent, received;
  const auto keep = [&](error_code, const Message& message) { received += message.text(); };
  for (int i = 0; i < 200; ++i) {
    client.async_receive(keep);
    ASSERT_TRUE(server.send(std::to_string(i)));
    sent += std::to_string(i);
    client.cancel();
    run();
  }
  ASSERT_TRUE(server.close());
  for (int i = 0; i < 200; ++i) client.async_receive(keep);
  run();
  EXPECT_EQ(received, sent);
}

TEST_F(Asio, ACancelledAcceptLeavesTheConnectionToTheNext) {
  auto listening = std::make_unique<AsyncListener>(executor(), std::move(listener));
  listening->async_accept(Note{&first, signal.slot()});
  signal.emit(net::cancellation_type::total);
  Connection dialled = near.connect(listening->address()).value();
  listening->async_accept(Note{&second});
  run();
  EXPECT_EQ(first, kCancelled);
  EXPECT_EQ(second, error_code());
  EXPECT_EQ(dialled.receive(kPatience).code(), Errc::kClosed);

  listening->async_accept(Note{&second});
  listening.reset();
  run();
  EXPECT_EQ(second, kCancelled);
}

TEST_F(Asio, SocketsAreAdoptedAndAConnectToASilentPeerIsCancelled) {
  net::ip::tcp::acceptor listening(*io, {net::ip::address_v4::loopback(), 0});
  net::ip::tcp::socket dialled(*io);
  dialled.connect(listening.local_endpoint());
  async_adopt(executor(), near, dialled.release(), Role::kConnecting,
              [&](error_code, AsyncConnection adopted) {
                client = std::move(adopted);
                client.async_send("adopted", Note{&first});
              });
  server = far.adopt(listening.accept().release(), Role::kAccepting, kPatience).value();
  run();
  EXPECT_EQ(next_text(), "adopted");

  async_connect(executor(), near, Address::from_sockaddr(listening.local_endpoint().data()),
                Note{&first, signal.slot()});
  signal.emit(net::cancellation_type::total);
  listener.close();
  async_connect(executor(), near, listener.address(), Note{&second});
  run();
  EXPECT_EQ(first, kCancelled);
  EXPECT_EQ(second, error_code(Errc::kRefused));
}

TEST_F(Asio, ASendHonoursOnlyTerminalCancellationAndItsCopyGoesOn) {
  client.async_send(large, Note{&first, signal.slot()});
  signal.emit(net::cancellation_type::partial);
  EXPECT_EQ(next_text(), large);
  run();
  EXPECT_EQ(first, error_code());

  client.async_send(large, Note{&first, signal.slot()});
  signal.emit(net::cancellation_type::terminal);
  run();
  EXPECT_EQ(first, kCancelled);
  EXPECT_EQ(next_text(), large);
}

TEST_F(Asio, ACancelledSendFromARegionGoesOnWithACopy) {
  const Region region = near.context().register_region(large).value();
  client.async_send(region.buffer(), Note{&first});
  await_announcement();
  client.cancel();
  run();
  EXPECT_EQ(first, kCancelled);
  std::ranges::fill(large, '!');
  EXPECT_EQ(next_text(), std::string(large.size(), 'L'));
}

TEST_F(Asio, ABatchYieldsEachOperationsResult) {
  std::vector<std::uint64_t> words(1);
  const Region region = far.context().register_region(words).value();
  std::string reply(4, '?');
  std::vector operations(10, Operation::fetch_add(region.share(), 1));
  operations.push_back(Operation::receive(reply).with_id(7));
  operations.push_back(Operation::read(large, region.share()));
  std::vector<Event> results;
  const auto keep = [&](error_code error, std::vector<Event> events) {
    first = error;
    results = std::move(events);
  };
  client.async_submit(operations, keep);
  ASSERT_TRUE(server.send("done"));
  run();
  EXPECT_EQ(first, error_code(Errc::kOutOfBounds));
  ASSERT_EQ(results.size(), operations.size());
  EXPECT_EQ(std::tuple(results[9].value, results[10].id, reply), std::tuple(9U, 7U, "done"));

  client.async_submit(std::vector(kBatchOperationsMax + 1, Operation::flush()), keep);
  run();
  EXPECT_TRUE(first == error_code(Errc::kInvalidArgument) && results.empty());

  client.async_submit(std::array{Operation::receive(reply)}, keep);
  client.cancel();
  run();
  EXPECT_TRUE(first == kCancelled && results.at(0).status == Errc::kNotApplied);
}

TEST_F(Asio, AnAbortFailsWhatIsPending) {
  client.async_receive(Note{&first});
  client.async_abort(Note{&second});
  run();
  EXPECT_EQ(first, error_code(Errc::kAborted));
  EXPECT_EQ(second, error_code());
}

TEST_F(Asio, TheDestructorCancelsAndLeavesTheCloseToTheEngine) {
  client.async_receive(Note{&first});
  client.async_send(large, Note{&second});
  near = far;
  client = {};  // Had it waited for the close, that would have been aborted.
  run();
  EXPECT_EQ(first, kCancelled);
  EXPECT_EQ(second, kCancelled);
  EXPECT_EQ(next_text(), large);
  EXPECT_EQ(server.receive(kPatience).code(), Errc::kClosed);
}

TEST_F(Asio, AStoppedContextKeepsItsResults) {
  client.async_send("sent", Note{&first});
  io->stop();
  EXPECT_EQ(next_text(), "sent");
  EXPECT_EQ(io->poll(), 0U);
  run();
  EXPECT_EQ(first, error_code());
}

TEST_F(Asio, ADestroyedContextDestroysItsHandlersAndClosesWhatTheyHeld) {
  auto owned = std::make_unique<AsyncConnection>(std::move(client));
  AsyncConnection& connection = *owned;
  connection.async_send("parting", Note{&first});
  connection.async_receive(Note{&second, {}, std::move(owned)});
  async_connect(executor(), near, listener.address(), Note{&first});
  Connection undelivered = listener.accept(kPatience).value();
  ASSERT_TRUE(undelivered.flush());
  near = far;
  io.reset();
  EXPECT_FALSE(first || second);
  EXPECT_EQ(next_text(), "parting");
  EXPECT_EQ(server.receive(kPatience).code(), Errc::kClosed);
  EXPECT_EQ(undelivered.receive(kPatience).code(), Errc::kClosed);
}

TEST_F(Asio, AContextDestroyedFirstTakesARegionsBufferBack) {
  const Region region = near.context().register_region(large).value();
  client.async_send(region.buffer(), Note{&first});
  await_announcement();
  io.reset();
  EXPECT_FALSE(first);
  std::ranges::fill(large, '!');
  EXPECT_EQ(next_text(), std::string(large.size(), 'L'));
}

TEST_F(Asio, AnEngineEndsThoughAReleasedConnectionCannotClose) {
  client.async_send(large, Note{&first});
  await_announcement();
  client = {};
  near = far;
  io.reset();
  const Errc seen = server.flush(kPatience).code();
  EXPECT_TRUE(seen != Errc::kOk && seen != Errc::kTimedOut) << to_string(seen);
}

}  // namespace
}  // namespace dts
