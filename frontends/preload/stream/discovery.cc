#include "frontends/preload/stream/discovery.h"

#include <algorithm>

#include "base/mapped_address.h"

namespace dts::preload {
namespace {

constexpr std::string_view kInviteMagic = "dtsi";
constexpr std::string_view kAnswerMagic = "dtsa";
constexpr std::uint8_t kVersion = 1;

// IPv4 addresses travel in their IPv6-mapped form.
void put_address(ByteWriter& writer, const Address& address) {
  const in6_addr host = ipv6_host_of(address);
  writer.put_bytes(std::as_bytes(std::span(&host, 1)));
  writer.put(address.port());
}

Address get_address(ByteReader& reader) {
  sockaddr_in6 raw{AF_INET6};
  std::ranges::copy(reader.get_bytes(sizeof raw.sin6_addr),
                    reinterpret_cast<std::byte*>(&raw.sin6_addr));
  std::uint16_t port = 0;
  reader.get(port);
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw)).with_port(port);
}

template <typename PutFields>
std::vector<std::byte> seal(std::string_view magic, const runtime::Key& key, PutFields put_fields) {
  std::vector<std::byte> bytes(kDatagramBytesMax);
  ByteWriter writer(bytes);
  writer.put_bytes(bytes_of(magic));
  writer.put(kVersion);
  put_fields(writer);
  writer.put_bytes(runtime::authenticate(key, {writer.written()}));
  bytes.resize(writer.written().size());
  return bytes;
}

// A reader of the fields, if a holder of the key has sealed them.
std::optional<ByteReader> unseal(std::string_view magic, const runtime::Key& key, ByteView bytes) {
  if (bytes.size() < sizeof(runtime::Key)) return std::nullopt;
  const ByteView body = bytes.first(bytes.size() - sizeof(runtime::Key));
  ByteReader reader(body);
  const bool has_magic = text_of(reader.get_bytes(magic.size())) == magic;
  std::uint8_t version = 0;
  reader.get(version);
  if (!has_magic || version != kVersion ||
      !runtime::same_bytes(bytes.subspan(body.size()), runtime::authenticate(key, {body}))) {
    return std::nullopt;
  }
  return reader;
}

}  // namespace

std::string Tuple::to_string() const {
  return connecting.with_scope(0).to_string() + ' ' + accepting.with_scope(0).to_string();
}

std::array<std::uint16_t, 2> discovery_ports(std::uint16_t tcp_port) {
  const auto first = static_cast<std::uint16_t>(61440 + 2 * (tcp_port % 2048));
  return {first, static_cast<std::uint16_t>(first + 1)};
}

std::vector<std::byte> Invite::encode(const runtime::Key& key) const {
  return seal(kInviteMagic, key, [this](ByteWriter& writer) {
    writer.put(stream, helper);
    for (const Address& address : {tuple.connecting, tuple.accepting, via}) {
      put_address(writer, address);
    }
  });
}

std::optional<Invite> Invite::decode(ByteView bytes, const runtime::Key& key) {
  std::optional<ByteReader> reader = unseal(kInviteMagic, key, bytes);
  if (!reader) return std::nullopt;
  Invite invite;
  reader->get(invite.stream, invite.helper);
  for (Address* address : {&invite.tuple.connecting, &invite.tuple.accepting, &invite.via}) {
    *address = get_address(*reader);
  }
  return reader->ok() ? std::optional(invite) : std::nullopt;
}

std::vector<std::byte> Answer::encode(const runtime::Key& key) const {
  return seal(kAnswerMagic, key, [this](ByteWriter& writer) {
    const auto sent = std::span(alternates).first(std::min(alternates.size(), kAlternatesMax));
    writer.put(stream, helper, status);
    put_address(writer, via);
    writer.put(static_cast<std::uint8_t>(sent.size()));
    for (const Address& address : sent) put_address(writer, address);
  });
}

std::optional<Answer> Answer::decode(ByteView bytes, const runtime::Key& key) {
  std::optional<ByteReader> reader = unseal(kAnswerMagic, key, bytes);
  if (!reader) return std::nullopt;
  Answer answer;
  reader->get(answer.stream, answer.helper, answer.status);
  answer.via = get_address(*reader);
  std::uint8_t count = 0;
  reader->get(count);
  if (count > kAlternatesMax || answer.status > Status::kNoPath) return std::nullopt;
  while (count-- > 0) answer.alternates.push_back(get_address(*reader));
  return reader->ok() ? std::optional(answer) : std::nullopt;
}

}  // namespace dts::preload
