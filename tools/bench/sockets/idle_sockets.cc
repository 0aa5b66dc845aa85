// Holds idle connections. Each line of the client's input is a count of connections to add, on each
// of which it trades one byte. The answer is that count, and the time for each in nanoseconds.
#include <array>
#include <chrono>
#include <iostream>
#include <string_view>

#include "tools/bench/sockets/tcp.h"

int main(int argc, char** argv) {
  using namespace dts::bench;
  const std::string_view role = argc == 4 ? argv[1] : "";
  if (role != "serve" && role != "dial") {
    std::cerr << "usage: idle_sockets serve|dial IPV4_ADDRESS PORT\n";
    return 2;
  }
  sockaddr_in address = address_of(argv[2], argv[3]);
  std::array<std::byte, 1> byte{};
  if (role == "serve") {
    const int listener = listen_at(address);
    std::cout << ntohs(address.sin_port) << " is listening" << std::endl;
    while (true) {
      const int fd = accept_from(listener);
      read_all(fd, byte);
      write_all(fd, byte);
    }
  }
  for (long count = 0; std::cin >> count && count > 0;) {
    const auto start = std::chrono::steady_clock::now();
    for (long i = 0; i < count; ++i) {
      const int fd = connect_to(address);
      write_all(fd, byte);
      read_all(fd, byte);
    }
    const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - start;
    std::cout << count << ' ' << took.count() / count << std::endl;
  }
}
