// What can be tested with no device. The rest runs in the lab.
#include "transports/verbs/roce.h"

#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <random>

#include "transports/verbs/credits.h"
#include "transports/verbs/window_policy.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {
namespace {

TEST(Roce, AnInterfaceThatDoesNotExistIsRefusedWithAReason) {
  const auto reactor = Reactor::create().value();
  const auto transport = make_roce_transport();
  const auto transport_worker = transport->make_worker(*reactor);
  const PathSpec spec{"no-such-nic", {}};

  const auto located = transport->locate(spec, {});
  ASSERT_FALSE(located);
  EXPECT_TRUE(located.code() == Errc::kNoDevice || located.code() == Errc::kNoPermission ||
              located.code() == Errc::kNoAddress)
      << located.error().message;
  const auto remote = Address::parse("127.0.0.1:7471").value();
  EXPECT_EQ(transport_worker->dial(spec, {}, remote, bytes_of("x"), {}).code(), located.code());
  EXPECT_FALSE(transport_worker->poll());
  EXPECT_TRUE(transport_worker->prepare_to_sleep());
}

TEST(PrivateData, HasAFixedLayoutAndIgnoresPadding) {
  auto bytes = PrivateData{PrivateData::Kind::kAccept, 0x04030201, bytes_of("hi"), 5}.encode();
  EXPECT_EQ(text_of(bytes), std::string_view("\1\2\2\5\1\2\3\4hi", 10));
  bytes.resize(196);
  const auto private_data = PrivateData::decode(bytes);
  ASSERT_TRUE(private_data);
  EXPECT_EQ(private_data->probe_key, 0x04030201U);
  EXPECT_EQ(private_data->mtu, 5);
  EXPECT_EQ(text_of(private_data->body), "hi");
}

TEST(PrivateData, RefusesOtherVersionsAndImpossibleSizes) {
  const auto decodes_with = [](std::size_t offset, int value, std::size_t size) {
    auto bytes = PrivateData{PrivateData::Kind::kDial, 0, bytes_of("hi")}.encode();
    bytes[offset] = static_cast<std::byte>(value);
    bytes.resize(size);
    return PrivateData::decode(bytes).has_value();
  };
  EXPECT_TRUE(decodes_with(2, kRequestBytesMax, 196));
  EXPECT_FALSE(decodes_with(2, kRequestBytesMax + 1, 196));
  EXPECT_FALSE(decodes_with(2, 0, 196));
  EXPECT_FALSE(decodes_with(2, 2, 9));
  EXPECT_FALSE(decodes_with(0, kWireVersion + 1, 196));
  EXPECT_FALSE(PrivateData::decode({}));
}

TEST(PrivateData, CarriesARestingWindowWhereAReleasedPeerReadsNothing) {
  const std::string body(PrivateData::kBodyBytesMaxBesideWindow, 'x');
  auto bytes = PrivateData{PrivateData::Kind::kDial, 7, bytes_of(body), 5, 0, 15}.encode();
  ASSERT_EQ(bytes.size(), 56U);
  EXPECT_EQ(text_of(bytes).substr(8), body + std::string(8, '\0') + '\17');
  EXPECT_EQ(PrivateData::decode(bytes).value().resting_window, 15);
  bytes.back() = std::byte{kWindowMax + 1};
  EXPECT_FALSE(PrivateData::decode(bytes));
  bytes.pop_back();
  EXPECT_EQ(PrivateData::decode(bytes).value().resting_window, 0);
}

// One end, which uses Credits as a link does.
struct End {
  void send(SendKind kind, End& peer) {
    std::vector<std::byte> bytes(kSendHeaderBytes + (kind == SendKind::kData ? 1 : 0));
    credits.write_header(kind, bytes.data());
    peer.arriving.push_back(std::move(bytes));
    ASSERT_LE(peer.arriving.size(), peer.credits.window() + 1);
    ASSERT_TRUE(kind != SendKind::kUpdate || peer.has_update_slot);
    has_update_slot = !is_adaptive || credits.may_get_update();
  }
  void receive(End& peer) {
    SendKind kind{};
    if (credits.read_plain_header(arriving.front())) {
      kind = SendKind::kData;
    } else {
      ASSERT_TRUE(credits.read_header(arriving.front(), kind));
    }
    const bool ran_out = (Credits::window_news(arriving.front()) & kOutOfSlots) != 0;
    arriving.pop_front();
    has_update_slot &= !is_adaptive || credits.may_get_update();
    credits.owe(kind == SendKind::kData, kind == SendKind::kUpdate);
    if (ran_out) credits.grow(std::min(growth, kWindowMax - credits.window()));
    if (credits.update_is_due()) send(SendKind::kUpdate, peer);
  }
  void release(End& peer) {
    while (credits.may_release()) send(SendKind::kRelease, peer);
  }

  Credits credits;
  bool is_adaptive = false;
  bool has_update_slot = true;  // Only a SEND of its own brings it back.
  std::uint32_t growth = 0;
  std::deque<std::vector<std::byte>> arriving;
};

// Frames of up to `slots_max` slots cross at random, until nothing is on its way.
void run(std::array<End, 2>& ends, std::mt19937& random, unsigned steps, std::uint32_t slots_max) {
  const unsigned bias = random() % 9;
  for (; steps > 0; --steps) {
    const bool sender = random() % 8 < bias;
    const bool receiver = random() % 2 == 0;
    const std::uint32_t slots = 1 + random() % slots_max;
    if (random() % 40 == 0) ends[sender].release(ends[!sender]);
    if (random() % 2 == 0 && ends[sender].credits.data_slots() >= slots) {
      for (std::uint32_t i = 0; i < slots; ++i) ends[sender].send(SendKind::kData, ends[!sender]);
    } else if (!ends[receiver].arriving.empty()) {
      ends[receiver].receive(ends[!receiver]);
    }
  }
  for (unsigned round = 0; !ends[0].arriving.empty() || !ends[1].arriving.empty(); ++round) {
    ASSERT_LT(round, 8 * (std::max(ends[0].credits.window(), ends[1].credits.window()) + 1) +
                         (slots_max == 1 ? 2 * kWindowMax : 0));
    if (End& end = ends[round % 2]; !end.arriving.empty()) end.receive(ends[1 - round % 2]);
  }
  for (const End& end : ends) ASSERT_GE(end.credits.data_slots(), slots_max);
}

TEST(Credits, NeverOverfillAndAlwaysSettleWithRoomForAFrame) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::array<End, 2> ends;
    run(ends, random, random() % 400, kFixedFrameSlotsMax);
  }
}

TEST(Credits, AdaptiveWindowsNeverOverfillOrStickAndReturnToTheirRestingSize) {
  for (unsigned seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const bool keeps_a_slot = seed % 2 == 0;
    const std::array resting{WindowLimits::of(0, random() % 2 == 0, keeps_a_slot).resting,
                             WindowLimits::of(0, random() % 2 == 0, keeps_a_slot).resting};
    std::array<End, 2> ends;
    for (const int i : {0, 1}) {
      ends[i].credits = Credits(resting[i], resting[1 - i]);
      ends[i].is_adaptive = true;
      if (keeps_a_slot) ends[i].credits.keep_slot();
      ends[i].growth = random() % 4 * (random() % 20);
    }
    run(ends, random, random() % 600, 1);
    for (int period = 0; period < 12; ++period) {
      for (const int i : {0, 1}) {
        ends[i].growth = 0;
        ends[i].release(ends[1 - i]);
        ends[i].send(SendKind::kData, ends[1 - i]);  // A heartbeat.
      }
      run(ends, random, 0, 1);
    }
    for (const int i : {0, 1}) EXPECT_EQ(ends[i].credits.window(), resting[i]);
  }
}

TEST(Credits, ExpectNoUpdateBetweenHeartbeats) {
  for (const std::uint8_t peer_window : {1, 15}) {
    End end{.credits{1, peer_window}, .is_adaptive = true};
    End peer{.credits{peer_window, 1}, .is_adaptive = true};
    for (int beat = 0; beat < 20; ++beat) {
      peer.send(SendKind::kData, end);
      end.receive(peer);
      end.send(SendKind::kData, peer);
      while (!peer.arriving.empty()) peer.receive(end);
      while (!end.arriving.empty()) end.receive(peer);
      EXPECT_FALSE(end.has_update_slot) << "beat " << beat << ", window " << int{peer_window};
    }
  }
}

// The peer grows its window when it reads the last SEND, and then owes enough for an update.
TEST(Credits, ExpectAnUpdateUntilTheSendThatRanOutIsReturned) {
  End end{.credits{1, 7}, .is_adaptive = true};
  End peer{.credits{7, 1}, .is_adaptive = true, .growth = 8};
  for (int i = 0; i < 7; ++i) end.send(SendKind::kData, peer);
  for (int i = 0; i < 6; ++i) peer.receive(end);
  peer.send(SendKind::kData, end);
  while (!end.arriving.empty()) end.receive(peer);
  EXPECT_EQ(end.credits.data_slots(), 6U);
  EXPECT_TRUE(end.has_update_slot);
}

TEST(Credits, RefuseWhatNoSoundPeerSends) {
  const auto accepts = [](Credits credits, std::string_view send) {
    SendKind kind{};
    return credits.read_plain_header(bytes_of(send)) || credits.read_header(bytes_of(send), kind);
  };
  using namespace std::string_view_literals;
  Credits adaptive(1, 15);
  EXPECT_TRUE(accepts(adaptive, "\1\x70\0\x70x"sv));
  EXPECT_FALSE(accepts(adaptive, "\1\x71\0\x71x"sv)) << "a window beyond the limit";
  EXPECT_FALSE(accepts(adaptive, "\1\2\0\1x"sv)) << "a slot that is neither new nor spent";
  EXPECT_FALSE(accepts(adaptive, "\3\0\0\0"sv)) << "a release below the resting window";
  EXPECT_FALSE(accepts(Credits(), "\1\1\0\1x"sv)) << "growth of a fixed window";
  EXPECT_FALSE(accepts(Credits(), "\3\0\0\0"sv)) << "a release from a fixed window";
  adaptive.owe(1, 1);
  EXPECT_FALSE(accepts(adaptive, "\1\0\0\0x"sv)) << "data with no slot";
  EXPECT_FALSE(accepts(adaptive, "\2\0\0\0"sv)) << "an update with no slot";
}

TEST(WindowLimits, RiseWithThePortsSpeed) {
  const auto at = [](unsigned gbps) { return WindowLimits::of(gbps, false, false); };
  EXPECT_EQ(at(0).most, 31);
  EXPECT_EQ(at(50).most, 75);
  EXPECT_EQ(at(800).most, 95);
  EXPECT_EQ(at(0).send_blocks_max, 8);
  EXPECT_EQ(at(100).send_blocks_max, 19);
  EXPECT_EQ(at(0).after(1), 7U);
  EXPECT_EQ(at(0).after(31), 31U);
}

}  // namespace
}  // namespace dts::transport::verbs
