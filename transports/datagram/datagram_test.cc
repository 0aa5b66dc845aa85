// What the sockets and the handshake do with strangers, loss and many peers.
#include "transports/datagram/datagram.h"

#include <dirent.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <list>
#include <set>

#include "base/fd.h"
#include "tests/conformance/harness.h"
#include "tests/conformance/recorder.h"
#include "transports/datagram/handshake_packet.h"

namespace dts::transport::datagram {
namespace {

using conformance::Bytes;
using conformance::End;
using conformance::Endpoint;
using conformance::make_frame;
using conformance::RecordingDialler;

Address host(std::string_view text) { return Address::parse_host(text).value(); }

std::size_t open_descriptors() {
  const std::unique_ptr<DIR, int (*)(DIR*)> files(opendir("/proc/self/fd"), closedir);
  std::size_t count = 0;
  while (readdir(files.get()) != nullptr) ++count;
  return count;
}

// A plain UDP socket.
class Stranger {
 public:
  explicit Stranger(std::string_view at) : socket_(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0)) {
    const Address local = host(at);
    EXPECT_EQ(bind(socket_.get(), local.data(), local.size()), 0);
  }
  Address address() const {
    sockaddr_in name{};
    socklen_t size = sizeof name;
    getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&name), &size);
    return Address::from_sockaddr(reinterpret_cast<sockaddr*>(&name));
  }
  void send(ByteView packet, const Address& to) const {
    sendto(socket_.get(), packet.data(), packet.size(), 0, to.data(), to.size());
  }
  // Empty if none waits.
  Bytes receive() {
    Bytes packet(kPacketBytesMax);
    sockaddr_in name{};
    socklen_t size = sizeof name;
    auto* const sender = reinterpret_cast<sockaddr*>(&name);
    const ssize_t got = recvfrom(socket_.get(), packet.data(), packet.size(), 0, sender, &size);
    packet.resize(std::max<ssize_t>(got, 0));
    if (got > 0) from = Address::from_sockaddr(sender);
    return packet;
  }

  Address from;

 private:
  Fd socket_;
};

Envelope envelope_of(ByteView packet) {
  Envelope envelope;
  EXPECT_TRUE(envelope.read(packet));
  return envelope;
}

HandshakePacket handshake_of(const Bytes& packet) {
  return HandshakePacket::decode(ByteView(packet).subspan(Envelope::kBytes)).value();
}

Bytes bytes_packet(LinkId id, std::size_t size) {
  Bytes packet(size);
  ByteWriter writer(packet);
  Envelope{Type::kBytes, id, static_cast<std::uint16_t>(size)}.write(writer);
  return packet;
}

class Datagram : public testing::Test {
 protected:
  void until(const std::function<bool()>& done) { run_until(harness, "a condition", done); }
  Bytes ask(Stranger& stranger, ByteView packet) {
    stranger.send(packet, listener->address());
    Bytes answer;
    until([&] { return !(answer = stranger.receive()).empty(); });
    return answer;
  }
  // Does the dialling end's part by hand.
  Endpoint& admit(Stranger& stranger, LinkId id) {
    HandshakePacket hello{.number = stranger.address().port(), .note = bytes_of("ticket")};
    hello.cookie = handshake_of(ask(stranger, hello.encode(Type::kHello, id))).cookie;
    EXPECT_EQ(envelope_of(ask(stranger, hello.encode(Type::kHello, id))).type, Type::kWelcome);
    return *accept_handler.arrivals.back().endpoint;
  }
  void dial(RecordingDialler& dialler, const Address& to) {
    dialler.dial = harness.transport_worker(End::kA)
                       .dial({}, harness.host(), to, bytes_of("t"), dialler.callback())
                       .value();
  }

  conformance::TransportHarness harness{make_datagram_transport(nullptr), {}, host("127.0.0.1")};
  conformance::RecordingAcceptHandler accept_handler;
  std::unique_ptr<LinkListener> listener =
      harness.transport_worker(End::kB).listen({}, harness.host(), accept_handler).value();
};

TEST_F(Datagram, AnUnprovenAddressGetsNoMoreBytesThanItSentAndNoLink) {
  Stranger stranger("127.0.0.2");
  const HandshakePacket::Bytes hello =
      HandshakePacket{.note = bytes_of("t")}.encode(Type::kHello, 7);
  for (std::size_t size = 0; size <= hello.size(); ++size) {
    for (unsigned type = 0; type <= static_cast<unsigned>(Type::kNobody) + 1; ++type) {
      HandshakePacket::Bytes packet = hello;
      ByteWriter writer(packet);
      Envelope{static_cast<Type>(type), 7, static_cast<std::uint16_t>(size)}.write(writer);
      stranger.send(ByteView(packet).first(size), listener->address());
      harness.poll(End::kB);
      std::size_t answered = 0;
      for (Bytes answer; !(answer = stranger.receive()).empty();) answered += answer.size();
      ASSERT_LE(answered, size) << "type " << type;
    }
  }
  EXPECT_TRUE(accept_handler.requests.empty());
}

TEST_F(Datagram, ACookieServesOnlyItsOwnHostAndLink) {
  Stranger honest("127.0.0.2");
  Stranger thief("127.0.0.3");
  HandshakePacket hello{.number = 9, .note = bytes_of("t")};
  hello.cookie = handshake_of(ask(honest, hello.encode(Type::kHello, 7))).cookie;
  EXPECT_EQ(envelope_of(ask(thief, hello.encode(Type::kHello, 7))).type, Type::kRetry);
  EXPECT_EQ(envelope_of(ask(honest, hello.encode(Type::kHello, 9))).type, Type::kRetry);
  EXPECT_TRUE(accept_handler.requests.empty());
}

TEST_F(Datagram, ALostWelcomeIsRepeatedWithoutASecondLink) {
  Stranger stranger("127.0.0.2");
  admit(stranger, 7);
  const Bytes again =
      ask(stranger, HandshakePacket{.note = bytes_of("ticket")}.encode(Type::kHello, 7));
  EXPECT_EQ(envelope_of(again).type, Type::kWelcome);
  EXPECT_EQ(text_of(handshake_of(again).note), "tekcit");
  EXPECT_EQ(accept_handler.requests.size(), 1);
}

TEST_F(Datagram, ADialTriesOtherPortsAndSaysWhyItIsTurnedAway) {
  Stranger silent("127.0.0.2");
  RecordingDialler dialler;
  dial(dialler, silent.address());
  std::set<std::uint16_t> ports;
  LinkId id = 0;
  until([&] {
    if (const Bytes hello = silent.receive(); !hello.empty()) {
      id = envelope_of(hello).id;
      ports.insert(silent.from.port());
    }
    return ports.size() == 3;
  });
  silent.send(HandshakePacket{.refusal = Refusal::kCarrier}.encode(Type::kNobody, other_end(id)),
              silent.from);
  until([&] { return dialler.done; });
  EXPECT_EQ(dialler.error.message, "the two ends give it different carriers");

  const HandshakePacket over_ud{.over_ud = 1, .note = bytes_of("t")};
  EXPECT_EQ(handshake_of(ask(silent, over_ud.encode(Type::kHello, 7))).refusal, Refusal::kCarrier);
}

TEST_F(Datagram, BadPacketsAreDroppedAndCounted) {
  Stranger peer("127.0.0.2");
  Stranger other("127.0.0.3");
  const Endpoint& accepted = admit(peer, 7);
  const Address to = listener->address();
  peer.send(bytes_of("not dts at all"), to);
  other.send(bytes_packet(7, 100), to);
  peer.send(ByteView(bytes_packet(7, 100)).first(60), to);
  EXPECT_EQ(envelope_of(ask(peer, bytes_packet(9, 100))).type, Type::kClose);
  EXPECT_NE(accepted.link->describe().find("2 stray, 1 truncated, 1 stale"), std::string::npos)
      << accepted.link->describe();
  EXPECT_FALSE(accepted.failure);
  EXPECT_TRUE(accepted.frames.empty());
}

TEST_F(Datagram, PacketsAreSprayedAndAClosedPortEndsTheLink) {
  std::optional<Stranger> peer(std::in_place, "127.0.0.2");
  Endpoint& accepted = admit(*peer, 7);
  std::set<std::uint16_t> ports;
  for (int i = 0; i < 16; ++i) {
    ASSERT_TRUE(accepted.send(make_frame(8, 0, i)));
    accepted.flush();
    if (!peer->receive().empty()) ports.insert(peer->from.port());
  }
  EXPECT_GE(ports.size(), 8);
  peer.reset();
  until([&] { return accepted.failure.has_value(); });
  EXPECT_EQ(accepted.failure->code, Errc::kClosed);
}

TEST_F(Datagram, ManyPeersShareTheSocketsWhichGoWithTheLast) {
  const std::size_t listening = open_descriptors();
  std::list<RecordingDialler> diallers;
  std::size_t with_one = 0;
  for (int i = 0; i < 200; ++i) {
    dial(diallers.emplace_back(), listener->address());
    until([&] { return diallers.back().done; });
    ASSERT_NE(diallers.back().endpoint.link, nullptr);
    if (i == 0) with_one = open_descriptors();
  }
  EXPECT_EQ(open_descriptors(), with_one);
  diallers.clear();
  until([&] { return open_descriptors() == listening; });
  until([&] { return accept_handler.arrivals.front().endpoint->failure.has_value(); });
}

}  // namespace
}  // namespace dts::transport::datagram
