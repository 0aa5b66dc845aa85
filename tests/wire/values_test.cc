// Recorded values that stand alone. Each must be read as what it was, and be written the same.
#include <gtest/gtest.h>

#include "dts/cm/encryption.h"
#include "dts/cm/handshake_params.h"
#include "dts/remote_slice.h"
#include "frontends/libfabric/protocol/name.h"
#include "frontends/preload/stream/discovery.h"
#include "tests/wire/tape.h"
#include "transports/datagram/handshake_packet.h"
#include "transports/datagram/packet_cipher.h"
#include "transports/verbs/wire.h"

namespace dts::wire {
namespace {

// Checks a live encoding against the recorded one, and returns that.
class Recording {
 public:
  explicit Recording(std::string name) : name_(std::move(name)), records_(wants_recording(name_)) {
    if (!records_) tape_ = read_tape(name_);
  }
  ~Recording() {
    if (records_) write_tape(name_, tape_);
  }

  Bytes operator()(const std::string& what, ByteView live) {
    if (records_) tape_.push_back({what, fuzz::to_bytes(live), Side::kLeader});
    const auto found = std::ranges::find(tape_, what, &Entry::channel);
    if (found == tape_.end()) throw std::runtime_error(name_ + " lacks " + what);
    EXPECT_EQ(to_hex(live), to_hex(found->bytes)) << what;
    return found->bytes;
  }

 private:
  std::string name_;
  bool records_;
  Tape tape_;
};

Address at(std::string_view text) { return Address::parse(text).value(); }

TEST(RecordedValues, RemoteSlices) {
  Recording recorded("v1/slices");
  for (const Rights rights : {Rights::kRead, Rights::kWrite, Rights::kAtomic}) {
    const RemoteSlice slice{0x0102030405060708, 0x1112131415161718, 4096, 1ULL << 40, rights};
    const std::string name = "rights-" + std::to_string(static_cast<int>(rights));
    EXPECT_EQ(RemoteSlice::decode(recorded(name, slice.encode())).value(), slice);
  }
}

TEST(RecordedValues, Encryption) {
  Recording recorded("v1/encryption");
  runtime::PathParams flagged{.name = "spare", .encrypts = true, .is_drained = true};
  flagged = runtime::PathUpdate::decode(recorded("flags", runtime::PathUpdate{1, flagged}.encode()))
                .value()
                .params;
  EXPECT_TRUE(flagged.encrypts && flagged.is_drained);

  runtime::SessionParams params{.secret = {std::byte{0x33}}, .paths = {{}, {.generation = 2}}};
  const transport::LinkSecrets secrets = runtime::link_secrets(params, 1, true);
  recorded("from-leader", secrets.sending);
  recorded("from-follower", secrets.receiving);

  transport::load_cipher().value();
  for (const std::uint64_t number : {1, (1 << 19) + 1}) {
    Bytes sealed(5);
    transport::Cipher::Tag tag;
    ASSERT_TRUE(transport::Cipher(secrets.sending)
                    .seal(number, {}, {bytes_of("hello")}, sealed.data(), tag));
    recorded("record-" + std::to_string(number), fuzz::Script().add(tag).add(sealed).bytes);
  }
  using namespace transport::datagram;
  PacketCipher::Scratch scratch;
  const Bytes head = fuzz::Script().put(Type::kProbe, LinkId{42}, std::uint16_t{16}).bytes;
  const Packet packet{head, bytes_of("hello")};
  recorded("packet", PacketCipher(secrets, scratch).seal({&packet, 1}).front().head);
}

TEST(RecordedValues, Refusals) {
  using enum runtime::Reply;
  int number = 0;
  for (const runtime::Reply reply : {kYes, kMalformed, kWrongVersion, kNotListening,
                                     kUnknownSession, kWrongProof, kStale, kBusy}) {
    EXPECT_EQ(runtime::reply_of(fuzz::Script().choose(number++).bytes), reply);
  }
}

// The recorded handshake runs on loopback, so it has none of these.
TEST(RecordedValues, PathsOfEveryTransport) {
  Recording recorded("v1/paths");
  const std::vector addresses{at("192.0.2.1:7472"), at("[2001:db8::1]:0")};
  for (const TransportKind kind : {TransportKind::kRoce, TransportKind::kTcp, TransportKind::kIwarp,
                                   TransportKind::kDatagram}) {
    const runtime::PathUpdate note{3,
                                   {"fast", kind, false, addresses, {Errc::kNoDevice, "why"}, 104}};
    Bytes bytes = recorded("note-" + std::to_string(static_cast<int>(kind)), note.encode());
    // A later version's field, inside the path's block.
    bytes[2] = static_cast<std::byte>(std::to_integer<int>(bytes[2]) + 1);
    bytes.push_back(std::byte{0xff});
    const runtime::PathUpdate read =
        runtime::PathUpdate::decode(bytes).value_or(runtime::PathUpdate{});
    EXPECT_EQ(read.path, 3);
    EXPECT_EQ(read.params.name, "fast");
    EXPECT_EQ(read.params.transport, kind);
    EXPECT_EQ(read.params.addresses, addresses);
    EXPECT_EQ(read.params.problem.code, Errc::kNoDevice);
    EXPECT_EQ(read.params.traffic_class, 104);
  }
  const runtime::HandshakeParams params{{}, false, true, TransportKind::kRoce, {}, {{"roce"}}};
  Bytes bytes = recorded("terms", params.encode());
  bytes.push_back(std::byte{0xff});
  const runtime::HandshakeParams read = runtime::HandshakeParams::decode(bytes).value();
  EXPECT_TRUE(read.default_paths && !read.has_key && read.listen_port.empty());
  EXPECT_EQ(read.require, TransportKind::kRoce);
}

TEST(RecordedValues, PrivateDataOfRdmaCm) {
  using transport::verbs::PrivateData;
  Recording recorded("v1/private_data");
  const std::pair<const char*, PrivateData> cases[] = {
      {"dial", {PrivateData::Kind::kDial, 0x01020304, bytes_of("ticket"), 5}},
      {"accept", {PrivateData::Kind::kAccept, 0x05060708, bytes_of("answer"), 3}},
      {"accept-iwarp", {PrivateData::Kind::kAccept, 9, bytes_of("answer"), 0, 0x7f0000001000}},
      {"refuse", {PrivateData::Kind::kRefuse, 0, bytes_of("\4")}},
      {"failure", {PrivateData::Kind::kFailure, 0, bytes_of("no memory")}},
  };
  for (const auto& [name, value] : cases) {
    Bytes bytes = recorded(name, value.encode());
    bytes.resize(56);  // As rdma_cm pads it.
    const PrivateData read = PrivateData::decode(bytes).value_or(PrivateData{});
    EXPECT_EQ(std::tie(read.kind, read.probe_key, read.mtu, read.probe_address),
              std::tie(value.kind, value.probe_key, value.mtu, value.probe_address));
    EXPECT_EQ(text_of(read.body), text_of(value.body));
  }
}

TEST(RecordedValues, PacketsOfADatagramDial) {
  using namespace transport::datagram;
  Recording recorded("v1/datagram_dial");
  const std::tuple<const char*, Type, HandshakePacket> cases[] = {
      {"hello", Type::kHello, {1, 0, {}, 7472, 8972, 0x1112131415161718, bytes_of("ticket")}},
      {"hello-ud", Type::kHello, {1, 1, {}, 17, 1024, 0, bytes_of("ticket")}},
      {"retry", Type::kRetry, {.cookie = 0x1112131415161718}},
      {"welcome", Type::kWelcome, {1, 0, {}, 7472, 8972, 0, bytes_of("answer")}},
      {"declined", Type::kDeclined, {.note = bytes_of("\4")}},
      {"no-listener", Type::kNobody, {.refusal = Refusal::kNoListener}},
      {"other-version", Type::kNobody, {.refusal = Refusal::kVersion}},
      {"other-carrier", Type::kNobody, {.refusal = Refusal::kCarrier}},
      {"no-room", Type::kNobody, {.refusal = Refusal::kNoRoom}},
  };
  for (const auto& [name, type, value] : cases) {
    const Bytes bytes = recorded(name, value.encode(type, 0x0123456789abcdef));
    ByteView rest = bytes;
    Envelope envelope;
    ASSERT_TRUE(envelope.read(rest));
    EXPECT_EQ(envelope.type, type);
    EXPECT_EQ(envelope.id, 0x0123456789abcdef);
    const auto fields = [](const HandshakePacket& g) {
      return std::tuple(g.over_ud, g.refusal, g.number, g.packet_bytes_max, g.cookie,
                        text_of(g.note));
    };
    EXPECT_EQ(fields(HandshakePacket::decode(rest).value_or(HandshakePacket{.number = 1})),
              fields(value));
  }
}

TEST(RecordedValues, DatagramsAndFramesOfTheShimsHelpers) {
  using namespace preload;
  using preload::Frame;
  Recording recorded("v1/helpers");
  runtime::Key key;
  key.fill(std::byte{0x33});
  constexpr StreamId kStream = 0x0102030405060708;
  constexpr HelperId kHelper = 0x1112131415161718;
  const Invite invite{
      kStream, kHelper, {at("192.0.2.1:40000"), at("192.0.2.2:6379")}, at("[2001:db8::2]:0")};
  const Invite got = Invite::decode(recorded("invite", invite.encode(key)), key).value();
  EXPECT_TRUE(got.stream == kStream && got.helper == kHelper && got.via == invite.via);
  EXPECT_EQ(got.tuple.to_string(), invite.tuple.to_string());
  EXPECT_EQ(discovery_ports(6379), (std::array<std::uint16_t, 2>{61910, 61911}));

  const Answer answer{
      kStream, kHelper, Answer::Status::kReady, at("192.0.2.2:7471"), {at("198.51.100.2:0")}};
  const Answer read = Answer::decode(recorded("answer", answer.encode(key)), key).value();
  EXPECT_TRUE(read.stream == kStream && read.helper == kHelper && read.status == answer.status &&
              read.via == answer.via && read.alternates == answer.alternates);

  using enum Frame::Kind;
  const std::pair<const char*, Frame::Kind> kinds[] = {
      {"hello", kHello},   {"invite", kInvite}, {"open", kOpen},   {"opened", kOpened},
      {"offer", kOffer},   {"start", kStart},   {"data", kData},   {"urgent", kUrgent},
      {"credit", kCredit}, {"fin", kFin},       {"reset", kReset}, {"detach", kDetach}};
  for (const auto& [name, kind] : kinds) {
    Bytes live(Frame::kHeaderBytes + 1, std::byte{'x'});
    Frame{kind, kStream, 1000, bytes_of("x")}.encode_header(live);
    const Bytes bytes = recorded(std::string("frame-") + name, live);
    ByteReader message(bytes);
    const Frame frame = Frame::decode(message).value();
    EXPECT_TRUE(frame.kind == kind && frame.stream == kStream && frame.value == 1000 &&
                text_of(frame.payload) == "x")
        << name;
  }
}

TEST(RecordedValues, NamesAndHeadersOfTheLibfabricProvider) {
  using libfabric::Header;
  using libfabric::Name;
  Recording recorded("v1/provider");
  const Name name{0x0102030405060708, 9, {at("192.0.2.1:7471"), at("[2001:db8::2]:7471")}};
  Name::Bytes name_bytes{};
  std::ranges::copy(recorded("name", name.encode()), name_bytes.begin());
  const Name read = Name::decode(name_bytes).value();
  EXPECT_TRUE(read.id == name.id && read.host == name.host && read.addresses == name.addresses);

  using enum Header::Kind;
  const std::pair<const char*, Header> headers[] = {
      {"hello", {.kind = kHello, .id = 1, .key = 2}},
      {"welcome", {kWelcome}},
      {"message", {kMessage, Header::kTagged, 0, 2, 3}},
      {"message-to-match", {kMessage, Header::kDoneAtMatch, 1, 2}},
      {"write", {kWrite, Header::kHasData, 1, 2, 0, 4, 5, 6}},
      {"read", {kRead, 0, 1, 2, 0, 0, 5, 6}},
      {"atomic", {kAtomic, Header::kFetches, 1, 2, 3, 0, 5, 6}},
      {"reply", {kReply, Header::kAnnounced, 1, 2, 0, 0, 5}},
      {"pull", {kPull, 0, 1, 2}},
      {"pulled", {kPulled, Header::kAnnounced, 1, 2}},
      {"more", {kMore}},
      {"done", {.kind = kDone, .id = 1, .data = 5}},
      {"throttle", {.kind = kThrottle, .data = 1}}};
  for (const auto& [what, header] : headers) {
    Header::Bytes live;
    const Bytes bytes = recorded(what, header.encode(live));
    ByteReader frame(bytes);
    EXPECT_EQ(Header::decode(frame), header) << what;
  }
}

}  // namespace
}  // namespace dts::wire
