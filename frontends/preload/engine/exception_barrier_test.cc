#include "frontends/preload/engine/exception_barrier.h"

#include <gtest/gtest.h>

#include <new>
#include <string>

namespace dts::preload {
namespace {

struct FailingEngine final : EngineApi, ShimApi {
  Settings settings() const override { return {}; }
  bool start(int) override { return true; }
  std::span<const EngineEvent> wait(Duration) override {
    return ++calls, std::span<const EngineEvent>();
  }
  void start_upgrade(UpgradeId, const Endpoints&) override { ++calls; }
  void watch(UpgradeId, int) override { ++calls; }
  void send(UpgradeId, const StreamMessage&) override { throw std::bad_alloc(); }
  void disconnect(UpgradeId) override { ++calls; }
  void release(UpgradeId, bool) override { ++calls; }
  void unwatch(UpgradeId) override { ++calls; }
  bool path_in_doubt(UpgradeId) override { return true; }
  bool flushing() const override { return true; }
  void show_sockets(std::span<const ListedSocket>) override { ++calls; }
  void remove_stats_file() override { ++calls; }

  void mark_thread() override {}
  void log_line(std::string_view line) override { logged += line; }
  const char* variable(std::string_view) override { return nullptr; }

  int calls = 0;
  std::string logged;
};

TEST(ExceptionBarrier, AnExceptionLosesEveryUpgradeAndHoldsUpNoExit) {
  FailingEngine engine;
  ExceptionBarrier barrier(engine, engine);
  EXPECT_TRUE(barrier.wait({}).empty());
  EXPECT_TRUE(barrier.flushing());

  barrier.send(1, {});
  barrier.release(1, true);
  const auto events = barrier.wait({});
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(events[0].kind, EngineEvent::Kind::kBroken);
  EXPECT_FALSE(barrier.flushing());
  EXPECT_EQ(engine.calls, 1);
  EXPECT_EQ(engine.logged, "std::bad_alloc");
}

}  // namespace
}  // namespace dts::preload
