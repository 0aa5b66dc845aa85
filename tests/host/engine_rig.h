// Two engines with a connection between them. It runs over TCP, or over the path whose keys
// DTS_TEST_PATH gives, such as "transport: roce, interface: eth0".
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <thread>

#include "dts/dts.h"

namespace dts::test {

inline constexpr std::chrono::seconds kPatience(60);

// Heartbeats are rare, so that none can make up for a missed wake-up.
inline Context make_context() {
  const char* const keys = std::getenv("DTS_TEST_PATH");
  Config config =
      Config::parse("paths: [{name: only, " + std::string(keys ? keys : "transport: tcp") +
                    "}]\nqueue_depth: 16\nheartbeat: 1h\nconnect_timeout: 1min\n"
                    "session_timeout: 2h")
          .value();
  return Context::create(config).value();
}
inline Engine make_engine() { return Engine::create(make_context()).value(); }

template <typename T>
bool says(const Result<T>& result, std::string_view words) {
  return !result && result.error().message.find(words) != std::string::npos;
}

// Makes no call of dts. It fails the test after kPatience.
template <typename Condition>
void spin_until(Condition condition) {
  const auto limit = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    ASSERT_LT(std::chrono::steady_clock::now(), limit);
    std::this_thread::yield();
  }
}

class EngineRig : public testing::Test {
 protected:
  std::string next_text() { return std::string(server.receive(kPatience).value().text()); }

  std::string target = std::string(1 << 20, '-');
  std::string source = std::string(target.size(), 's');
  Engine near = make_engine();
  Engine far = make_engine();
  Region shared = far.context().register_region(target).value();
  Region local = near.context().register_region(source).value();
  RemoteSlice slice = shared.share();
  Listener listener = far.listen("127.0.0.1:0").value();
  Connection client = near.connect(listener.address(), kPatience).value();
  Connection server = listener.accept(kPatience).value();
};

}  // namespace dts::test
