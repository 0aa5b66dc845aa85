// The loads of echo.h over the blocking API: a message for each write, from plain memory. With
// `halves`, a block goes as two messages, which the largest `eager_limit` covers.
#include <cstdlib>
#include <string_view>

#include "dts/engine.h"
#include "tools/bench/sockets/echo.h"

namespace dts::bench {
namespace {

template <typename T>
Result<T> checked(Result<T> result) {
  if (result) return result;
  std::cerr << result.error().message << '\n';
  std::exit(1);
}

// The calls have no timeout, because a call with a timeout has to copy its data.
class Channel {
 public:
  Channel(Result<Connection> made, std::size_t message_bytes_max)
      : connection_(std::move(*checked(std::move(made)))), message_bytes_max_(message_bytes_max) {}

  void put(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const std::size_t size = std::min(bytes.size(), message_bytes_max_);
      (void)checked(connection_.send(ConstBuffer(bytes.data(), size)));
      bytes = bytes.subspan(size);
    }
  }
  std::byte get(std::size_t size) {
    const auto first = checked(connection_.receive());
    for (std::size_t got = first->bytes().size(); got < size;) {
      got += checked(connection_.receive())->bytes().size();
    }
    return first->bytes()[0];
  }

 private:
  Connection connection_;
  std::size_t message_bytes_max_;
};

}  // namespace
}  // namespace dts::bench

int main(int argc, char** argv) {
  using namespace dts::bench;
  const bool halves = argc == 5 && std::string_view(argv[4]) == "halves";
  const std::string_view role = argc == 4 || halves ? argv[1] : "";
  if (role != "serve" && role != "dial") {
    std::cerr << "usage: blocking_echo serve|dial IPV4_ADDRESS PORT [halves]\n";
    return 2;
  }
  const std::string address = std::string(argv[2]) + ':' + argv[3];
  const std::size_t message_bytes_max = halves ? kBlockBytes / 2 : kBlockBytes;
  const auto engine = checked(dts::Engine::create());
  if (role == "serve") {
    auto listener = checked(engine->listen(address));
    std::cout << listener->address().port() << " is listening" << std::endl;
    Channel channel(listener->accept(), message_bytes_max);
    serve(channel);
  }
  Channel channel(engine->connect(address), message_bytes_max);
  run_commands(channel);
}
