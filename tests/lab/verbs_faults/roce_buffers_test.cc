// The windows and pooled buffers of RoCE links, with and without a shared receive queue. It runs as
// root in a lab guest, with both ends on rxe0.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "tests/conformance/rig.h"
#include "tests/lab/verbs_faults/faults.h"
#include "transports/verbs/roce.h"

namespace dts::conformance {
namespace {

namespace faults = verbs_faults;
using transport::Segment;

constexpr std::size_t kRestingWindow = 15;
constexpr int kFewLinks = 8;  // Later ones rest with a window of one.

struct Pair {
  explicit Pair(LinkHarness& harness) {
    auto links = harness.connect(a, b);
    a.adopt(std::move(links.a));
    b.adopt(std::move(links.b));
  }
  Endpoint a;
  Endpoint b;
  Frames sent;
};

// Has the pools run short of locked memory, as a process that is not root.
class SmallMemlock {
 public:
  explicit SmallMemlock(rlim_t bytes) {
    EXPECT_EQ(getrlimit(RLIMIT_MEMLOCK, &before_), 0);
    const rlimit small{bytes, before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &small), 0);
    EXPECT_EQ(seteuid(65534), 0);
  }
  ~SmallMemlock() {
    EXPECT_EQ(seteuid(0), 0);
    EXPECT_EQ(setrlimit(RLIMIT_MEMLOCK, &before_), 0);
  }

 private:
  rlimit before_{};
};

// The parameter says whether the device has shared receive queues.
class RoceBuffers : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override { faults::hide_srq(!GetParam()); }
  void TearDown() override {
    pairs_.clear();
    rig_.reset();
    memlock_.reset();
    EXPECT_EQ(faults::live().total(), 0) << faults::report();
  }

  void start(int pairs) {
    rig_.emplace(
        std::make_unique<TransportHarness>(transport::make_roce_transport(), transport::PathSpec{},
                                           Address::parse_host(std::getenv("SELF0")).value()));
    for (int i = 0; i < pairs; ++i) pairs_.emplace_back(rig_->harness());
    EXPECT_EQ(faults::live().srqs != 0, GetParam());
  }

  // Sends one small frame in each SEND until the window is full, and returns how many.
  static std::size_t fill_window(Pair& pair) {
    for (std::size_t count = 0;; ++count) {
      const Frame frame = make_frame(8, 8, pair.sent.size());
      if (!pair.a.send(frame)) return count;
      pair.a.flush();
      pair.sent.push_back(frame);
    }
  }

  // A probe waits behind any SEND that has found no receive.
  void expect_probe_answered_unpolled(Pair& pair) {
    const std::size_t before = pair.a.probes_answered;
    pair.a.probe();
    rig_->run_until(
        "the probe", [&] { return pair.a.probes_answered > before || pair.a.failure; }, End::kA);
    EXPECT_FALSE(pair.a.failure);
  }

  void expect_arrival(Pair& pair) {
    rig_->run_until("the frames", [&] {
      return pair.b.frames.size() >= pair.sent.size() || pair.a.failure || pair.b.failure;
    });
    EXPECT_TRUE(pair.b.frames == pair.sent);
  }

  // Every pair sends that many frames, as fast as its link takes them.
  void stream(std::size_t count, std::size_t payload_size) {
    const std::size_t end = pairs_.front().sent.size() + count;
    rig_->run_until("room for every frame", [&] {
      bool done = true;
      for (Pair& pair : pairs_) {
        while (pair.sent.size() < end) {
          Frame frame = make_frame(20, payload_size, pair.sent.size());
          if (!pair.a.send(frame)) break;
          pair.sent.push_back(std::move(frame));
        }
        pair.a.flush();
        done &= pair.sent.size() >= end;
      }
      return done;
    });
    for (Pair& pair : pairs_) expect_arrival(pair);
  }

  // An average, because a buffer that is no longer promised stays posted until a SEND fills it.
  double receives_of_a_link_at_rest() {
    constexpr int kPairs = 16;
    start(kFewLinks);
    const long before = faults::posts().receives_waiting;
    for (int i = 0; i < kPairs; ++i) {
      Pair& pair = pairs_.emplace_back(rig_->harness());
      fill_window(pair);
      expect_arrival(pair);
      rig_->settle();
    }
    return static_cast<double>(faults::posts().receives_waiting - before) / (2 * kPairs);
  }

  std::optional<SmallMemlock> memlock_;
  std::optional<Rig> rig_;
  std::deque<Pair> pairs_;
};

TEST_P(RoceBuffers, AWindowGrowsWithUseAndItsMemoryGoesAtRest) {
  start(kFewLinks);
  Pair& pair = pairs_.back();
  rig_->settle();
  const int regions_at_rest = faults::live().mrs;
  EXPECT_EQ(fill_window(pair), 1U);
  expect_arrival(pair);
  rig_->run_until("a large window", [&] { return fill_window(pair) > kRestingWindow; });
  expect_arrival(pair);
  EXPECT_GT(faults::live().mrs, regions_at_rest);

  // A posted buffer is free only once a SEND has filled it, for which heartbeats suffice.
  TimePoint next_beat = Clock::now();
  rig_->run_until("the memory to go", [&] {
    if (Clock::now() >= next_beat && pair.a.send(make_frame(8, 8, pair.sent.size()))) {
      pair.sent.push_back(make_frame(8, 8, pair.sent.size()));
      pair.a.flush();
      next_beat = Clock::now() + std::chrono::milliseconds(200);
    }
    return faults::live().mrs <= regions_at_rest;
  });
  expect_arrival(pair);
  EXPECT_LT(fill_window(pair), 7U);
  expect_arrival(pair);
}

TEST_P(RoceBuffers, EveryPromisedSlotIsThereWhileTheWorkerIsNotPolled) {
  start(2 * kFewLinks);
  for (int round = 0; round < 8; ++round) {
    for (Pair& pair : pairs_) fill_window(pair);
    for (Pair& pair : pairs_) expect_probe_answered_unpolled(pair);
    for (Pair& pair : pairs_) expect_arrival(pair);
  }
}

// Both ends fill their windows. A has then sent data and an update on each link, and B takes all of
// those while it is not polled.
TEST_P(RoceBuffers, ALinkThatHasRestedHasASlotForItsNextUpdate) {
  start(4 * kFewLinks);
  for (int round = 0; round < 3; ++round) {
    stream(1, 8);
    rig_->settle();
    for (Pair& pair : pairs_) {
      while (pair.b.send(make_frame(8, 8, 0))) pair.b.flush();
      fill_window(pair);
    }
    settle(rig_->harness(), End::kA);
    for (Pair& pair : pairs_) expect_probe_answered_unpolled(pair);
    for (Pair& pair : pairs_) expect_arrival(pair);
  }
}

TEST_P(RoceBuffers, ALinkAtRestHoldsOneReceiveOfASharedQueue) {
  EXPECT_NEAR(receives_of_a_link_at_rest(), GetParam() ? 1 : 2, 0.25);
}

TEST_P(RoceBuffers, ALinkAtRestKeepsTwoReceivesUnderAMemlockLimit) {
  memlock_.emplace(8 << 20);
  EXPECT_EQ(receives_of_a_link_at_rest(), 2);
}

TEST_P(RoceBuffers, BuffersThatAreLostWithAQueuePairAreReplaced) {
  start(1);
  for (int round = 0; round < 12; ++round) {
    SCOPED_TRACE(round);
    Pair doomed(rig_->harness());
    ASSERT_EQ(fill_window(doomed), kRestingWindow);
    expect_probe_answered_unpolled(doomed);
    doomed.b.destroy();
    faults::lose_receives(kRestingWindow);
    settle(rig_->harness(), End::kB);
    faults::lose_receives(0);

    Pair next(rig_->harness());
    for (Pair* pair : {&next, &pairs_.front()}) fill_window(*pair);
    for (Pair* pair : {&next, &pairs_.front()}) expect_probe_answered_unpolled(*pair);
    for (Pair* pair : {&next, &pairs_.front()}) expect_arrival(*pair);
  }
}

TEST_P(RoceBuffers, LinksThatComeAndGoLeaveNoMemoryBehind) {
  start(1);
  const auto come_and_go = [&](int count) {
    for (int i = 0; i < count; ++i) {
      Pair brief(rig_->harness());
      fill_window(brief);
      expect_arrival(brief);
      brief.a.fence();
      brief.b.fence();
      rig_->run_until("the fences", [&] { return brief.a.fenced && brief.b.fenced; });
      EXPECT_FALSE(brief.b.link->may_have_lost_puts());
    }
  };
  come_and_go(2);
  const int regions = faults::live().mrs;
  come_and_go(30);
  // End A receives almost nothing here, so a buffer stays in doubt for each of its links.
  EXPECT_LE(faults::live().mrs, regions + 5);
}

TEST_P(RoceBuffers, APeerThatOverrunsItsWindowFailsOnlyItsOwnLink) {
  start(2);
  Pair& faulty = pairs_.front();
  Pair& sound = pairs_.back();
  faults::repeat_next_send(80);
  ASSERT_TRUE(faulty.a.send(make_frame(8, 8, 0)));
  faulty.a.flush();
  settle(rig_->harness(), End::kA);
  fill_window(sound);
  settle(rig_->harness(), End::kA);
  rig_->run_until("the failure", [&] { return faulty.b.failure.has_value(); });
  EXPECT_EQ(faulty.b.failure->code, Errc::kProtocol);
  expect_arrival(sound);
  faulty.b.fence();
  rig_->run_until("the fence", [&] { return faulty.b.fenced; });
  fill_window(sound);
  expect_probe_answered_unpolled(sound);
  expect_arrival(sound);
}

TEST_P(RoceBuffers, LinksTakeTurnsWithOneSendBlockWhenMemoryIsShort) {
  memlock_.emplace(320 << 10);
  start(3);
  const int regions = faults::live().mrs;
  stream(40, 5000);
  EXPECT_EQ(faults::live().mrs, regions);
}

TEST_P(RoceBuffers, ManyLinksStreamWithoutFlushingInTurn) {
  start(2 * kFewLinks);
  stream(40, 8192);
  stream(40, 3000);
}

TEST_P(RoceBuffers, TheLargestFrameIsOneSendAndABurstSharesSendsAndADoorbell) {
  start(0);
  const auto cost_of = [&](const Frames& frames) {
    const faults::Posts before = faults::posts();
    for (const Frame& frame : frames) EXPECT_TRUE(rig_->a.send(frame));
    rig_->a.flush();
    return std::pair{faults::posts().sends - before.sends,
                     faults::posts().doorbells - before.doorbells};
  };
  EXPECT_EQ(cost_of({make_frame(transport::kHeaderBytesMax, rig_->payload_bytes_max(), 0)}),
            std::pair(1L, 1L));
  EXPECT_EQ(cost_of(make_frames(20, 1000)), std::pair(3L, 1L));
}

TEST_P(RoceBuffers, StagedPiecesTravelWhileLaterOnesAreCopied) {
  constexpr std::size_t kSize = 512 << 10;
  start(0);
  const Segment target = rig_->region(End::kB, Bytes(kSize));
  const Segment source = rig_->plain(pattern(kSize, 1));
  const auto [address, key] = rig_->b.link->remote_key(*target.memory).value();
  const long doorbells = faults::posts().doorbells;
  std::size_t pieces = 0;
  for (std::size_t offset = 0, size = 0; offset < kSize; offset += size, ++pieces) {
    size = rig_->a.put({source.data + offset, kSize - offset}, {address + offset, key});
    ASSERT_NE(size, 0U) << "with " << offset << " bytes in flight";
  }
  EXPECT_EQ(faults::posts().doorbells - doorbells, pieces - 1);
  rig_->a.flush();
  rig_->run_until("the puts", [&] { return rig_->a.direct_done == pieces; });
  EXPECT_TRUE(contents(target) == contents(source));
}

INSTANTIATE_TEST_SUITE_P(Rxe, RoceBuffers, testing::Bool(),
                         [](const auto& each) { return each.param ? "srq" : "no_srq"; });

}  // namespace
}  // namespace dts::conformance
