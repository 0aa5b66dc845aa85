// Fills a range of blocks with new data, reads them back and compares every byte, over and over
// until SIGINT or SIGTERM. Any error ends it with status 1.
#include <atomic>
#include <charconv>
#include <csignal>
#include <deque>
#include <iostream>
#include <random>
#include <string>

#include "dts/dts.h"
#include "protocol.h"

namespace blockstore {
namespace {

class ShardClient {
 public:
  ShardClient(const dts::Engine& engine, std::string_view address)
      : region_(engine.context().register_region(data_, {.rights = dts::Rights::kWrite}).value()),
        connection_(engine.connect(address).value()),
        staging_(dts::RemoteSlice::decode(connection_.receive().value().bytes()).value()) {}

  void put(std::uint32_t block, const Block& data) {
    data_ = data;
    connection_.write(region_.buffer(), staging_).value();
    ask({Verb::kPut, block});
  }

  // The server's one-sided write is in place before its reply arrives.
  Block get(std::uint32_t block) {
    ask({Verb::kGet, block, region_.share()});
    return data_;
  }

  dts::ConnectionInfo info() const { return connection_.info().value(); }

 private:
  void ask(const Request& request) {
    connection_.send(request.encode()).value();
    const std::string reply(connection_.receive().value().text());
    if (reply != kOk) throw std::runtime_error("the server says: " + reply);
  }

  Block data_{};
  dts::Region region_;
  dts::Connection connection_;
  dts::RemoteSlice staging_;
};

// The contents differ for each block and pass, so the comparison catches stale or misplaced data.
Block contents(std::uint32_t block, std::uint64_t pass) {
  std::mt19937_64 random(pass << 32 | block);
  Block data;
  std::ranges::generate(data, [&] { return static_cast<std::byte>(random()); });
  return data;
}

// Blocks are assigned to the shards round-robin.
void verify(std::deque<ShardClient>& shards, std::uint32_t first, std::uint32_t end,
            std::uint64_t pass) {
  const std::size_t count = shards.size();
  for (std::uint32_t block = first; block < end; ++block) {
    shards[block % count].put(block / count, contents(block, pass));
  }
  for (std::uint32_t block = first; block < end; ++block) {
    if (shards[block % count].get(block / count) != contents(block, pass)) {
      throw std::runtime_error("block " + std::to_string(block) + " is wrong");
    }
  }
}

std::uint32_t number(std::string_view text) {
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end()) return value;
  throw std::runtime_error("not a block number: " + std::string(text));
}

std::atomic<bool> stopping = false;

}  // namespace
}  // namespace blockstore

int main(int argc, char** argv) try {
  using namespace blockstore;
  if (argc < 4) throw std::runtime_error("usage: blockclient FIRST_BLOCK END_BLOCK ADDRESS...");
  const std::uint32_t first = number(argv[1]);
  const std::uint32_t end = number(argv[2]);
  if (end <= first) throw std::runtime_error("END_BLOCK must be above FIRST_BLOCK");

  const auto engine = dts::Engine::create().value();
  std::deque<ShardClient> shards;
  for (const char* address : std::span(argv + 3, argc - 3)) shards.emplace_back(engine, address);

  for (const int ending : {SIGINT, SIGTERM}) std::signal(ending, [](int) { stopping = true; });
  std::uint64_t passes = 0;
  do {
    verify(shards, first, end, passes);
    if (++passes == 1) std::cout << "first pass verified" << std::endl;
  } while (!stopping);

  std::cout << passes * (end - first) << " blocks verified\n";
  for (const ShardClient& shard : shards) {
    const dts::ConnectionInfo info = shard.info();
    std::cout << info.peer.to_string() << " on " << info.path << " after " << info.switch_count
              << " switches\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
