// The router alone, on made-up time, with dials that have no socket.
#include "dts/cm/dial_router.h"

#include <gtest/gtest.h>

#include <array>
#include <new>

namespace dts::runtime {
namespace {

using namespace std::chrono_literals;

class DialRouterTest : public testing::Test {
 protected:
  struct Worker {
    DialRouter::Member* member = nullptr;
    Room room = Room::kFree;
    bool woken = false;
  };

  void SetUp() override {
    ASSERT_TRUE(init_secrets());
    for (Worker& worker : workers) {
      worker.member = &router.add_member([this, &worker] {
        if (out_of_memory) throw std::bad_alloc();
        worker.woken = true;
      });
      token = router.start_listening(*worker.member);
    }
    router.add_session(kSessionOfA, *a.member);
    router.add_session(kSessionOfB, *b.member);
  }

  void add_hello(std::uint64_t listener = 0) {
    router.add({Fd(), Hello{.listener = listener}.encode(), {}}, now);
  }
  void add_ask(std::uint64_t session, std::uint64_t serial = 0) {
    router.add({Fd(), SessionRequest{RequestKind::kAsk, session, 0, serial}.encode({}), {}}, now);
  }
  // Returns the requests that the worker takes in one poll.
  std::vector<Bytes> poll(Worker& worker) {
    std::vector<Bytes> taken;
    if (!std::exchange(worker.woken, false)) return taken;
    const auto room_for = [&](ByteView /*request*/) { return worker.room; };
    while (const auto dial = router.take(*worker.member, room_for, now)) {
      taken.emplace_back(dial->request().begin(), dial->request().end());
    }
    return taken;
  }
  void wait(Duration time) {
    now += time;
    router.review(now);
  }
  bool accepts() const { return router.has_room(now); }

  static constexpr std::uint64_t kSessionOfA = 1;
  static constexpr std::uint64_t kSessionOfB = 2;

  DialRouter router;
  std::array<Worker, 3> workers;
  Worker& a = workers[0];
  Worker& b = workers[1];
  Worker& c = workers[2];
  std::uint64_t token = 0;
  bool out_of_memory = false;
  TimePoint now{1h};
};

TEST_F(DialRouterTest, WorkersTakeTurnsHoweverFastTheyPoll) {
  for (int i = 0; i < 30; ++i) add_hello(i % 2 == 0 ? token : 0);
  for (Worker& worker : workers) EXPECT_EQ(poll(worker).size(), 10);
  EXPECT_FALSE(router.review(now));
}

TEST_F(DialRouterTest, ABusyWorkerDelaysOneHelloAndThenLosesItsTurnsUntilItPolls) {
  add_hello();
  EXPECT_FALSE(b.woken || c.woken);
  wait(50ms);
  EXPECT_EQ(poll(c).size(), 1);
  EXPECT_EQ(poll(b).size(), 0);
  for (int i = 0; i < 4; ++i) add_hello();
  EXPECT_EQ(poll(b).size(), 2);
  EXPECT_EQ(poll(c).size(), 2);
  EXPECT_EQ(poll(a).size(), 0);
  add_hello();
  EXPECT_EQ(poll(a).size(), 1);
}

TEST_F(DialRouterTest, WithNoFreeRoomAHelloGoesToTheBestThatThereIs) {
  a.room = c.room = Room::kNone;
  b.room = Room::kContested;
  add_hello();
  for (Worker* worker : {&a, &b, &c, &a}) EXPECT_EQ(poll(*worker).size(), 0);
  EXPECT_EQ(poll(b).size(), 1);
}

TEST_F(DialRouterTest, AHelloWaitsForABusyWorkerOrForRoomElsewhere) {
  b.room = c.room = Room::kNone;
  add_hello();
  for (int i = 0; i < 10; ++i) {
    wait(1s);
    EXPECT_EQ(poll(b).size() + poll(c).size(), 0);
  }
  c.room = Room::kFree;
  wait(1s);
  EXPECT_EQ(poll(c).size(), 1);
}

TEST_F(DialRouterTest, AHelloOutlivesTheWorkerThatItWasOfferedTo) {
  add_hello();
  router.remove_session(kSessionOfA);
  router.remove_member(*a.member);
  wait(1ms);
  EXPECT_EQ(poll(b).size(), 1);
}

TEST_F(DialRouterTest, TheTokenLastsUntilNoWorkerListens) {
  router.stop_listening(*a.member);
  router.stop_listening(*b.member);
  EXPECT_EQ(router.start_listening(*a.member), token);
  add_hello();
  router.stop_listening(*a.member);
  router.stop_listening(*c.member);
  EXPECT_FALSE(router.review(now));
  EXPECT_EQ(router.refusal_of(Hello{}.encode()), Reply::kNotListening);
  EXPECT_NE(router.start_listening(*a.member), token);
}

TEST_F(DialRouterTest, AWakeUpThatRanOutOfMemoryIsRepeated) {
  out_of_memory = true;
  add_hello();
  add_ask(kSessionOfB);
  EXPECT_TRUE(router.review(now));
  out_of_memory = false;
  wait(1ms);
  EXPECT_EQ(poll(a).size(), 1);
  EXPECT_EQ(poll(b).size(), 1);
}

TEST_F(DialRouterTest, RequestsForABusyOwnerAreBoundedAndHoldUpNoOther) {
  std::uint64_t limit = 0;
  while (accepts()) add_ask(kSessionOfA, limit++);
  EXPECT_LE(limit, 1024);
  wait(50ms);
  EXPECT_TRUE(accepts());
  add_ask(kSessionOfA, 5000);  // Closed, because the oldest has not had its time.
  add_ask(kSessionOfB);
  EXPECT_EQ(poll(b).size(), 1);
  wait(1s);
  add_ask(kSessionOfA, 6000);  // Takes the place of the oldest.

  const std::vector<Bytes> taken = poll(a);
  ASSERT_EQ(taken.size(), limit);
  EXPECT_EQ(SessionRequest::decode(taken.front())->generation, 1);
  EXPECT_EQ(SessionRequest::decode(taken.back())->generation, 6000);
}

TEST_F(DialRouterTest, AtTheLimitOfHellosTheOldestGivesWayUnlessEveryWorkerIsBusy) {
  std::size_t limit = 0;
  for (; accepts(); ++limit) add_hello();
  EXPECT_LE(limit, 1024);
  wait(50ms);
  wait(1s);
  EXPECT_FALSE(accepts());

  router.stop_listening(*c.member);
  EXPECT_EQ(poll(c).size(), 0);
  EXPECT_FALSE(accepts());  // Or each old HELLO could let in many new ones.
  wait(1ms);
  EXPECT_TRUE(accepts());  // The idle worker may be waiting for a JOIN.
  add_hello(token);
  EXPECT_FALSE(accepts());
  const std::vector<Bytes> taken = poll(a);
  ASSERT_EQ(taken.size(), limit);
  EXPECT_EQ(Hello::decode(taken.back())->listener, token);
}

}  // namespace
}  // namespace dts::runtime
