// What link.h promises about remote keys, puts, gets and probes. End A acts and end B is the
// target.
#include <algorithm>
#include <array>

#include "tests/conformance/rig.h"
#include "tests/conformance/suite.h"

namespace dts::conformance {
namespace {

using transport::RemoteKey;
using transport::Segment;

// Longer than a link is likely to stage at once, and a multiple of nothing.
constexpr std::size_t kLongBytes = 300'007;

Segment slice(const Segment& whole, std::size_t offset, std::size_t size) {
  return {whole.data + offset, size, whole.memory};
}

RemoteKey operator+(RemoteKey key, std::size_t offset) { return {key.address + offset, key.key}; }

class DirectRig : public Rig {
 public:
  using Rig::Rig;

  RemoteKey remote_key(const Segment& target) { return b.link->remote_key(*target.memory).value(); }
  // These start all of `local`, in as many transfers as it takes.
  void put(const Segment& local, RemoteKey remote) { start(&Endpoint::put, local, remote); }
  void get(const Segment& local, RemoteKey remote) { start(&Endpoint::get, local, remote); }

  void finish() {
    a.flush();
    run_healthy("on_direct_done", [&] { return a.direct_done >= started; });
    EXPECT_EQ(a.direct_done, started);
  }
  Errc wait_for_failure() {
    a.flush();
    run_until("on_failed", [&] { return a.failure.has_value(); });
    return a.failure->code;
  }
  void run_healthy(std::string_view what, const std::function<bool()>& done) {
    const auto over = [&] { return a.failure || done(); };
    run_until(what, over, polled);
    if (a.failure) throw Exception(*a.failure);
  }

  void leave_target_alone() {
    if (!harness().target_must_poll()) polled = End::kA;
  }

  std::size_t started = 0;
  std::optional<End> polled;  // Both ends, unless set.

 private:
  void start(decltype(&Endpoint::put) transfer, const Segment& local, RemoteKey remote) {
    for (std::size_t offset = 0; offset < local.size;) {
      const Segment rest = slice(local, offset, local.size - offset);
      const std::size_t taken = (a.*transfer)(rest, remote + offset);
      ASSERT_LE(taken, rest.size);
      offset += taken;
      if (taken != 0) {
        ++started;
        continue;
      }
      a.flush();
      run_healthy("on_writable", [&, before = a.writables] { return a.writables > before; });
    }
  }
};

Segment local_bytes(Rig& rig, bool registered, Bytes bytes) {
  // Local use needs no rights: they bind only the peer.
  return registered ? rig.region(End::kA, std::move(bytes), Rights::kNone)
                    : rig.plain(std::move(bytes));
}

TEST_P(DirectSuite, APutPlacesExactlyItsBytes) {
  DirectRig rig(GetParam().make());
  ASSERT_TRUE(rig.a.link->caps().direct);
  Bytes expected(kLongBytes + 20);
  const Segment target = rig.region(End::kB, expected, Rights::kWrite);
  for (const bool registered : {true, false}) {
    for (const std::size_t size :
         {kLongBytes, std::size_t{4097}, std::size_t{64}, std::size_t{1}}) {
      const Bytes bytes = pattern(size, size + registered);
      rig.put(local_bytes(rig, registered, bytes), rig.remote_key(target) + 9);
      rig.finish();
      std::ranges::copy(bytes, expected.begin() + 9);
      EXPECT_TRUE(contents(target) == expected) << size << " bytes, registered: " << registered;
    }
  }
}

TEST_P(DirectSuite, AGetFetchesExactlyItsBytes) {
  DirectRig rig(GetParam().make());
  const Segment target = rig.region(End::kB, pattern(kLongBytes + 9, 1), Rights::kRead);
  for (const bool registered : {true, false}) {
    for (const std::size_t size :
         {kLongBytes, std::size_t{4097}, std::size_t{64}, std::size_t{1}}) {
      Bytes expected(size + 10);
      const Segment local = local_bytes(rig, registered, expected);
      rig.get(slice(local, 5, size), rig.remote_key(target) + 9);
      rig.finish();
      std::copy_n(target.data + 9, size, expected.begin() + 5);
      EXPECT_TRUE(contents(local) == expected) << size << " bytes, registered: " << registered;
    }
  }
}

TEST_P(DirectSuite, APutIsInPlaceBeforeALaterFrame) {
  DirectRig rig(GetParam().make());
  const Segment target = rig.region(End::kB, Bytes(kLongBytes));
  Bytes seen;
  rig.b.after_frame = [&] { seen = contents(target); };
  for (const bool registered : {true, false}) {
    const Bytes bytes = pattern(kLongBytes, registered);
    rig.put(local_bytes(rig, registered, bytes), rig.remote_key(target));
    rig.exchange({make_frame(8, 0, 0)});
    EXPECT_TRUE(seen == bytes) << "registered: " << registered;
  }
  rig.finish();
}

TEST_P(DirectSuite, PutsApplyInOrderAndAGetSeesThem) {
  DirectRig rig(GetParam().make());
  const Segment target = rig.region(End::kB, Bytes(5000));
  const Segment copy = rig.plain(Bytes(5000));
  for (std::size_t i = 0; i < 4; ++i) {
    rig.put(local_bytes(rig, i % 2 == 0, pattern(5000, i)), rig.remote_key(target));
  }
  rig.get(copy, rig.remote_key(target));
  rig.finish();
  EXPECT_TRUE(contents(copy) == pattern(5000, 3));
}

// Sizes on both sides of any inline limit, and more of them than a queue holds.
TEST_P(DirectSuite, BatchesMoveExactlyWhatTheyCount) {
  constexpr std::array<std::size_t, 7> kSizes = {1, 64, 64, 2000, 8, 2000, 64};
  constexpr std::size_t kCount = 700;
  constexpr std::size_t kStride = 2000;
  DirectRig rig(GetParam().make());
  const Segment source = local_bytes(rig, true, pattern(kCount * kStride, 1));
  const Segment copy = local_bytes(rig, true, Bytes(source.size));
  const Segment target = rig.region(End::kB, Bytes(source.size));
  const RemoteKey key = rig.remote_key(target);
  Bytes expected(source.size);
  for (const bool puts : {true, false}) {
    const Segment& local = puts ? source : copy;
    std::vector<transport::Transfer> all;
    for (std::size_t offset = 0; offset < source.size; offset += kStride) {
      const std::size_t size = kSizes[all.size() % kSizes.size()];
      all.push_back({{local.data + offset, size, local.memory}, key.address + offset});
      std::copy_n(source.data + offset, size, &expected[offset]);
    }
    std::size_t longest = 0;
    for (std::span<transport::Transfer> rest = all; !rest.empty();) {
      const auto batch = rest.first(std::min<std::size_t>(rest.size(), 20));
      const auto direction = puts ? transport::Direction::kPut : transport::Direction::kGet;
      const auto [count, last_size] = rig.a.link->transfer(direction, batch, key.key);
      ASSERT_LE(count, batch.size());
      longest = std::max(longest, count);
      rig.started += count;
      // The rig finishes the last transfer, or waits for room for the first.
      const auto& [last, address] = batch[std::max<std::size_t>(count, 1) - 1];
      ASSERT_LE(last_size, last.size);
      const Segment left{last.data + last_size, last.size - last_size, last.memory};
      const RemoteKey remote{address + last_size, key.key};
      if (left.size != 0) puts ? rig.put(left, remote) : rig.get(left, remote);
      rest = rest.subspan(std::max<std::size_t>(count, 1));
    }
    rig.finish();
    EXPECT_GT(longest, 1U);
    EXPECT_TRUE(contents(puts ? target : copy) == expected) << "puts: " << puts;
  }
}

TEST_P(DirectSuite, EachTransferIsCountedOnceAndFramesAreNot) {
  constexpr std::size_t kCount = 600;
  DirectRig rig(GetParam().make());
  const Segment source = rig.region(End::kA, pattern(kCount * 8, 1));
  const Segment target = rig.region(End::kB, Bytes(source.size));
  const Segment copy = rig.plain(Bytes(source.size));
  const RemoteKey key = rig.remote_key(target);
  for (std::size_t i = 0; i < kCount; ++i) {
    rig.put(slice(source, i * 8, 8), key + i * 8);
    rig.get(slice(copy, i * 8, 8), key + i * 8);
    if (i % 250 == 0) rig.send({make_frame(8, 8, i)});
  }
  rig.finish();
  rig.settle();
  EXPECT_EQ(rig.a.direct_done, rig.started);
  EXPECT_EQ(rig.b.direct_done, 0U);
  EXPECT_TRUE(contents(copy) == contents(source));
}

TEST_P(DirectSuite, TransfersCompleteWhileTheTargetIsNotPolled) {
  DirectRig rig(GetParam().make());
  rig.leave_target_alone();
  const Segment source = rig.region(End::kA, pattern(kLongBytes, 1));
  const Segment target = rig.region(End::kB, Bytes(kLongBytes));
  const Segment copy = rig.plain(Bytes(kLongBytes));
  rig.put(source, rig.remote_key(target));
  rig.finish();
  EXPECT_TRUE(contents(target) == contents(source));
  rig.get(copy, rig.remote_key(target));
  rig.finish();
  EXPECT_TRUE(contents(copy) == contents(source));
}

TEST_P(DirectSuite, ProbesAreAnsweredWithoutThePeersSoftwareEvenWhenFull) {
  DirectRig rig(GetParam().make());
  rig.leave_target_alone();
  Frames sent;
  for (std::size_t count = 1; count <= 3; ++count) {
    if (count == 2) sent = rig.fill();
    rig.a.probe();
    rig.a.flush();
    rig.run_healthy("on_probe_answered", [&] { return rig.a.probes_answered >= count; });
  }
  rig.run_until("the frames", [&] { return rig.b.frames.size() >= sent.size(); });
  EXPECT_EQ(rig.b.frames, sent);
  EXPECT_EQ(rig.a.probes_answered, 3U);
  EXPECT_EQ(rig.a.direct_done, 0U);
}

TEST_P(DirectSuite, AnAccessErrorBlamesTheOldestUnfinishedTransfer) {
  DirectRig rig(GetParam().make());
  const Segment source = rig.region(End::kA, pattern(100, 1));
  const Segment target = rig.region(End::kB, Bytes(100));
  const Segment spared = rig.region(End::kB, Bytes(100));
  rig.put(source, rig.remote_key(target));
  rig.put(source, rig.remote_key(spared) + 1);  // One byte too far.
  rig.put(source, rig.remote_key(spared));
  rig.a.send(make_frame(8, 0, 0));
  EXPECT_EQ(rig.wait_for_failure(), Errc::kRemoteAccess);
  EXPECT_EQ(rig.a.direct_done, 1U);
  EXPECT_FALSE(rig.a.send(make_frame(8, 0, 0)));
  EXPECT_EQ(rig.a.put(source, {}), 0U);
  rig.fence_and_wait(End::kA);
  rig.settle();
  EXPECT_EQ(rig.a.direct_done, 1U);
  EXPECT_EQ(contents(target), contents(source));
  EXPECT_EQ(contents(spared), Bytes(100));
  EXPECT_EQ(rig.b.frames, Frames());
}

TEST_P(DirectSuite, APutNeedsTheWriteRight) {
  DirectRig rig(GetParam().make());
  const Segment target = rig.region(End::kB, Bytes(100), Rights::kRead);
  rig.put(rig.plain(pattern(100, 1)), rig.remote_key(target));
  EXPECT_EQ(rig.wait_for_failure(), Errc::kRemoteAccess);
  EXPECT_EQ(contents(target), Bytes(100));
}

TEST_P(DirectSuite, AGetNeedsTheReadRight) {
  DirectRig rig(GetParam().make());
  const Segment copy = rig.plain(Bytes(100));
  rig.get(copy, rig.remote_key(rig.region(End::kB, pattern(100, 1), Rights::kWrite)));
  EXPECT_EQ(rig.wait_for_failure(), Errc::kRemoteAccess);
  EXPECT_EQ(contents(copy), Bytes(100));
}

TEST_P(DirectSuite, AKeyDiesWithItsRegion) {
  DirectRig rig(GetParam().make());
  const Segment target = rig.region(End::kB, Bytes(100));
  const RemoteKey key = rig.remote_key(target);
  rig.detach(target);
  const Segment successor = rig.region(End::kB, Bytes(100));
  rig.remote_key(successor);
  rig.put(rig.plain(pattern(100, 1)), key);
  EXPECT_EQ(rig.wait_for_failure(), Errc::kRemoteAccess);
  EXPECT_EQ(contents(target), Bytes(100));
  EXPECT_EQ(contents(successor), Bytes(100));
}

TEST_P(DirectSuite, NoPutLandsAfterTheTargetHasFenced) {
  DirectRig rig(GetParam().make());
  const Segment source = rig.region(End::kA, pattern(kLongBytes, 1));
  const Segment target = rig.region(End::kB, Bytes(kLongBytes));
  const RemoteKey key = rig.remote_key(target);
  rig.put(source, key);
  rig.a.flush();
  rig.fence_and_wait(End::kB);
  std::fill_n(target.data, target.size, std::byte{0});
  rig.a.put(source, key);
  rig.a.flush();
  rig.settle();
  EXPECT_TRUE(contents(target) == Bytes(kLongBytes));
}

TEST_P(DirectSuite, NoGetLandsAfterAFenceOrDestruction) {
  for (const bool registered : {true, false}) {
    for (const bool destroy : {true, false}) {
      DirectRig rig(GetParam().make());
      const Segment local = local_bytes(rig, registered, Bytes(kLongBytes));
      ASSERT_GT(rig.a.get(local, rig.remote_key(rig.region(End::kB, pattern(kLongBytes, 1)))), 0U);
      rig.a.flush();
      destroy ? rig.a.destroy() : rig.fence_and_wait(End::kA);
      std::fill_n(local.data, local.size, std::byte{0});
      rig.settle();
      EXPECT_TRUE(contents(local) == Bytes(kLongBytes));
    }
  }
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DirectSuite);

}  // namespace
}  // namespace dts::conformance
