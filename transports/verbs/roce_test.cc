// What can be tested with no device. The rest runs in the lab.
#include "transports/verbs/roce.h"

#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <random>

#include "transports/verbs/credits.h"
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

// One end, which uses Credits as a link does.
struct End {
  void send(SendKind kind, End& peer) {
    std::vector<std::byte> bytes(kSendHeaderBytes + (kind == SendKind::kData ? 1 : 0));
    credits.write_header(kind, bytes.data());
    peer.arriving.push_back(std::move(bytes));
    ASSERT_LE(peer.arriving.size(), kSlots);
  }
  void receive(End& peer) {
    SendKind kind{};
    ASSERT_TRUE(credits.read_header(arriving.front(), kind));
    arriving.pop_front();
    credits.owe(kind == SendKind::kData, kind == SendKind::kUpdate);
    if (credits.update_is_due()) send(SendKind::kUpdate, peer);
  }

  Credits credits;
  std::deque<std::vector<std::byte>> arriving;
};

TEST(Credits, NeverOverfillAndAlwaysSettleWithRoomForAFrame) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::array<End, 2> ends;
    const unsigned bias = random() % 9;
    for (unsigned step = random() % 400; step > 0; --step) {
      const bool sender = random() % 8 < bias;
      const bool receiver = random() % 2 == 0;
      const std::uint32_t slots = 1 + random() % kFrameSlotsMax;
      if (random() % 2 == 0 && ends[sender].credits.data_slots() >= slots) {
        for (std::uint32_t i = 0; i < slots; ++i) ends[sender].send(SendKind::kData, ends[!sender]);
      } else if (!ends[receiver].arriving.empty()) {
        ends[receiver].receive(ends[!receiver]);
      }
    }
    for (unsigned round = 0; !ends[0].arriving.empty() || !ends[1].arriving.empty(); ++round) {
      ASSERT_LT(round, 8 * kSlots);
      if (End& end = ends[round % 2]; !end.arriving.empty()) end.receive(ends[1 - round % 2]);
    }
    for (const End& end : ends) ASSERT_GE(end.credits.data_slots(), kFrameSlotsMax);
  }
}

}  // namespace
}  // namespace dts::transport::verbs
