// What the two ends of a queue pair must agree on. All numbers are little-endian.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "transports/frame_stream.h"
#include "transports/transport.h"

namespace dts::transport::verbs {

// A change to any size in this file needs a new version too.
inline constexpr std::uint8_t kWireVersion = 1;

// The private data of rdma_cm: version, kind, body size, MTU, probe key, body, and then the probe
// address unless it is zero.
struct PrivateData {
  enum class Kind : std::uint8_t {
    kDial = 1,     // In a CM request. The body is the connect request.
    kAccept = 2,   // In a reply. The body is the answer.
    kRefuse = 3,   // In a reject. The body is the answer.
    kFailure = 4,  // In a reject. The body is text that says why no link could be made.
  };
  static constexpr std::size_t kHeaderBytes = 8;
  static constexpr std::size_t kTextBytesMax = 140;  // A reject carries 148 bytes.

  Kind kind{};
  std::uint32_t probe_key = 0;
  ByteView body;
  // As ibv_mtu numbers it: the most that a dial can use, or what an accept settles on. Else zero.
  std::uint8_t mtu = 0;
  std::uint64_t probe_address = 0;  // Zero on RoCE, where a request has no room for it.

  std::vector<std::byte> encode() const {
    std::vector<std::byte> bytes(kHeaderBytes + body.size() +
                                 (probe_address != 0 ? sizeof probe_address : 0));
    ByteWriter writer(bytes);
    writer.put(kWireVersion, kind, static_cast<std::uint8_t>(body.size()), mtu, probe_key);
    writer.put_bytes(body);
    if (probe_address != 0) writer.put(probe_address);
    return bytes;
  }

  // `bytes` may be padded.
  static std::optional<PrivateData> decode(ByteView bytes) {
    PrivateData private_data;
    std::uint8_t version = 0, size = 0;
    ByteReader reader(bytes);
    reader.get(version, private_data.kind, size, private_data.mtu, private_data.probe_key);
    private_data.body = reader.get_bytes(size);
    const std::size_t size_max =
        private_data.kind == Kind::kFailure ? kTextBytesMax : kRequestBytesMax;
    if (!reader.ok() || version != kWireVersion || size == 0 || size > size_max) return {};
    if (reader.rest().size() >= sizeof private_data.probe_address)
      reader.get(private_data.probe_address);
    return private_data;
  }
};
static_assert(PrivateData::kHeaderBytes + kRequestBytesMax <= 56, "a request carries 56 bytes");

// Every SEND fills one receive slot at the peer, and starts with this header: kind, data slots
// returned, update slots returned, a zero byte.
enum class SendKind : std::uint8_t {
  kData = 1,    // At least one byte of the frame stream follows.
  kUpdate = 2,  // Nothing follows.
};
inline constexpr std::size_t kSendHeaderBytes = 4;

inline constexpr std::uint32_t kSlots = 16;
inline constexpr std::uint32_t kDataSlots = kSlots - 1;  // The other one is for an update.
inline constexpr std::size_t kSlotBytes = 3072;
inline constexpr std::size_t kSlotStreamBytes = kSlotBytes - kSendHeaderBytes;
inline constexpr std::size_t kFramePayloadBytesMax = 8192;
inline constexpr std::uint32_t kFrameSlotsMax =
    (kFramePrefixBytes + kHeaderBytesMax + kFramePayloadBytesMax - 1) / kSlotStreamBytes + 1;

// An end that owes this many data slots, and has no data to carry them, sends an update. Only data
// makes an update due, so one update never causes another. Each gives its receiver room for any
// frame, and that frame returns the update's slot, so neither end can be stuck.
inline constexpr std::uint32_t kUpdateSlotsMin = 5;
// An iWARP link keeps one data slot aside.
static_assert(kUpdateSlotsMin >= kFrameSlotsMax &&
              kDataSlots - 1 - kUpdateSlotsMin >= kFrameSlotsMax);

}  // namespace dts::transport::verbs
