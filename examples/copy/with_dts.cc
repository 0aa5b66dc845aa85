// Copies the sender's standard input to the receiver's standard output: with_verbs.cc, on dts.
//
// The receiver offers its buffer. The sender fills it with a one-sided write, whose notice is the
// length. A length of zero ends the stream.
#include <array>
#include <iostream>
#include <string>

#include "dts/dts.h"

namespace {

std::array<char, 64 << 10> chunk;

void run_receiver(const std::string& address) {
  const auto engine = dts::Engine::create().value();
  const auto region =
      engine.context().register_region(chunk, {.rights = dts::Rights::kWrite}).value();
  auto listener = engine.listen(address).value();
  std::cerr << "listening on " + listener.address().to_string() + "\n";
  auto connection = listener.accept().value();

  while (true) {
    connection.send(region.share().encode()).value();
    const std::uint32_t size = connection.receive().value().notice().value();
    if (size == 0) break;
    if (size > chunk.size()) throw std::runtime_error("the sender's length is too large");
    if (!std::cout.write(chunk.data(), size).flush()) throw std::runtime_error("cannot write");
  }
  connection.close().value();
}

void run_sender(const std::string& address) {
  const auto engine = dts::Engine::create().value();
  const auto region =
      engine.context().register_region(chunk, {.rights = dts::Rights::kNone}).value();
  auto connection = engine.connect(address).value();

  std::uint32_t size = 0;
  do {
    const auto offer = dts::RemoteSlice::decode(connection.receive().value().bytes()).value();
    size = std::cin.read(chunk.data(), chunk.size()).gcount();
    connection.write(region.buffer(0, size), offer, size).value();
  } while (size > 0);
  connection.close().value();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string role = argc == 4 ? argv[1] : "";
  if (role != "send" && role != "receive") throw std::runtime_error("usage: send|receive IP PORT");
  (role == "send" ? run_sender : run_receiver)(std::string(argv[2]) + ":" + argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
