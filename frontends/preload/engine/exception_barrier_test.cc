#include "frontends/preload/engine/exception_barrier.h"

#include <gtest/gtest.h>

#include <new>
#include <string>

namespace dts::preload {
namespace {

struct Starved final : EngineApi, ShimApi {
  Settings settings() const override { return {}; }
  bool start(int) override { return true; }
  std::span<const EngineEvent> wait(Duration) override {
    return ++calls, std::span<const EngineEvent>();
  }
  void start_upgrade(UpgradeId, const Endpoints&) override { ++calls; }
  void watch(UpgradeId, int) override { ++calls; }
  void send(UpgradeId, const Message&) override { throw std::bad_alloc(); }
  void hang_up(UpgradeId) override { ++calls; }
  void release(UpgradeId, bool) override { ++calls; }
  void unwatch(UpgradeId) override { ++calls; }
  bool link_in_doubt(UpgradeId) override { return true; }
  bool flushing() const override { return true; }
  void show(std::span<const Listed>) override { ++calls; }
  void retire() override { ++calls; }

  void mark_thread() override {}
  void say(std::string_view line) override { said += line; }
  const char* variable(std::string_view) override { return nullptr; }

  int calls = 0;
  std::string said;
};

TEST(ExceptionBarrier, AnExceptionLosesEveryDealAndHoldsUpNoExit) {
  Starved starved;
  ExceptionBarrier bulkhead(starved, starved);
  EXPECT_TRUE(bulkhead.wait({}).empty());
  EXPECT_TRUE(bulkhead.flushing());

  bulkhead.send(1, {});
  bulkhead.release(1, true);
  const auto news = bulkhead.wait({});
  ASSERT_EQ(news.size(), 1U);
  EXPECT_EQ(news[0].kind, EngineApi::EngineEvent::Kind::kBroken);
  EXPECT_FALSE(bulkhead.flushing());
  EXPECT_EQ(starved.calls, 1);
  EXPECT_EQ(starved.said, "std::bad_alloc");
}

}  // namespace
}  // namespace dts::preload
