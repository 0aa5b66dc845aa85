#include "frontends/preload/engine/offer.h"

#include <string>

namespace dts::preload {
namespace {

constexpr std::string_view kOfferTag = "dtso";
constexpr std::string_view kClaimTag = "dtsc";
constexpr std::uint8_t kVersion = 1;

// IPv6 scope ids are left out, because each host numbers its interfaces differently.
std::string to_text(const Tuple& tuple) {
  return tuple.connecting.with_scope(0).to_string() + ' ' +
         tuple.accepting.with_scope(0).to_string();
}

std::vector<std::byte> sign(std::string_view tag, const Offer& offer, const runtime::Key& key,
                            const Tuple& tuple) {
  std::vector<std::byte> bytes(Offer::kBytes);
  ByteWriter writer(bytes);
  writer.put_bytes(bytes_of(tag));
  writer.put(kVersion, offer.nonce[0], offer.nonce[1], offer.port);
  writer.put_bytes(runtime::authenticate(key, {writer.written(), bytes_of(to_text(tuple))}));
  return bytes;
}

std::optional<Offer> fields_of(ByteView bytes) {
  if (bytes.size() != Offer::kBytes) return std::nullopt;
  Offer offer;
  ByteReader(bytes.subspan(kOfferTag.size() + sizeof(kVersion)))
      .get(offer.nonce[0], offer.nonce[1], offer.port);
  return offer;
}

}  // namespace

std::vector<std::byte> Offer::encode(const runtime::Key& key, const Tuple& tuple) const {
  return sign(kOfferTag, *this, key, tuple);
}

std::optional<Offer> Offer::decode(ByteView bytes, const runtime::Key& key, const Tuple& tuple) {
  const auto offer = fields_of(bytes);
  return offer && runtime::same_bytes(bytes, offer->encode(key, tuple)) ? offer : std::nullopt;
}

std::vector<std::byte> Offer::claim(const runtime::Key& key, const Tuple& tuple) const {
  return sign(kClaimTag, *this, key, tuple);
}

std::optional<Offer::Nonce> Offer::nonce_of_claim(ByteView bytes) {
  const auto offer = fields_of(bytes);
  return offer ? std::optional(offer->nonce) : std::nullopt;
}

}  // namespace dts::preload
