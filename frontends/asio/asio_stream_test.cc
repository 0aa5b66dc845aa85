#include "dts/asio_stream.h"

#include <gtest/gtest.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <thread>

namespace dts {
namespace {

namespace net = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;
using namespace std::chrono_literals;

constexpr auto kPatience = 60s;

static_assert(beast::is_async_stream<Stream>::value);
static_assert(beast::is_sync_stream<Stream>::value);

std::string numbers(std::size_t size) {
  std::string text;
  while (text.size() < size) text += std::to_string(text.size()) + ' ';
  return text;
}

Engine make_engine() {
  const Config config{.paths = {{.name = "a"}, {.name = "b"}}};
  return Engine::create(Context::create(config).value()).value();
}

class Streams : public testing::Test {
 protected:
  void run() {
    io.restart();
    io.run_for(kPatience);
    ASSERT_TRUE(io.stopped());
  }
  Stream wrap(Result<Connection> connection) {
    return Stream({io.get_executor(), std::move(connection).value()});
  }

  net::io_context io;
  Engine engine = make_engine();
  Listener listener = engine.listen("127.0.0.1:0").value();
  Stream client = wrap(engine.connect(listener.address()));
  Stream server = wrap(listener.accept());
  error_code error;
  std::size_t size = 0;
  const std::function<void(error_code, std::size_t)> note = [this](error_code e, std::size_t n) {
    error = e;
    size = n;
  };
};

TEST_F(Streams, ReadsIgnoreMessageBoundsAndEndInEof) {
  std::string memory = "?";
  const Region region = engine.context().register_region(memory).value();
  Connection& sender = client.connection().blocking();
  for (const char* text : {"", "abc", "", "defg", "", "h"}) {
    ASSERT_TRUE(sender.send(text) && sender.write("!", region.share(), 1));
  }
  ASSERT_TRUE(sender.close());
  std::string seen;
  for (int turn = 0; !error; ++turn) {
    char bytes[2];
    if (turn % 3 == 2) {
      size = server.read_some(net::buffer(bytes), error);
    } else {
      server.async_read_some(net::buffer(bytes), note);
      run();
    }
    seen += std::string(bytes, size) + '|';
  }
  EXPECT_EQ(seen, "ab|c|de|fg|h||");
  EXPECT_EQ(error, net::error::eof);
  server.async_read_some(net::buffer(seen), note);
  run();
  EXPECT_EQ(error, net::error::eof);
  EXPECT_THROW(server.write_some(net::buffer(seen)), boost::system::system_error);
}

TEST_F(Streams, EmptyBuffersCompleteAtOnceAndAnAbortIsNoEof) {
  char byte = 0;
  server.async_read_some(net::buffer(&byte, 0), note);
  server.async_write_some(net::buffer(&byte, 0), note);
  run();
  EXPECT_FALSE(error || size != 0 || server.read_some(net::buffer(&byte, 0)) != 0);
  server.async_read_some(net::buffer(&byte, 1), note);
  beast::close_socket(client);
  run();
  EXPECT_EQ(error.category(), error_category());
}

TEST_F(Streams, BothEndsMayWriteManyPartsBeforeEitherReads) {
  const std::string text = numbers(60'000);
  std::vector<net::const_buffer> parts;
  for (std::size_t at = 0; at < text.size(); at += 100) {
    parts.push_back(net::buffer(net::buffer(text) + at, 100));
  }
  EXPECT_EQ(net::write(server, parts), text.size());
  client.async_write_some(parts, note);
  run();
  ASSERT_EQ(size, engine.context().config().eager_limit);
  for (const auto& [stream, count] : {std::pair(&client, text.size()), std::pair(&server, size)}) {
    std::string seen(count, '?');
    net::read(*stream, net::buffer(seen));
    EXPECT_EQ(seen, text.substr(0, count));
  }
}

TEST_F(Streams, HttpCarriesLargeBodiesAcrossASwitch) {
  const http::request<http::string_body> sent = [] {
    http::request<http::string_body> request(http::verb::put, "/block", 11, numbers(3 << 20));
    request.prepare_payload();
    return request;
  }();
  // The server stops part-way through the body, so the switch finds the client's writes in flight.
  const std::jthread serving([&] {
    beast::flat_buffer buffer;
    http::request_parser<http::string_body> parser;
    parser.body_limit(sent.body().size());
    while (parser.get().body().size() < 100'000) http::read_some(server, buffer, parser);
    Connection& connection = server.connection().blocking();
    EXPECT_TRUE(connection.pin("b"));
    const auto give_up = std::chrono::steady_clock::now() + kPatience;
    while (connection.info()->switch_count == 0 && std::chrono::steady_clock::now() < give_up) {
      std::this_thread::sleep_for(1ms);
    }
    http::read(server, buffer, parser);
    // With no length, its body ends at the eof.
    http::write(server, http::response<http::string_body>(http::status::ok, 11,
                                                          std::move(parser.get().body())));
    EXPECT_TRUE(connection.close());
  });
  http::async_write(client, sent, note);
  run();
  EXPECT_FALSE(error);
  beast::flat_buffer buffer;
  http::response<http::string_body> response;
  http::async_read(client, buffer, response, note);
  run();
  EXPECT_FALSE(error);
  EXPECT_TRUE(response.body() == sent.body());
  EXPECT_EQ(client.connection().blocking().info()->path, "b");
}

TEST_F(Streams, AWebSocketClosesCleanly) {
  using WebSocket = beast::websocket::stream<Stream&, /*deflateSupported=*/false>;
  const std::jthread serving([&] {
    WebSocket socket(server);
    socket.accept();
    beast::flat_buffer buffer;
    error_code ending;
    socket.read(buffer, ending);
    EXPECT_EQ(beast::buffers_to_string(buffer.data()), "hello");
    socket.read(buffer, ending);
    EXPECT_EQ(ending, beast::websocket::error::closed);
  });
  WebSocket socket(client);
  socket.handshake("localhost", "/");
  socket.write(net::buffer("hello", 5));
  error = net::error::would_block;
  socket.async_close(beast::websocket::close_code::normal, [&](error_code e) { error = e; });
  run();
  EXPECT_FALSE(error);
  EXPECT_EQ(client.connection().blocking().info()->state, ConnectionState::kClosed);
}

}  // namespace
}  // namespace dts
