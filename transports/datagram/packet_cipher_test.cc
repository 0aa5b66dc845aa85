#include "transports/datagram/packet_cipher.h"

#include <gtest/gtest.h>

namespace dts::transport::datagram {
namespace {

using Bytes = std::vector<std::byte>;
constexpr LinkId kId = 42;

class PacketCipherTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { load_cipher().value(); }

  Bytes seal() {
    std::array<std::byte, Envelope::kBytes> head;
    ByteWriter writer(head);
    Envelope{Type::kBytes, kId}.write(writer);
    const Packet packet{head, bytes_of("payload")};
    const ByteView sealed = sender.seal({&packet, 1}).front().head;
    return {sealed.begin(), sealed.end()};
  }
  static bool takes(PacketCipher& cipher, ByteView packet) {
    Envelope envelope;
    if (!envelope.read(packet)) return false;
    const auto opened = cipher.open(envelope.type, envelope.id, packet);
    EXPECT_TRUE(!opened || text_of(*opened) == "payload");
    return opened.has_value();
  }

  PacketCipher::Scratch scratch;
  PacketCipher sender{{{std::byte{1}}, {std::byte{2}}}, scratch};
  PacketCipher receiver{{{std::byte{2}}, {std::byte{1}}}, scratch};
};

TEST_F(PacketCipherTest, NoChangedByteIsTakenOrSpoilsThePacketItself) {
  const Bytes packet = seal();
  EXPECT_EQ(text_of(packet).find("payload"), std::string_view::npos);
  for (std::size_t i = 0; i < packet.size(); ++i) {
    Bytes changed = packet;
    changed[i] ^= std::byte{0x40};
    EXPECT_FALSE(takes(receiver, changed)) << i;
    EXPECT_FALSE(receiver.open(Type::kBytes, kId, ByteView(packet).first(i)));
  }
  EXPECT_FALSE(takes(sender, packet)) << "it was sent back to its sender";
  EXPECT_TRUE(takes(receiver, packet));
}

TEST_F(PacketCipherTest, EachPacketIsTakenOnceInAnyOrder) {
  std::vector<Bytes> packets(3 * kWindow);
  for (Bytes& packet : packets) packet = seal();
  for (std::size_t first = 0; first < packets.size(); first += kWindow) {
    for (std::size_t i = first + kWindow; i-- > first;)
      ASSERT_TRUE(takes(receiver, packets[i])) << i;
  }
  for (const Bytes& packet : packets) ASSERT_FALSE(takes(receiver, packet));
}

TEST_F(PacketCipherTest, ALongLossIsNoObstacle) {
  const Bytes first = seal();
  ASSERT_TRUE(takes(receiver, first));
  for (std::size_t lost = 0; lost < 5 * kWindow; ++lost) seal();
  const Bytes overtaken = seal();
  EXPECT_TRUE(takes(receiver, seal()));
  EXPECT_TRUE(takes(receiver, overtaken));
  EXPECT_FALSE(takes(receiver, first));
}

}  // namespace
}  // namespace dts::transport::datagram
