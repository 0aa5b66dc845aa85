#include "dts/cm/handshake_params.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"

namespace dts::runtime {
namespace {

constexpr std::uint8_t kHasKey = 1;
constexpr std::uint8_t kDefaultPaths = 2;
constexpr std::uint8_t kAtHandshake = 1;
constexpr std::uint8_t kHasTrafficClass = 2;
constexpr std::uint8_t kInStripe = 4;
constexpr std::uint8_t kEncrypts = 8;
constexpr std::uint8_t kDrained = 16;
constexpr std::size_t kTextBytesMax = 512;
constexpr std::uint8_t kTakesClosing = 1;
constexpr std::uint8_t kTakesHeads = 2;
constexpr std::uint8_t kPathUpdate = 1;
constexpr std::uint8_t kNicSharing = 2;

template <typename Write>
Bytes encode_with(Write write) {
  Bytes bytes(kParamsBytesMax);
  ByteWriter writer(bytes);
  write(writer);
  bytes.resize(writer.written().size());
  return bytes;
}

// A length, then the bytes. Readers ignore what a block holds past the fields that they know.
void put_block(ByteWriter& writer, ByteView bytes) {
  writer.put(static_cast<std::uint16_t>(bytes.size()));
  writer.put_bytes(bytes);
}

ByteView get_block(ByteReader& reader) {
  std::uint16_t size = 0;
  reader.get(size);
  return reader.get_bytes(size);
}

void put_text(ByteWriter& writer, std::string_view text) {
  put_block(writer, bytes_of(text.substr(0, kTextBytesMax)));
}

std::string get_text(ByteReader& reader) {
  return log::printable(text_of(get_block(reader)).substr(0, kTextBytesMax));
}

// An IPv6 scope means nothing on another host, so it is not sent.
void put_address(ByteWriter& writer, const Address& address) {
  put_text(writer, address.empty() ? "" : address.with_scope(0).host());
  writer.put(address.port());
}

Address get_address(ByteReader& reader) {
  const auto host = Address::parse_host(get_text(reader));
  std::uint16_t port = 0;
  reader.get(port);
  return host ? host->with_port(port) : Address();
}

void put_error(ByteWriter& writer, const Error& error) {
  writer.put(error.code);
  put_text(writer, error.message);
}

Error get_error(ByteReader& reader) {
  Error error;
  reader.get(error.code);
  error.message = get_text(reader);
  return error;
}

void put_path(ByteWriter& outer, const PathParams& path) {
  put_block(outer, encode_with([&](ByteWriter& writer) {
              put_text(writer, path.name);
              writer.put(path.transport,
                         static_cast<std::uint8_t>((path.at_handshake ? kAtHandshake : 0) |
                                                   (path.traffic_class ? kHasTrafficClass : 0) |
                                                   (path.in_stripe ? kInStripe : 0) |
                                                   (path.encrypts ? kEncrypts : 0) |
                                                   (path.is_drained ? kDrained : 0)),
                         static_cast<std::uint8_t>(path.addresses.size()));
              for (const Address& address : path.addresses) put_address(writer, address);
              put_error(writer, path.problem);
              if (path.traffic_class) writer.put(*path.traffic_class);
              if (path.alternate_port != 0) writer.put(path.alternate_port);
            }));
}

bool get_path(ByteReader reader, PathParams& path) {
  std::uint8_t flags = 0;
  std::uint8_t count = 0;
  path.name = get_text(reader);
  reader.get(path.transport, flags, count);
  path.at_handshake = (flags & kAtHandshake) != 0;
  path.in_stripe = (flags & kInStripe) != 0;
  path.encrypts = (flags & kEncrypts) != 0;
  path.is_drained = (flags & kDrained) != 0;
  if (count > kAddressesMax) return false;
  for (; count > 0; --count) path.addresses.push_back(get_address(reader));
  path.problem = get_error(reader);
  if ((flags & kHasTrafficClass) != 0) reader.get(path.traffic_class.emplace());
  if (!reader.ok()) return false;
  reader.get(path.alternate_port);
  return std::ranges::none_of(path.addresses, &Address::empty);
}

Error malformed(const char* what) {
  return {Errc::kProtocol, std::string("the peer's handshake has ") + what};
}

}  // namespace

Bytes HandshakeParams::encode() const {
  return encode_with([this](ByteWriter& writer) {
    writer.put(
        limits.depth, limits.message_buffer,
        static_cast<std::uint8_t>((has_key ? kHasKey : 0) | (default_paths ? kDefaultPaths : 0)),
        require.value_or(TransportKind{}), static_cast<std::uint8_t>(paths.size()));
    put_address(writer, listen_port);
    for (const PathParams& path : paths) put_path(writer, path);
    const auto features = static_cast<std::uint8_t>((limits.takes_closing ? kTakesClosing : 0) |
                                                    (limits.takes_heads ? kTakesHeads : 0));
    if (features != 0 || listener != 0) writer.put(features, listener);
  });
}

Result<HandshakeParams> HandshakeParams::decode(ByteView bytes) {
  ByteReader reader(bytes);
  HandshakeParams params;
  std::uint8_t flags = 0;
  std::uint8_t count = 0;
  TransportKind required{};
  reader.get(params.limits.depth, params.limits.message_buffer, flags, required, count);
  params.has_key = (flags & kHasKey) != 0;
  params.default_paths = (flags & kDefaultPaths) != 0;
  if (required != TransportKind{}) params.require = required;
  params.listen_port = get_address(reader);
  if (!reader.ok()) return malformed("too few bytes");
  if (params.limits.depth == 0 || params.limits.depth > core::Limits::kDepthMax ||
      params.limits.message_buffer < core::Limits::kMessageBufferMin) {
    return malformed("limits out of range");
  }
  if (count == 0 || count > kPathsMax) return malformed("a wrong number of paths");
  params.paths.resize(count);
  for (PathParams& path : params.paths) {
    if (!get_path(ByteReader(get_block(reader)), path)) return malformed("a malformed path");
  }
  std::uint8_t features = 0;
  reader.get(features, params.listener);  // Zeros from a peer that sends neither.
  params.limits.takes_closing = (features & kTakesClosing) != 0;
  params.limits.takes_heads = (features & kTakesHeads) != 0;
  return params;
}

Bytes PathUpdate::encode() const {
  return encode_with([this](ByteWriter& writer) {
    writer.put(kPathUpdate, path);
    put_path(writer, params);
  });
}

std::optional<PathUpdate> PathUpdate::decode(ByteView bytes) {
  ByteReader reader(bytes);
  PathUpdate note;
  std::uint8_t kind = 0;
  reader.get(kind, note.path);
  if (kind != kPathUpdate || !get_path(ByteReader(get_block(reader)), note.params)) return {};
  return note;
}

Bytes NicSharing::encode() const {
  return encode_with([this](ByteWriter& writer) {
    writer.put(kNicSharing);
    for (const std::uint8_t others : paths) writer.put(others);
  });
}

std::optional<NicSharing> NicSharing::decode(ByteView bytes) {
  ByteReader reader(bytes);
  NicSharing note;
  std::uint8_t kind = 0;
  reader.get(kind);
  for (std::uint8_t& others : note.paths) reader.get(others);
  if (kind != kNicSharing || !reader.ok()) return {};
  return note;
}

Bytes encode_refusal(const Error& why) {
  return encode_with([&](ByteWriter& writer) { put_error(writer, why); });
}

Error decode_refusal(ByteView bytes) {
  ByteReader reader(bytes);
  const Error why = get_error(reader);
  const bool known = why.code == Errc::kWrongKey || why.code == Errc::kNoPath;
  return {known ? why.code : Errc::kRefused, "the peer refused the connection: " + why.message};
}

}  // namespace dts::runtime
