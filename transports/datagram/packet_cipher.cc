#include "transports/datagram/packet_cipher.h"

#include <algorithm>
#include <cassert>

namespace dts::transport::datagram {

PacketCipher::PacketCipher(const LinkSecrets& secrets, Scratch& scratch)
    : scratch_(scratch), sealer_(secrets.sending), opener_(secrets.receiving) {
  scratch.sealed.resize(kBurstBytesMax);
  scratch.opened.resize(kPacketBytesMax);
}

std::span<const Packet> PacketCipher::seal(std::span<const Packet> packets) {
  ByteSpan room = scratch_.sealed;
  std::size_t count = 0;
  for (const Packet& packet : packets) {
    assert(packet.size() + kOverheadBytes <= room.size());
    const ByteSpan sealed = room.first(packet.size() + kOverheadBytes);
    Envelope envelope{.length = static_cast<std::uint16_t>(sealed.size())};
    ByteReader(packet.head).get(envelope.type, envelope.id);
    ByteWriter writer(sealed);
    envelope.write(writer);
    writer.put(sent_);
    Cipher::Tag tag;
    if (!sealer_.seal(sent_++, sealed.first(Envelope::kBytes),
                      {packet.head.subspan(Envelope::kBytes), packet.body},
                      &sealed[writer.written().size()], tag)) {
      continue;
    }
    std::ranges::copy(tag, sealed.last(tag.size()).begin());
    scratch_.packets[count++] = {sealed};
    room = room.subspan(sealed.size());
  }
  return std::span(scratch_.packets).first(count);
}

std::optional<ByteView> PacketCipher::open(Type type, LinkId id, ByteView rest) {
  if (rest.size() < kOverheadBytes || rest.size() > kPacketBytesMax) return std::nullopt;
  std::array<std::byte, Envelope::kBytes> envelope;
  ByteWriter writer(envelope);
  Envelope{type, id, static_cast<std::uint16_t>(Envelope::kBytes + rest.size())}.write(writer);
  std::uint64_t number = 0;
  ByteReader(rest).get(number);
  const ByteView sealed = rest.subspan(sizeof number, rest.size() - kOverheadBytes);
  Cipher::Tag tag;
  std::ranges::copy(rest.last(tag.size()), tag.begin());
  if (was_seen(number) || !opener_.open(number, envelope, sealed, tag, scratch_.opened.data())) {
    return std::nullopt;
  }
  note_seen(number);
  return ByteView(scratch_.opened).first(sealed.size());
}

bool PacketCipher::was_seen(std::uint64_t number) const {
  return number < seen_end_ &&
         (seen_end_ - number > kReplayWindow || seen_[number % kReplayWindow]);
}

void PacketCipher::note_seen(std::uint64_t number) {
  if (number >= seen_end_ && number - seen_end_ >= kReplayWindow) {
    seen_.reset();
    seen_end_ = number;
  }
  for (; seen_end_ <= number; ++seen_end_) seen_[seen_end_ % kReplayWindow] = false;
  seen_[number % kReplayWindow] = true;
}

}  // namespace dts::transport::datagram
