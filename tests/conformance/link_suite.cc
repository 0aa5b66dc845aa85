// What link.h promises about frames, failure and fences.
#include <algorithm>

#include "tests/conformance/rig.h"
#include "tests/conformance/suite.h"
#include "transports/frame_stream.h"

namespace dts::conformance {
namespace {

using transport::kHeaderBytesMax;
using transport::kPayloadBytesMax;
using transport::kPayloadBytesMin;
using FenceWhen = transport::Link::FenceWhen;

Frames frames_of_all_sizes(std::size_t payload_bytes_max, std::uint64_t seed) {
  Frames frames;
  for (std::size_t size = 1; size <= kHeaderBytesMax; ++size) {
    frames.push_back(make_frame(size, 0, seed++));
    frames.push_back(make_frame(size, size * 5, seed++));
  }
  for (std::size_t size = 2; size < payload_bytes_max && size <= 65536; size *= 2) {
    for (const std::size_t near : {size - 1, size, size + 1}) {
      frames.push_back(make_frame(1 + seed % kHeaderBytesMax, near, seed));
      ++seed;
    }
  }
  frames.push_back(make_frame(kHeaderBytesMax, payload_bytes_max, seed++));
  frames.push_back(make_frame(1, 0, seed));
  return frames;
}

std::size_t large_size(const Rig& rig) {
  return std::min<std::size_t>(rig.payload_bytes_max(), 100'000);
}

// Stops end B in the middle of a payload, if the link ever ends a poll there.
Frames start_long_payloads(Rig& rig) {
  Frames sent = make_frames(2, rig.payload_bytes_max());
  for (const Frame& frame : sent) {
    if (!rig.a.send(frame)) break;
  }
  rig.a.flush();
  rig.run_until("a header", [&] { return !rig.b.unfinished().empty() || !rig.b.frames.empty(); });
  return sent;
}

Bytes copy_of(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

TEST_P(LinkSuite, CapsAreWithinTheLimitsAndAgree) {
  const Rig rig(GetParam().make());
  EXPECT_GE(rig.payload_bytes_max(), kPayloadBytesMin);
  EXPECT_LE(rig.payload_bytes_max(), kPayloadBytesMax);
  EXPECT_EQ(rig.a.link->caps().direct, rig.b.link->caps().direct);
}

TEST_P(LinkSuite, FramesOfAllSizesArriveIntactAndInOrderBothWays) {
  Rig rig(GetParam().make());
  const Frames from_a = frames_of_all_sizes(rig.payload_bytes_max(), 0);
  const Frames from_b = frames_of_all_sizes(rig.b.link->caps().payload_bytes_max, 1000);
  rig.exchange(from_a, from_b);
  rig.settle();
  EXPECT_EQ(rig.b.frames, from_a);
  EXPECT_EQ(rig.a.frames, from_b);
}

TEST_P(LinkSuite, ALongOneWayRunNeedsNoReplies) {
  Rig rig(GetParam().make());
  const Frames sent = make_frames(2000, 24);
  rig.exchange({}, sent);
  EXPECT_EQ(rig.a.frames, sent);
}

TEST_P(LinkSuite, FramesWrittenInPlaceKeepTheirOrderAmongOthers) {
  Rig rig(GetParam().make());
  const Frames sent = make_frames(30, 40);
  for (std::size_t i = 0; i < sent.size(); ++i) {
    const Frame& frame = sent[i];
    const std::size_t size =
        transport::kFramePrefixBytes + frame.header.size() + frame.payload.size();
    const ByteSpan room = rig.a.link->frame_room(size);
    if (room.empty() || i % 3 == 2) {  // Room that is not committed takes nothing.
      ASSERT_TRUE(rig.a.send(frame));
      continue;
    }
    ASSERT_GE(room.size(), size);
    ByteWriter writer(room);
    transport::put_frame_prefix(writer, frame.header.size(), frame.payload.size());
    writer.put_bytes(frame.header);
    writer.put_bytes(frame.payload);
    rig.a.link->commit_frames(size);
  }
  rig.a.flush();
  rig.run_until("the frames", [&] { return rig.b.frames.size() >= sent.size(); });
  EXPECT_EQ(rig.b.frames, sent);
}

TEST_P(LinkSuite, OneFlushStartsEverythingTaken) {
  Rig rig(GetParam().make());
  rig.a.flush();
  const Frames sent = make_frames(3, 10);
  for (const Frame& frame : sent) ASSERT_TRUE(rig.a.send(frame));
  rig.a.flush();
  const auto arrived = [&] { return rig.b.frames.size() >= sent.size(); };
  rig.run_until("the frames, with the sender not polled", arrived, End::kB);
  rig.a.flush();
  rig.settle();
  EXPECT_EQ(rig.b.frames, sent);
}

TEST_P(LinkSuite, PayloadsLandInScatteredPieces) {
  Rig rig(GetParam().make());
  rig.a.piece_bytes = 7;
  rig.b.piece_bytes = 9001;
  const Frames small = make_frames(3, 1000);
  const Frames large = make_frames(3, large_size(rig));
  rig.exchange(large, small);
  EXPECT_EQ(rig.a.frames, small);
  EXPECT_EQ(rig.b.frames, large);
}

TEST_P(LinkSuite, ADiscardedPayloadSparesTheNextFrame) {
  Rig rig(GetParam().make());
  Frames expected;
  for (const std::size_t kept : {0, 1, 3000}) {
    rig.b.discard_from = kept;
    Frame frame = make_frame(8, large_size(rig), kept);
    const Frame next = make_frame(8, kept, kept + 1);
    rig.exchange({frame, next});
    std::fill(frame.payload.data() + kept, frame.payload.data() + large_size(rig), std::byte{0});
    expected.insert(expected.end(), {frame, next});
  }
  EXPECT_EQ(rig.b.frames, expected);
}

TEST_P(LinkSuite, SendKeepsNoReference) {
  Rig rig(GetParam().make());
  Frames sent;
  for (const std::size_t size : {std::size_t{8}, kPayloadBytesMin, rig.payload_bytes_max()}) {
    Frame frame = sent.emplace_back(make_frame(kHeaderBytesMax, size, size));
    rig.run_until("room", [&] { return rig.a.send(frame); });
    std::ranges::fill(frame.header, std::byte{0});
    std::ranges::fill(frame.payload, std::byte{0});
    rig.a.flush();
  }
  rig.run_until("the frames", [&] { return rig.b.frames.size() >= sent.size(); });
  EXPECT_EQ(rig.b.frames, sent);
}

TEST_P(LinkSuite, AFullLinkPushesBackAndThenReportsWritable) {
  Rig rig(GetParam().make());
  for (int round = 0; round < 2; ++round) {
    rig.b.frames.clear();
    const std::size_t writables = rig.a.writables;
    Frames sent = rig.fill();
    rig.run_until("on_writable", [&] { return rig.a.writables > writables; });
    sent.push_back(make_frame(3, 3, 3));
    rig.send({sent.back()});
    rig.run_until("the frames", [&] { return rig.b.frames.size() >= sent.size(); });
    EXPECT_EQ(rig.b.frames, sent);
  }
}

TEST_P(LinkSuite, AFullLinkStillReceives) {
  Rig rig(GetParam().make());
  rig.fill();
  const Frame frame = make_frame(4, 40, 0);
  ASSERT_TRUE(rig.b.send(frame));
  rig.b.flush();
  const auto arrived = [&] { return !rig.a.frames.empty(); };
  rig.run_until("the frame", arrived, End::kA);
  EXPECT_EQ(rig.a.frames, Frames{frame});
}

TEST_P(LinkSuite, TheHandlerMayChangeBetweenFrames) {
  Recorder second;
  Rig rig(GetParam().make());
  rig.b.after_frame = [&] { rig.b.link->set_handler(second); };
  second.after_frame = [&] { rig.b.link->set_handler(rig.b); };
  const Frames sent = {make_frame(4, 0, 0), make_frame(4, 100, 1), make_frame(4, 4000, 2),
                       make_frame(4, 0, 3), make_frame(4, 1, 4)};
  rig.send(sent);
  rig.run_until("the frames", [&] { return rig.b.frames.size() + second.frames.size() >= 5; });
  EXPECT_EQ(rig.b.frames, (Frames{sent[0], sent[2], sent[4]}));
  EXPECT_EQ(second.frames, (Frames{sent[1], sent[3]}));
}

TEST_P(LinkSuite, FramesFlushedBeforeAGentleFenceArrive) {
  Rig rig(GetParam().make());
  const Frames sent = make_frames(4, 500);
  rig.send(sent, make_frames(4, 500));  // End A is left with input that it has not read.
  rig.a.fence(FenceWhen::kAfterFlush);
  rig.run_until("on_fenced", [&] { return rig.a.fenced; });
  rig.a.destroy();
  rig.run_until("the frames", [&] { return rig.b.frames.size() >= sent.size() || rig.b.failure; });
  EXPECT_EQ(rig.b.frames, sent);
}

TEST_P(LinkSuite, ALinkWhoseGentleFenceWasGivenUpCanBeDestroyed) {
  Rig rig(GetParam().make());
  const Frames sent = make_frames(4, 500);
  rig.send(sent);
  rig.a.fence(FenceWhen::kAfterFlush);
  rig.a.link->give_up_fence();
  rig.a.destroy();
  rig.fence_and_wait(End::kB);
  EXPECT_TRUE(is_prefix(rig.b.frames, sent));
}

TEST_P(LinkSuite, AGentleFenceCanBeFinishedAtOnce) {
  Rig rig(GetParam().make());
  const Frames sent = make_frames(4, 500);
  rig.send(sent);
  rig.a.fence(FenceWhen::kAfterFlush);
  EXPECT_TRUE(rig.a.link->finish_fence());
  rig.a.destroy();
  rig.fence_and_wait(End::kB);
  EXPECT_TRUE(is_prefix(rig.b.frames, sent));
}

// A drill holds a link's reports back, so its owner may ask long after the link has gone.
TEST_P(LinkSuite, ALinkThatHasGoneStillKnowsItsCaps) {
  Rig rig(GetParam().make());
  const std::size_t before = rig.a.link->caps().payload_bytes_max;
  rig.fence_and_wait(End::kA);
  EXPECT_EQ(rig.a.link->caps().payload_bytes_max, before);
}

TEST_P(LinkSuite, BothEndsMayFenceGentlyAtOnce) {
  Rig rig(GetParam().make());
  const Frames sent = make_frames(4, 500);
  rig.send(sent, sent);
  rig.a.fence(FenceWhen::kAfterFlush);
  rig.b.fence(FenceWhen::kAfterFlush);
  rig.run_until("on_fenced", [&] { return rig.a.fenced && rig.b.fenced; });
  EXPECT_TRUE(is_prefix(rig.a.frames, sent));
  EXPECT_TRUE(is_prefix(rig.b.frames, sent));
}

TEST_P(LinkSuite, AFullLinkFencesWithoutThePeer) {
  for (const FenceWhen when : {FenceWhen::kNow, FenceWhen::kAfterFlush}) {
    Rig rig(GetParam().make());
    const Frames sent = rig.fill();
    rig.fence_and_wait(End::kA, when);
    rig.settle();
    EXPECT_TRUE(is_prefix(rig.b.frames, sent));
  }
}

TEST_P(LinkSuite, NothingIsReportedAfterOnFenced) {
  Rig rig(GetParam().make());
  rig.fence_and_wait(End::kB);
  rig.a.send(make_frame(8, 100, 0));
  rig.a.flush();
  rig.settle();
  EXPECT_EQ(rig.b.frames, Frames());
}

TEST_P(LinkSuite, AFenceInMidPayloadLeavesTheReceiveBufferAlone) {
  Rig rig(GetParam().make());
  const Frames sent = start_long_payloads(rig);
  rig.fence_and_wait(End::kB);
  const Bytes landed = copy_of(rig.b.unfinished());
  rig.settle();
  EXPECT_TRUE(copy_of(rig.b.unfinished()) == landed);
  EXPECT_TRUE(is_prefix(rig.b.frames, sent));
}

TEST_P(LinkSuite, ASenderFencedInMidPayloadLeavesNoTornFrame) {
  Rig rig(GetParam().make());
  const Frames sent = start_long_payloads(rig);
  rig.fence_and_wait(End::kA);
  rig.settle();
  EXPECT_TRUE(is_prefix(rig.b.frames, sent));
}

TEST_P(LinkSuite, DestructionFencesWithNoCallToTheHandler) {
  Rig rig(GetParam().make());
  const Frames sent = start_long_payloads(rig);
  rig.b.send(make_frame(8, 100, 0));
  rig.b.destroy();
  const Bytes landed = copy_of(rig.b.unfinished());
  rig.settle();
  EXPECT_TRUE(copy_of(rig.b.unfinished()) == landed);
  EXPECT_TRUE(is_prefix(rig.b.frames, sent));
  EXPECT_FALSE(rig.b.fenced);
}

TEST_P(LinkSuite, ALinkMayBeDestroyedWhileItFences) {
  for (const FenceWhen when : {FenceWhen::kNow, FenceWhen::kAfterFlush}) {
    Rig rig(GetParam().make());
    rig.send(make_frames(2, 100));
    rig.a.fence(when);
    rig.a.destroy();
    rig.settle();
    EXPECT_FALSE(rig.a.fenced);
  }
}

TEST_P(LinkSuite, ThePeersTeardownIsNoticedOrHarmless) {
  Rig rig(GetParam().make());
  rig.b.destroy();
  for (const Frame& frame : make_frames(3, 100)) {
    const bool failed = rig.a.failure.has_value();
    const bool taken = rig.a.send(frame);
    EXPECT_FALSE(failed && taken) << "a failed link took a frame";
    rig.a.flush();
    rig.settle();
  }
  rig.fence_and_wait(End::kA);
  EXPECT_EQ(rig.a.frames, Frames());
}

TEST_P(LinkSuite, BothEndsFenceOverABrokenLink) {
  for (const FenceWhen when : {FenceWhen::kNow, FenceWhen::kAfterFlush}) {
    Rig rig(GetParam().make());
    const Frames sent = make_frames(4, 1000);
    rig.exchange({sent[0]});
    rig.harness().break_link();
    for (std::size_t i = 1; i < sent.size() && rig.a.send(sent[i]); ++i) rig.a.flush();
    settle(rig.harness(), End::kA);
    rig.fence_and_wait(End::kA, when);
    rig.fence_and_wait(End::kB, when);
    EXPECT_TRUE(is_prefix(rig.b.frames, sent));
  }
}

}  // namespace
}  // namespace dts::conformance
