#include "dts/cm/connect_requests.h"

#include <algorithm>

#include "transports/transport.h"

namespace dts::runtime {
namespace {

constexpr std::size_t kProofBytes = 16;
using RequestBytes = std::array<std::byte, transport::kRequestBytesMax>;

Bytes copy_of(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

}  // namespace

Reply reply_of(ByteView answer) {
  return answer.empty() ? Reply::kMalformed : static_cast<Reply>(answer[0]);
}

std::string_view describe(Reply reply) {
  switch (reply) {
    case Reply::kYes:
      return "the peer's answer does not prove the session";
    case Reply::kMalformed:
      return "the peer did not understand the request";
    case Reply::kWrongVersion:
      return "the peer speaks no wire version that this end does";
    case Reply::kNotListening:
      return "the peer accepts no new connections there";
    case Reply::kUnknownSession:
      return "the peer does not know the session";
    case Reply::kWrongProof:
      return "the peer did not accept the proof of the session";
    case Reply::kStale:
      return "the peer has seen a newer dial";
    case Reply::kBusy:
      return "the peer is at its limit of connections";
  }
  return "the peer said no";
}

Bytes Hello::encode() const {
  RequestBytes bytes;
  ByteWriter writer(bytes);
  writer.put(RequestKind::kHello, version_min, version_max);
  writer.put_bytes(public_key);
  if (listener != 0) writer.put(listener);
  return copy_of(writer.written());
}

std::optional<Hello> Hello::decode(ByteView request) {
  ByteReader reader(request);
  RequestKind kind{};
  Hello hello;
  reader.get(kind, hello.version_min, hello.version_max);
  std::ranges::copy(reader.get_bytes(sizeof(Key)), hello.public_key.begin());
  if (!reader.ok() || kind != RequestKind::kHello) return std::nullopt;
  reader.get(hello.listener);
  return hello;
}

std::optional<std::uint8_t> Hello::version() const {
  const std::uint8_t newest = std::min(version_max, kWireVersionMax);
  if (newest < std::max(version_min, kWireVersionMin)) return std::nullopt;
  return newest;
}

std::uint64_t session_id(const Key& secret, bool leader) {
  const Key mac = authenticate(secret, {bytes_of(leader ? "leader" : "follower")});
  std::uint64_t id = 0;
  ByteReader(mac).get(id);
  return id;
}

Bytes SessionRequest::encode(const Key& secret) const {
  RequestBytes bytes;
  ByteWriter writer(bytes);
  writer.put(kind, session, path, generation);
  const Key proof = authenticate(secret, {bytes_of("claim"), writer.written()});
  writer.put_bytes(ByteView(proof).first(kProofBytes));
  return copy_of(writer.written());
}

std::optional<SessionRequest> SessionRequest::decode(ByteView request) {
  ByteReader reader(request);
  SessionRequest decoded;
  reader.get(decoded.kind, decoded.session, decoded.path, decoded.generation);
  const bool known = decoded.kind == RequestKind::kJoin || decoded.kind == RequestKind::kAsk;
  if (!reader.ok() || !known || reader.rest().size() != kProofBytes) return std::nullopt;
  return decoded;
}

Bytes SessionRequest::yes(const Key& secret) const {
  RequestBytes bytes;
  ByteWriter writer(bytes);
  writer.put(Reply::kYes);
  const Key proof = authenticate(secret, {bytes_of("yes"), encode(secret)});
  writer.put_bytes(ByteView(proof).first(kProofBytes));
  return copy_of(writer.written());
}

}  // namespace dts::runtime
