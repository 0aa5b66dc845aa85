#include "dts/remote_slice.h"

#include <string>

#include "base/bytes.h"
#include "base/out_of_memory.h"

namespace dts {
namespace {

constexpr std::uint8_t kFormat = 1;

Error not_a_slice(const std::string& why) {
  return {Errc::kInvalidArgument, "not a remote slice: " + why};
}

}  // namespace

std::array<std::byte, RemoteSlice::kEncodedBytes> RemoteSlice::encode() const {
  std::array<std::byte, kEncodedBytes> bytes{};
  ByteWriter(bytes).put(kFormat, rights, region, token, offset, size);
  return bytes;
}

Result<RemoteSlice> RemoteSlice::decode(std::span<const std::byte> bytes) {
  return catch_out_of_memory([&]() -> Result<RemoteSlice> {
    if (bytes.size() != kEncodedBytes) {
      return not_a_slice(std::to_string(bytes.size()) + " bytes instead of " +
                         std::to_string(kEncodedBytes));
    }
    RemoteSlice slice;
    std::uint8_t format = 0;
    ByteReader(bytes).get(format, slice.rights, slice.region, slice.token, slice.offset,
                          slice.size);
    if (format != kFormat) return not_a_slice("unknown format " + std::to_string(format));
    if (!allows(Rights::kAll, slice.rights)) return not_a_slice("unknown rights");
    if (!fits(slice.offset, slice.size, UINT64_MAX)) return not_a_slice("its range overflows");
    return slice;
  });
}

}  // namespace dts
