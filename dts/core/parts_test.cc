// The core's small parts. The simulator tests the rest.
#include <gtest/gtest.h>

#include "dts/core/ack_pacer.h"
#include "dts/core/event_queue.h"

namespace dts::core {
namespace {

void push(EventQueue& queue, std::uint64_t id) {
  queue.room_for(1)->id = id;
  queue.push_filled(1);
}

TEST(EventQueue, TakenEventsStayPutWhileItGrows) {
  EventQueue queue;
  push(queue, 7);
  const std::span<const Event> taken = queue.take();
  for (std::uint64_t id = 0; id < 1000; ++id) push(queue, id);
  ASSERT_EQ(taken.size(), 1U);
  EXPECT_EQ(taken[0].id, 7U);
  std::uint64_t next = 0;
  for (const Event& event : queue.take()) EXPECT_EQ(event.id, next++);
  EXPECT_EQ(next, 1000U);
  EXPECT_TRUE(queue.empty());
}

class Pacing : public testing::Test {
 protected:
  Pacing() {
    Limits limits;
    limits.depth = 64;
    limits.message_buffer = 64 << 10;
    pacer.set_limits(limits, limits);
    pacer.on_sent({10, 10}, 1000, sent_at);
  }

  const TimePoint sent_at = TimePoint() + std::chrono::seconds(1);
  AckPacer pacer;
};

TEST_F(Pacing, ALoneAcknowledgementKeepsItsDistance) {
  EXPECT_FALSE(pacer.is_due({11, 11}, 1064, sent_at));
  pacer.hold(sent_at);
  EXPECT_EQ(pacer.deadline(), sent_at + AckPacer::kInterval);
  EXPECT_TRUE(pacer.is_due({11, 11}, 1064, pacer.deadline()));
  pacer.set_slack(std::chrono::milliseconds(1));
  EXPECT_EQ(pacer.deadline(), sent_at + AckPacer::kInterval + std::chrono::milliseconds(1));
  EXPECT_TRUE(pacer.is_due({11, 11}, 1064, sent_at + AckPacer::kInterval));
}

TEST_F(Pacing, ADelayCountsFromTheFirstMessageThatIsOwed) {
  constexpr Duration kDelay = std::chrono::milliseconds(1);
  const TimePoint first = sent_at + std::chrono::seconds(1);
  pacer.set_delay(kDelay);
  pacer.hold(first);
  pacer.hold(first + kDelay / 2);
  EXPECT_FALSE(pacer.is_due({12, 12}, 1128, first + kDelay / 2));
  EXPECT_TRUE(pacer.wants_ride(first));
  EXPECT_EQ(pacer.deadline(), first + kDelay);
  EXPECT_TRUE(pacer.is_due({12, 12}, 1128, first + kDelay));
}

TEST_F(Pacing, AQuarterOfThePeersRoomEndsTheWait) {
  EXPECT_FALSE(pacer.is_due({25, 25}, 1000, sent_at));
  EXPECT_TRUE(pacer.is_due({26, 26}, 1000, sent_at));
  EXPECT_TRUE(pacer.is_due({11, 11}, 1000 + (16 << 10), sent_at));
}

TEST_F(Pacing, TheEndOfABacklogIsToldAtOnce) {
  pacer.on_sent({20, 10}, 2000, sent_at);
  EXPECT_FALSE(pacer.is_due({20, 10}, 2000, sent_at));
  EXPECT_TRUE(pacer.is_due({20, 11}, 2000, sent_at));
}

}  // namespace
}  // namespace dts::core
