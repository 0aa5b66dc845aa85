#include "frontends/libfabric/protocol/header.h"

namespace dts::libfabric {
namespace {

constexpr std::array kNumbers = {&Header::id,   &Header::size, &Header::tag,
                                 &Header::data, &Header::key,  &Header::address};

}  // namespace

ByteView Header::encode(Bytes& into) const {
  ByteWriter writer(into);
  writer.put(kind, flags, std::uint8_t{0});
  for (std::size_t index = 0; index < kNumbers.size(); ++index) {
    if (this->*kNumbers[index] == 0) continue;
    into[2] |= std::byte{1} << index;
    writer.put(this->*kNumbers[index]);
  }
  return writer.written();
}

std::optional<Header> Header::decode(ByteReader& frame) {
  Header header;
  std::uint8_t present = 0;
  frame.get(header.kind, header.flags, present);
  for (std::size_t index = 0; index < kNumbers.size(); ++index) {
    if ((present >> index & 1) != 0) frame.get(header.*kNumbers[index]);
  }
  if (!frame.ok() || present >> kNumbers.size() != 0 || header.kind < Kind::kHello ||
      header.kind > Kind::kThrottle) {
    return std::nullopt;
  }
  return header;
}

}  // namespace dts::libfabric
