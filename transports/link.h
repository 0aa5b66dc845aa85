// The one interface between the core and every transport.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/bytes.h"
#include "dts/error.h"
#include "transports/memory.h"

namespace dts::transport {

// A frame is a header of 1 to kHeaderBytesMax bytes and a payload. A link looks into neither.
inline constexpr std::size_t kHeaderBytesMax = 64;
inline constexpr std::size_t kPayloadBytesMax = std::size_t{1} << 20;
// Every link takes payloads of at least this size.
inline constexpr std::size_t kPayloadBytesMin = 4096;

// Receives what a link reports. The link's owner implements it. Calls come from the worker's poll,
// never from inside a call to the link. Inside them the handler may call set_handler() between
// frames, and nothing else on that link.
class LinkHandler {
 public:
  // Between frames, a link may offer the bytes that it holds, in the format of frame_stream.h. The
  // handler takes whole frames from the front, and returns their size. The link reports the others
  // through the next three calls.
  virtual std::size_t take_frames(ByteView /*stream*/) { return 0; }
  // A frame begins. With no payload this is the whole frame.
  virtual void on_header(ByteView header, std::size_t payload_size) = 0;
  // Where the payload goes from `offset` on. The span may be shorter than the rest, and then the
  // link asks again; an empty one means "discard the rest". The span is valid only until the link
  // next calls the handler or returns from its poll.
  virtual ByteSpan receive_buffer(std::size_t offset) = 0;
  // The whole payload has landed or been discarded.
  virtual void on_payload() = 0;

  // More bytes have come, of something that cannot be reported until it is whole.
  virtual void on_progress() {}

  // The oldest `count` puts and gets are done at the target, and their local bytes are free.
  virtual void on_direct_done(std::size_t count) = 0;
  virtual void on_probe_answered() = 0;
  // A send() or transfer() that was turned down may now succeed.
  virtual void on_writable() = 0;

  // Called at most once, and not after fence(). kRemoteAccess says that the peer refused the oldest
  // put or get that is not done, and kAccessDenied that this end refused one of the peer's. kClosed
  // says that the peer's host closed or reset the link. The handler must still call fence().
  virtual void on_failed(const Error& error) = 0;
  // The last call. Nothing touches local memory through this link any more.
  virtual void on_fenced() = 0;

 protected:
  ~LinkHandler() = default;
};

enum class Direction : std::uint8_t { kPut, kGet };

// One put or get. `local` is not empty.
struct Transfer {
  Segment local;
  std::uint64_t remote_address;
};

// How much of a batch a link has started: its first `count` transfers. All of them are whole,
// except that the last covers only `last_size` bytes, which is fewer than asked if they had to be
// staged.
struct Started {
  std::size_t count = 0;
  std::size_t last_size = 0;
};

struct LinkCaps {
  std::size_t payload_bytes_max = kPayloadBytesMin;
  // Offers remote_key(), transfer() and probe().
  bool direct = false;
  // TransportWorker::poll() serves it, with no system call. Otherwise the reactor does.
  bool polled = false;
  // A new link takes only a few round trips to make, and nothing from a device.
  bool dials_quickly = false;
  // fence(kNow) has stopped it by the time it returns, so it may be destroyed without waiting for
  // on_fenced().
  bool fences_at_once = false;
  int numa_node = -1;            // Of its NIC, if known.
  std::size_t window_bytes = 0;  // How many must be in flight to fill it, if known.
  // If a put can be done before it is in memory: a byte of the peer's. Once a get of it is done,
  // all earlier puts are in memory.
  std::optional<RemoteKey> readback{};
};

// Cumulative counts for a whole port. Only their rise means anything.
struct CongestionCounters {
  std::uint64_t congestion_events = 0;  // Congestion marks and notifications, and retransmissions.
  std::uint64_t pauses = 0;             // Flow control that holds this link's packets back.
};

// One connection over a path, ordered and reliable until it fails. Frames, puts and gets take
// effect at the target in the order of the calls, except that a get may see later ones, and that a
// put may land ahead of frames and of puts that it does not overlap.
//
// A dial or a listener makes it, and then its caller owns it. Only the thread that runs its worker
// calls it, and it never waits for its handler. Destroying it fences it, blocking if need be, with
// no call to the handler.
class Link {
 public:
  virtual ~Link() = default;

  virtual LinkCaps caps() const = 0;
  // A new link needs a handler before the next poll. If the handler changes in the middle of a
  // frame, the rest of that frame goes to the new one.
  virtual void set_handler(LinkHandler& handler) = 0;

  // Takes a whole frame and keeps no reference to it, or returns false and later reports
  // on_writable(). After a failure it returns false.
  virtual bool send(ByteView header, ByteView payload) = 0;
  // An alternative to send() that saves a copy. Returns room for at least `size` bytes of whole
  // frames in the format of frame_stream.h, or an empty span. To send what it wrote there, the
  // caller gives commit_frames() the size, before any other call.
  virtual ByteSpan frame_room(std::size_t /*size*/) { return {}; }
  virtual void commit_frames(std::size_t /*size*/) {}
  // Starts everything taken so far, with one doorbell or system call.
  virtual void flush() = 0;

  // The key with which the peer's end of this link reaches the first byte of `memory`, if any.
  virtual std::optional<RemoteKey> remote_key(const Memory& /*memory*/) { return std::nullopt; }
  // Whether its NIC can use that device memory for this end's puts and gets. No other device memory
  // may be given to transfer(), and this only in a batch of one.
  virtual bool reaches(const Memory& /*memory*/) const { return false; }
  // Starts the leading transfers of a batch, all of which use the remote `key`. The target's
  // handler has no part in them. If it starts none, on_writable() follows as for send(). The local
  // bytes stay in use until on_direct_done() or on_fenced().
  virtual Started transfer(Direction /*direction*/, std::span<const Transfer> /*batch*/,
                           std::uint32_t /*key*/) {
    return {};
  }
  // A batch of one. Each returns how many bytes of `local` it has started.
  std::size_t put(const Segment& local, RemoteKey remote) {
    const Transfer one{local, remote.address};
    return transfer(Direction::kPut, {&one, 1}, remote.key).last_size;
  }
  std::size_t get(const Segment& local, RemoteKey remote) {
    const Transfer one{local, remote.address};
    return transfer(Direction::kGet, {&one, 1}, remote.key).last_size;
  }
  // Asks the peer's NIC, or the software that stands in for one, for a sign of life. It works even
  // when the link is full. A call while a probe is out gets no answer of its own, but helps the
  // link to recover if that probe was lost.
  virtual void probe() {}

  // For a link whose frames travel in smaller packets than its puts and gets: has the peer send one
  // packet of the largest size, and holds later frames back until it has come. It may be turned
  // down as send() is.
  virtual bool test_largest_packet() { return true; }
  // These two tell a peer that is not polling from one that is out of reach, where the transport
  // can. They may make a system call.
  //
  // Whether the peer's host has answered the latest packet. A link that is `direct` has probe().
  virtual bool host_answers() const { return false; }
  // Whether the peer's host holds every frame, so that it will deliver them even if this end exits.
  virtual bool all_acked() const { return false; }
  // The latest sample of the port's counters. It does not block.
  virtual CongestionCounters congestion_counters() const { return {}; }
  virtual void sample_counters() {}  // Has a new sample taken soon.
  // What was chosen for this link, such as its device and MTU, for a person to read.
  virtual std::string describe() const { return {}; }

  // For drills: this host ignores the peer's packets, as if they were lost. A link that cannot
  // survive that reports a failure, but tells the peer nothing until it is fenced or hears again.
  virtual void set_drop_input(bool /*drop_input*/) {}

  // Stops the link without the peer's help. Frames and completions that had already arrived may
  // still be reported, and then on_fenced() follows, unless the device refuses to stop. With
  // kAfterFlush, frames that were just flushed get a fair chance to arrive, which may take a moment
  // longer.
  enum class FenceWhen { kNow, kAfterFlush };
  virtual void fence(FenceWhen when) = 0;
  // After on_fenced(): the device did not stop in good order, so it may have acknowledged puts of
  // the peer's that it never placed.
  virtual bool may_have_lost_puts() const { return false; }
  // Finishes a fence that has begun, and may block for that. Returns false if the device refuses.
  virtual bool finish_fence() { return true; }
  // For a fence that does not finish: destroying the link will not wait for it.
  virtual void give_up_fence() {}
};

// Link::transfer() for a link that takes one transfer at a time. `start(local, remote)` returns how
// many bytes it has started.
template <typename Start>
Started start_each(std::span<const Transfer> batch, std::uint32_t key, Start start) {
  Started started;
  for (const Transfer& each : batch) {
    const std::size_t size = start(each.local, RemoteKey{each.remote_address, key});
    if (size != 0) started = {started.count + 1, size};
    if (size != each.local.size) break;
  }
  return started;
}

}  // namespace dts::transport
