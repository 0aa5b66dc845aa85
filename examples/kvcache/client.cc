// Stands in for an inference engine. It stores each layer of a KV cache while it computes the next,
// then loads each while it checks the one before, until it is stopped.
#include <dts/dts.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "protocol.h"

namespace {

using namespace kvcache;

volatile std::sig_atomic_t stopped = 0;

// The work of one layer. Each round has other values.
std::vector<std::uint64_t> compute(std::uint64_t round, std::size_t layer) {
  std::vector<std::uint64_t> values(kLayerBytes / sizeof(std::uint64_t));
  std::ranges::generate(values, std::mt19937_64(round * kLayers + layer));
  return values;
}

class Client {
 public:
  Client(const dts::Engine& engine, std::string_view address, std::string key)
      : region_(engine.context().register_region(memory_).value()),
        server_(engine.connect(address).value()),
        key_(std::move(key)) {}

  void store(std::uint64_t round) {
    const dts::RemoteSlice entry = ask("put");
    std::vector<dts::Batch> batches;
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      std::ranges::copy(compute(round, layer), values_of(layer).begin());
      batches.push_back(start(dts::Operation::Kind::kWrite, layer, entry));
    }
    for (dts::Batch& batch : batches) batch.wait().value();
    server_.send("commit " + key_).value();
  }

  void load(std::uint64_t round) {
    const dts::RemoteSlice entry = ask("get");
    std::ranges::fill(memory_, 0);
    dts::Batch next = start(dts::Operation::Kind::kRead, 0, entry);
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      next.wait().value();
      if (layer + 1 < kLayers) next = start(dts::Operation::Kind::kRead, layer + 1, entry);
      if (!std::ranges::equal(values_of(layer), compute(round, layer)))
        throw std::runtime_error("layer " + std::to_string(layer) + " is wrong");
    }
  }

  std::string path() const { return server_.info().value().path; }

 private:
  dts::RemoteSlice ask(const std::string& verb) {
    server_.send(verb + ' ' + key_).value();
    const dts::Message reply = server_.receive().value();
    if (reply.bytes().empty())
      throw std::runtime_error(verb + ": the cache has no such entry or room");
    return dts::RemoteSlice::decode(reply.bytes()).value();
  }

  // One operation for each page, since an inference engine's pages do not lie side by side.
  dts::Batch start(dts::Operation::Kind kind, std::size_t layer, const dts::RemoteSlice& entry) {
    std::vector<dts::Operation> pages;
    for (std::size_t at = layer * kLayerBytes; pages.size() < kPagesPerLayer; at += kPageBytes) {
      const dts::Buffer page = region_.buffer(at, kPageBytes);
      pages.push_back(kind == dts::Operation::Kind::kWrite
                          ? dts::Operation::write(page, entry.cut(at))
                          : dts::Operation::read(page, entry.cut(at)));
    }
    return server_.submit(pages).value();
  }

  std::span<std::uint64_t> values_of(std::size_t layer) {
    const std::size_t count = memory_.size() / kLayers;
    return std::span(memory_).subspan(layer * count, count);
  }

  std::vector<std::uint64_t> memory_ =
      std::vector<std::uint64_t>(kEntryBytes / sizeof(std::uint64_t));
  dts::Region region_;
  dts::Connection server_;
  std::string key_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: kvclient ADDRESS:PORT KEY\n";
    return 2;
  }
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stopped = 1; });
  Client client(dts::Engine::create().value(), argv[1], argv[2]);
  std::string path;
  std::uint64_t round = 0;
  for (; stopped == 0; ++round) {
    const std::string began_on = client.path();
    client.store(round);
    client.load(round);
    if (std::exchange(path, began_on) != began_on) std::cout << "verified on " << path << std::endl;
  }
  std::cout << round << " rounds verified\n";
} catch (const std::exception& failure) {
  std::cerr << "kvclient: " << failure.what() << '\n';
  return 1;
}
