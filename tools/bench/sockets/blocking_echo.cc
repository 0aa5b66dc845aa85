// The loads of echo.h over the blocking API: a message for each write, from plain memory. It reads
// with receive(), or with `into` into a buffer of its own.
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

class Channel {
 public:
  Channel(Result<Connection> made, bool into)
      : connection_(std::move(*checked(std::move(made)))), buffer_(into ? kBlockBytesMax : 0) {}

  void put(std::span<const std::byte> bytes) { (void)checked(connection_.send(bytes)); }
  std::byte get(std::size_t /*size*/) {
    if (buffer_.empty()) return checked(connection_.receive())->bytes()[0];
    (void)checked(connection_.receive_into(buffer_));
    return buffer_[0];
  }

 private:
  Connection connection_;
  std::vector<std::byte> buffer_;
};

}  // namespace
}  // namespace dts::bench

int main(int argc, char** argv) {
  using namespace dts::bench;
  const bool into = argc == 5 && std::string_view(argv[4]) == "into";
  const std::string_view role = argc == 4 || into ? argv[1] : "";
  if (role != "serve" && role != "dial") {
    std::cerr << "usage: blocking_echo serve|dial IPV4_ADDRESS PORT [into]\n";
    return 2;
  }
  const std::string address = std::string(argv[2]) + ':' + argv[3];
  const auto engine = checked(dts::Engine::create());
  if (role == "serve") {
    auto listener = checked(engine->listen(address));
    std::cout << listener->address().port() << " is listening" << std::endl;
    Channel channel(listener->accept(), into);
    serve(channel);
  }
  Channel channel(engine->connect(address), into);
  run_commands(channel);
}
