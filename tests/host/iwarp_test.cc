// A config with an iWARP path, on a host that has no device for it.
#include <unistd.h>

#include "tests/host/rig.h"

namespace dts::test {
namespace {

using WithoutIwarp = Rig;

TEST_F(WithoutIwarp, ThePathIsSkippedAndSaysHowToGetADevice) {
  if (access("/sys/module/iw_cm", F_OK) == 0) GTEST_SKIP() << "this host may have an iWARP device";
  const Config config =
      config_of("paths: [{name: soft, transport: iwarp}, {name: tcp, transport: tcp}]");
  End& client = add_end(config);
  End& server = add_end(config);
  connect(client, server.worker->listen(address_of("127.0.0.1:0")).value().address, server);
  expect_message_passes(client, server);

  const ConnectionInfo info = client.info();
  EXPECT_EQ(info.paths[1].state, PathState::kActive);
  const Error& problem = info.paths[0].problem;
  EXPECT_EQ(problem.code, Errc::kNoDevice);
  EXPECT_NE(problem.message.find("rdma link add siw0 type siw"), std::string::npos)
      << problem.message;
}

}  // namespace
}  // namespace dts::test
