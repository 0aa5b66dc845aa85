// The loads of echo.h over an ordinary blocking socket. It knows nothing of dts.
#include <string_view>

#include "tools/bench/sockets/echo.h"
#include "tools/bench/sockets/tcp.h"

namespace dts::bench {
namespace {

class Channel {
 public:
  explicit Channel(int fd) : fd_(without_delay(fd)) {}

  void put(std::span<const std::byte> bytes) const { write_all(fd_, bytes); }
  std::byte get(std::size_t size) {
    read_all(fd_, std::span(buffer_).first(size));
    return buffer_[0];
  }

 private:
  int fd_;
  std::vector<std::byte> buffer_{kBlockBytesMax};
};

}  // namespace
}  // namespace dts::bench

int main(int argc, char** argv) {
  using namespace dts::bench;
  const std::string_view role = argc == 4 ? argv[1] : "";
  if (role != "serve" && role != "dial") {
    std::cerr << "usage: socket_echo serve|dial IPV4_ADDRESS PORT\n";
    return 2;
  }
  sockaddr_in address = address_of(argv[2], argv[3]);
  if (role == "serve") {
    const int listener = listen_at(address);
    std::cout << ntohs(address.sin_port) << " is listening" << std::endl;
    Channel channel(accept_from(listener));
    serve(channel);
  }
  Channel channel(connect_to(address));
  run_commands(channel);
}
