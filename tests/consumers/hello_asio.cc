// A program of another project's, with coroutines on its own io_context.
#include <dts/asio.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <exception>
#include <iostream>

namespace asio = boost::asio;

static asio::awaitable<void> greet(dts::Engine engine) {
  const auto executor = co_await asio::this_coro::executor;
  dts::AsyncListener listener(executor, engine.listen("127.0.0.1:0").value());
  auto client =
      co_await dts::async_connect(executor, engine, listener.address(), asio::use_awaitable);
  auto server = co_await listener.async_accept(asio::use_awaitable);
  co_await client.async_send("hello", asio::use_awaitable);
  const dts::Message message = co_await server.async_receive(asio::use_awaitable);
  std::cout << message.text() << '\n';
}

int main() {
  asio::io_context io;
  asio::co_spawn(io, greet(dts::Engine::create().value()), [](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  });
  io.run();
}
