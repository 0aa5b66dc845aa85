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

// An end's window is the number of its receive slots that the peer may fill with data.
inline constexpr std::uint32_t kWindowMax = 127;

// The private data of rdma_cm: version, kind, body size, MTU, probe key, body, probe address,
// resting window. Trailing fields that are zero are left out.
struct PrivateData {
  enum class Kind : std::uint8_t {
    kDial = 1,     // In a CM request. The body is the connect request.
    kAccept = 2,   // In a reply. The body is the answer.
    kRefuse = 3,   // In a reject. The body is the answer.
    kFailure = 4,  // In a reject. The body is text that says why no link could be made.
  };
  static constexpr std::size_t kHeaderBytes = 8;
  static constexpr std::size_t kTextBytesMax = 140;  // A reject carries 148 bytes.
  // A request carries 56 bytes, so a dial with a longer body has no room for a resting window.
  static constexpr std::size_t kBodyBytesMaxBesideWindow = 56 - kHeaderBytes - 8 - 1;

  Kind kind{};
  std::uint32_t probe_key = 0;
  ByteView body;
  // As ibv_mtu numbers it: the most that a dial can use, or what an accept settles on. Else zero.
  std::uint8_t mtu = 0;
  std::uint64_t probe_address = 0;  // Zero except on siw.
  // The data slots that this end starts with, and keeps at rest. The windows are adaptive if both
  // ends give one, and otherwise fixed.
  std::uint8_t resting_window = 0;

  std::vector<std::byte> encode() const {
    const bool has_window = resting_window != 0;
    const bool has_address = has_window || probe_address != 0;
    std::vector<std::byte> bytes(kHeaderBytes + body.size() +
                                 (has_address ? sizeof probe_address : 0) + (has_window ? 1 : 0));
    ByteWriter writer(bytes);
    writer.put(kWireVersion, kind, static_cast<std::uint8_t>(body.size()), mtu, probe_key);
    writer.put_bytes(body);
    if (has_address) writer.put(probe_address);
    if (has_window) writer.put(resting_window);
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
    if (reader.rest().size() < sizeof private_data.probe_address) return private_data;
    reader.get(private_data.probe_address);
    if (!reader.rest().empty()) reader.get(private_data.resting_window);
    if (private_data.resting_window > kWindowMax) return {};
    return private_data;
  }
};
static_assert(PrivateData::kHeaderBytes + kRequestBytesMax <= 56, "a request carries 56 bytes");

// Every SEND fills one receive slot at the peer, and starts with this header: kind, data slots
// returned, update slots returned, and a byte about the windows, which is zero if they are fixed.
enum class SendKind : std::uint8_t {
  kData = 1,     // At least one byte of the frame stream follows.
  kUpdate = 2,   // Nothing follows. Beside its window, each end has one slot for these.
  kRelease = 3,  // Nothing follows. It fills a data slot, which then leaves the window.
};
inline constexpr std::size_t kSendHeaderBytes = 4;
// The parts of the last byte: how many of the returned data slots are new to the window, and
// whether the sender has no data slot left.
inline constexpr std::uint8_t kAddedSlotsMask = 0x7f;
inline constexpr std::uint8_t kOutOfSlots = 0x80;

inline constexpr std::size_t kFramePayloadBytesMax = 8192;
inline constexpr std::size_t kFrameBytesMax =
    kFramePrefixBytes + kHeaderBytesMax + kFramePayloadBytesMax;

// A slot of an adaptive window holds any frame, so a window of one never blocks a link for good.
inline constexpr std::size_t kSlotBytes = 8320;
static_assert(kSendHeaderBytes + kFrameBytesMax <= kSlotBytes);

inline constexpr std::uint32_t kFixedWindow = 15;
inline constexpr std::size_t kFixedSlotBytes = 3072;
inline constexpr std::uint32_t kFixedFrameSlotsMax =
    (kFrameBytesMax - 1) / (kFixedSlotBytes - kSendHeaderBytes) + 1;

// An end that owes this many data slots, and has no data to carry them, sends an update. Each
// update gives its receiver room for any frame, and that frame returns the update's slot, so
// neither end can be stuck. An update owes no data slot, so one never causes another. An end that
// owes fewer must send none, because its peer need not have the slot posted then.
constexpr std::uint32_t update_slots_min(std::uint32_t window) { return std::max(window / 2, 1U); }
inline constexpr std::uint32_t kFixedUpdateSlotsMin = 5;
// An iWARP link keeps one data slot aside.
static_assert(kFixedUpdateSlotsMin >= kFixedFrameSlotsMax &&
              kFixedWindow - 1 - kFixedUpdateSlotsMin >= kFixedFrameSlotsMax);

}  // namespace dts::transport::verbs
