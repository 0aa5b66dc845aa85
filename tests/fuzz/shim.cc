// The datagrams and frames of the socket shim's helpers.
#include "frontends/preload/stream/discovery.h"
#include "frontends/preload/stream/outbound.h"
#include "tests/fuzz/target.h"

namespace dts::fuzz {
namespace {

using preload::Answer;
using preload::Frame;
using preload::Invite;

// No input can forge a proof, so the target adds one, as a peer with the key would.
void check_datagram(Bytes bytes) {
  const runtime::Key key{};
  const runtime::Key proof = runtime::authenticate(key, {bytes});
  bytes.insert(bytes.end(), proof.begin(), proof.end());
  const ByteView body = ByteView(bytes).first(bytes.size() - proof.size());
  const auto check = [&](const auto& decoded) {
    if (!decoded) return;
    const Bytes again = decoded->encode(key);
    require(starts_with(body, ByteView(again).first(again.size() - proof.size())),
            "a datagram survives a round trip");
  };
  check(Invite::decode(bytes, key));
  check(Answer::decode(bytes, key));
}

// One stream takes the frames, and its reader catches up at each FIN.
void check_frames(ByteView bytes, std::size_t plain_bytes) {
  preload::Inbound inbound;
  preload::Outbound outbound;
  inbound.backlog.skip(plain_bytes);
  outbound.start();
  std::uint64_t granted = 0;
  for (ByteReader message(bytes); !message.rest().empty();) {
    const ByteView rest = message.rest();
    const auto frame = Frame::decode(message);
    if (!frame) return;
    Bytes header(Frame::kHeaderBytes);
    frame->encode_header(header);
    require(starts_with(rest, header), "a header survives a round trip");
    if (frame->kind == Frame::Kind::kStart && !inbound.start(frame->value)) return;
    if (frame->kind == Frame::Kind::kCredit) outbound.raise_limit(frame->value);
    if (frame->kind == Frame::Kind::kData || frame->kind == Frame::Kind::kUrgent) {
      const auto fresh = inbound.admit(frame->payload);
      if (!fresh) return;
      inbound.backlog.append({*fresh, frame->kind == Frame::Kind::kUrgent && fresh->size() == 1});
    }
    for (auto& backlog = inbound.backlog; frame->kind == Frame::Kind::kFin && !backlog.empty();) {
      const std::size_t size = backlog.piece_at(backlog.begin()).bytes.size();
      require(size != 0, "the reader can always go on");
      backlog.drop_before(backlog.begin() + size);
    }
    if (const auto limit = inbound.grant()) {
      require(std::exchange(granted, *limit) < *limit, "credit only grows");
    }
    require(inbound.backlog.size() <= bytes.size(), "a stream holds no more than it was sent");
    require(outbound.credit(true) >= outbound.credit(false), "closing takes no credit away");
  }
}

void run_shim(ByteView bytes) {
  Input input(bytes);
  check_datagram(input.block());
  const std::size_t plain_bytes = input.take<std::uint16_t>();
  check_frames(input.rest(), plain_bytes);
}

std::vector<Bytes> shim_seeds() {
  const Address client = Address::parse("192.0.2.1:40000").value();
  const Address server = Address::parse("[2001:db8::2]:6379").value();
  std::vector<Bytes> seeds;
  for (const Bytes& datagram : {Invite{1, 2, {client, server}, server}.encode({}),
                                Answer{.via = server, .alternates = {client}}.encode({})}) {
    Script script;
    script.block(ByteView(datagram).first(datagram.size() - sizeof(runtime::Key)));
    script.put(std::uint16_t{5});
    using enum Frame::Kind;
    for (const Frame& frame :
         {Frame{kStart, 1, 3}, Frame{kData, 1, 0, bytes_of("hello")},
          Frame{kUrgent, 1, 0, bytes_of("!")}, Frame{kCredit, 1, 500'000}, Frame{kFin, 1}}) {
      Bytes header(Frame::kHeaderBytes);
      frame.encode_header(header);
      script.add(header).add(frame.payload);
    }
    seeds.push_back(script.bytes);
  }
  return seeds;
}

const bool kShim = enrol({"shim", run_shim, shim_seeds});

}  // namespace
}  // namespace dts::fuzz
