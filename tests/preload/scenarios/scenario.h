// Runs a test's roles, each in a fresh copy of this program, with or without the shim.
//
// Streams move to two TCP paths on loopback, or over those that DTS_TEST_PATHS gives as a
// YAML list. They must be named `fast` and `spare`.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/preload/scenarios/role.h"

namespace dts::scenario {

// How to start one role's process, and how it should end.
struct ProcessOptions {
  bool shimmed = true;
  std::string config = "dts.yaml";
  bool may_unshare = true;           // Without namespaces, local sockets have aliases.
  std::vector<std::string> wrapper;  // A command to run it under.
  int status = 0;                    // As waitpid() should give it.
};

class Scenario : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // The roles are lambdas that capture nothing. A failed expectation in either, or in a process
  // that it starts, fails the test. Returns what they printed, once all of those have ended.
  template <typename Server, typename Client>
  std::string run(Server /*unused*/, Client /*unused*/) {
    return run_by_id(kRoleId<Server>, kRoleId<Client>);
  }

  // The working directory is the test's own, with `key` and `dts.yaml` in it.
  static void write_file(const std::string& name, const std::string& text);
  static void write_config(const std::string& name, const std::string& key = "key",
                           const std::string& spin = "50us",
                           const std::string& more = "detect_floor: 5s");

  ProcessOptions server;
  ProcessOptions client;
  bool expects_protection = true;  // If both are shimmed.
  int chosen = 0;                  // What variant() returns in the roles.

 private:
  std::string run_by_id(int server_role, int client_role);
  pid_t start(const ProcessOptions& options, int role, int sync_fd, int output) const;

  std::string directory_;
};

// The same roles must pass with the shim at both ends, with and without namespaces, at one end, and
// at neither.
class ScenarioInEveryMode : public Scenario, public testing::WithParamInterface<std::string> {
 public:
  static auto modes() { return testing::Values("relayed", "aliased", "plain", "kernel"); }
  static std::string name(const testing::TestParamInfo<std::string>& info) { return info.param; }

 protected:
  ScenarioInEveryMode() {
    server.shimmed = GetParam() == "relayed" || GetParam() == "aliased";
    server.may_unshare = client.may_unshare = GetParam() != "aliased";
    client.shimmed = GetParam() != "kernel";
  }
};

}  // namespace dts::scenario
