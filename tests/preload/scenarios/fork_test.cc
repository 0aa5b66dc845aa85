// A fork while registered memory shares its pages with ordinary data. It runs over TCP, or over the
// path whose keys DTS_TEST_PATH gives, such as "transport: roce, interface: eth0".
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "tests/host/rig.h"

namespace dts::test {
namespace {

constexpr std::size_t kNeighbourBytes = 101;
constexpr std::size_t kRegionBytes = 300'007;

Config config() {
  Config made = config_of("paths: [{name: tcp, transport: tcp}]");
  if (const char* path = std::getenv("DTS_TEST_PATH")) {
    const std::string yaml = "paths: [{name: direct, " + std::string(path) + "}]";
    made.paths.insert(made.paths.begin(), config_of(yaml).paths.at(0));
    made.require = made.paths[0].transport;
    made.connect_timeout = std::chrono::seconds(30);
    made.detect_floor = std::chrono::seconds(5);  // Both ends may share one emulated core.
  }
  return made;
}

std::span<std::byte> middle_of(Bytes& block) {
  return std::span(block).subspan(kNeighbourBytes, kRegionBytes);
}

// Returns whether both neighbours held `was`.
bool change_neighbours(Bytes& block, int was, int now) {
  bool held = true;
  for (const auto side :
       {std::span(block).first(kNeighbourBytes), std::span(block).last(kNeighbourBytes)}) {
    held &= std::ranges::count(side, static_cast<std::byte>(was)) == kNeighbourBytes;
    std::ranges::fill(side, static_cast<std::byte>(now));
  }
  return held;
}

using Fork = Rig;

TEST_F(Fork, AChildMayTouchTheNeighboursOfARegionInUse) {
  End& client = add_end(config());
  End& server = add_end(config());
  connect(client, server.worker->listen(address_of("127.0.0.1:0")).value().address, server);
  Bytes& source = keep(Bytes(kRegionBytes + 2 * kNeighbourBytes));
  Bytes& target = keep(source);
  Region local = client.context.register_region(middle_of(source)).value();
  Region shared = server.context.register_region(middle_of(target)).value();
  const RemoteSlice remote = RemoteSlice::decode(shared.share().encode()).value();

  for (int round = 0; round < 6; ++round) {
    const Bytes bytes = pattern(kRegionBytes, round);
    std::ranges::copy(bytes, middle_of(source).begin());
    client.post(Operation::write(local.buffer(), remote));
    client.poll({});
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    // The parent's writes matter too: they would move it off the pages that the device has pinned.
    const int mark = child == 0 ? 0xff : round + 1;
    const bool held =
        change_neighbours(source, round, mark) && change_neighbours(target, round, mark);
    if (child == 0) _exit(held ? 0 : 1);
    EXPECT_TRUE(held);
    EXPECT_EQ(next(client, Kind::kDone).status, Errc::kOk);
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(std::ranges::equal(middle_of(target), bytes)) << "round " << round;
  }
  EXPECT_EQ(client.info().paths[0].state, PathState::kActive);
}

}  // namespace
}  // namespace dts::test
