// Turns frames, puts, gets and probes into one chain of work requests, and completions back.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "base/bytes.h"
#include "base/ring.h"
#include "transports/verbs/completion_queue.h"
#include "transports/verbs/credits.h"
#include "transports/verbs/queue_pair.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {

// Collects work requests until flush() posts them with one doorbell. Requests are numbered and only
// some are signalled, so a completion stands for every request before it. Frames and staged bytes
// pass through a registered ring. RcQueues owns it, on the worker's thread.
class SendQueue {
 public:
  // Devices add a spare entry to a queue and round it up to a power of two. With the receives, this
  // is the most that stays within 128 completions.
  static constexpr std::uint32_t kDepth = 127 - kSlots;
  static constexpr std::uint32_t kRingBytes = 32 << 10;
  // What starts near the ring's end runs on past it, instead of wrapping.
  static constexpr std::size_t kBufferBytes = kRingBytes + kSlotBytes;

  // How the device names the bytes of a region: as they were registered, or as the process does.
  enum class Addresses { kRegistered, kVirtual };

  SendQueue(const QueuePair& pair, const Device& device, std::uint32_t cq_slot, std::byte* ring,
            Credits& credits);
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;

  // These take what they can, as the calls of Link do. If one is turned down after flush(), a
  // completion or a credit is on its way.
  bool send(ByteView header, ByteView payload);
  template <Addresses Kind = Addresses::kRegistered>
  std::size_t transfer(ibv_wr_opcode opcode, const Segment& local, RemoteKey remote);
  ByteSpan frame_room(std::size_t size);
  void commit_frames(std::size_t size);
  template <ibv_wr_opcode Opcode>
  std::size_t transfer_run(std::span<const Transfer> run, std::uint32_t remote_key);
  bool send_update();
  // A READ of no bytes. Room is kept for two: a probe, and the one that ends a link.
  std::uint32_t read_nothing(std::uint32_t remote_key);
  // Used in place of read_nothing(). The byte lands just past the buffer.
  std::uint32_t read_byte(RemoteKey remote);
  void send_nothing();  // An empty SEND, which spends no credit.
  // Reads that many bytes and drops them. No later request starts until they have come.
  bool read_packet(RemoteKey remote, std::uint32_t size);
  // Keeps room for more requests that cannot be turned down.
  void keep_room(std::uint32_t more) { depth_ -= more; }
  // Signals the put or get that was just taken.
  void signal_last() { last_direct_->send_flags |= IBV_SEND_SIGNALED; }
  // A signalled request is about to follow, so flush() need not signal a put for its own sake.
  void cover_directs() { last_direct_ = nullptr; }

  int flush();   // Returns the status of the call.
  void close();  // Drops what was not flushed, and takes no more.

  // Every request before `end` has succeeded. Returns how many of them were puts and gets.
  std::uint32_t complete_before(std::uint32_t end);
  // The request `number` has left the queue, with nothing known about those before it.
  void abandon(std::uint32_t number) { head_ = number + 1; }

  bool is_direct(std::uint32_t number) const {
    return mark(number).directs != mark(number - 1).directs;
  }
  bool has_unfinished_directs() const { return mark(tail_ - 1).directs != done_.directs; }
  bool idle() const { return head_ == tail_; }
  // Whether every completion that is certain to come has come.
  bool settled() const { return !precedes(head_, awaited_); }
  static bool precedes(std::uint32_t a, std::uint32_t b) {
    return static_cast<std::int32_t>(a - b) < 0;
  }

 private:
  static constexpr std::uint32_t kReserved = 2;
  // A request is signalled once the weight since the last such one reaches kSignalWeight: after
  // 64 KiB, a quarter of the queue or a quarter of the ring.
  static constexpr std::size_t kSignalWeight = 64 << 10;
  static constexpr std::size_t kRequestWeight = kSignalWeight / (kDepth / 4);
  static constexpr std::size_t kRingByteWeight = kSignalWeight / (kRingBytes / 4);

  struct Request {
    ibv_send_wr work;
    ibv_sge piece;
  };
  // Running totals, up to and including one request.
  struct Mark {
    std::uint32_t ring = 0;
    std::uint32_t directs = 0;
  };
  struct StagedGet {
    std::uint32_t number;
    ByteView staged;
    std::byte* target;
  };

  const Mark& mark(std::uint32_t number) const { return marks_[number % marks_.size()]; }
  bool has_room(std::uint32_t requests) const { return tail_ - head_ + requests <= depth_; }
  std::uint32_t ring_free() const { return kRingBytes - (taken_.ring - done_.ring); }
  std::byte* ring_tail() const { return ring_ + taken_.ring % kRingBytes; }
  bool may_open_send() const {
    return credits_.data_slots() != 0 && has_room(1) && ring_free() >= kSlotBytes;
  }
  void take_ring(std::size_t size) { taken_.ring += (size + 63) & ~std::size_t{63}; }

  void signal(ibv_send_wr& work) {
    work.send_flags |= IBV_SEND_SIGNALED;
    last_signalled_ = &work;
  }
  ibv_send_wr& append(ibv_wr_opcode opcode, ibv_sge piece, unsigned flags, std::size_t weight);
  void append_direct(ibv_wr_opcode opcode, ibv_sge piece, unsigned flags, std::size_t weight,
                     RemoteKey remote);
  void open_send(SendKind kind);
  void close_send();
  bool send_across_slots(ByteView header, ByteView payload);
  std::size_t put_inline(std::span<const Transfer> run, std::uint32_t remote_key);
  std::size_t stage(ibv_wr_opcode opcode, const Segment& local, RemoteKey remote);
  void copy_out_gets(std::uint32_t end);

  std::uint32_t head_ = 0;     // The oldest request that is not known to be over.
  std::uint32_t tail_ = 0;     // The next one to be made.
  std::uint32_t awaited_ = 0;  // One past the last that was posted with a signal.
  std::uint32_t depth_ = kDepth - kReserved;
  Mark taken_;
  Mark done_;
  std::size_t weight_ = 0;
  Request* chain_end_;
  ibv_send_wr* last_direct_ = nullptr;  // In the chain.
  ibv_send_wr* last_signalled_ = nullptr;
  // The SEND that frames are joining, at the ring's tail. It becomes a request when it is closed.
  std::byte* open_at_ = nullptr;
  std::size_t open_room_ = 0;

  ibv_qp* const qp_;
  const std::uint64_t id_base_;
  const Keys keys_;
  const std::size_t inline_bytes_max_;
  const std::size_t transfer_bytes_max_;
  std::byte* const ring_;
  const std::uint32_t ring_key_;
  Credits& credits_;
  Ring<StagedGet> staged_gets_;
  std::array<Mark, 256> marks_{};  // More than a full queue has, and indexed by one byte.
  std::array<Request, kDepth> chain_{};
};

// The functions that every operation runs through are here, so that they compile into the link's.

inline ibv_send_wr& SendQueue::append(ibv_wr_opcode opcode, ibv_sge piece, unsigned flags,
                                      std::size_t weight) {
  Request& request = *chain_end_++;
  weight_ += kRequestWeight + weight;
  request.piece = piece;
  request.work.wr_id = id_base_ | tail_;
  request.work.opcode = opcode;
  request.work.send_flags = flags;
  if (weight_ >= kSignalWeight) {
    weight_ = 0;
    signal(request.work);
  }
  marks_[tail_++ % marks_.size()] = taken_;
  return request.work;
}

inline void SendQueue::append_direct(ibv_wr_opcode opcode, ibv_sge piece, unsigned flags,
                                     std::size_t weight, RemoteKey remote) {
  ++taken_.directs;
  last_direct_ = &append(opcode, piece, flags, weight);
  last_direct_->wr.rdma.remote_addr = remote.address;
  last_direct_->wr.rdma.rkey = remote.key;
}

inline bool SendQueue::send(ByteView header, ByteView payload) {
  const std::size_t size = kFramePrefixBytes + header.size() + payload.size();
  if (size > open_room_) {
    if (open_at_ != nullptr || size > kSlotStreamBytes) return send_across_slots(header, payload);
    if (!may_open_send()) return false;
    open_send(SendKind::kData);
  }
  ByteWriter writer({open_at_, size});
  put_frame_prefix(writer, header.size(), payload.size());
  writer.put_bytes(header);
  writer.put_bytes(payload);
  open_at_ += size;
  open_room_ -= size;
  return true;
}

inline ByteSpan SendQueue::frame_room(std::size_t size) {
  if (size <= open_room_) return {open_at_, open_room_};
  if (size > kSlotStreamBytes) return {};
  if (open_at_ != nullptr) close_send();
  return may_open_send() ? ByteSpan(ring_tail() + kSendHeaderBytes, kSlotStreamBytes) : ByteSpan();
}

inline void SendQueue::commit_frames(std::size_t size) {
  if (open_at_ == nullptr) open_send(SendKind::kData);
  open_at_ += size;
  open_room_ -= size;
}

inline void SendQueue::open_send(SendKind kind) {
  credits_.write_header(kind, ring_tail());
  open_at_ = ring_tail() + kSendHeaderBytes;
  open_room_ = kSlotStreamBytes;
}

inline void SendQueue::close_send() {
  std::byte* const start = ring_tail();
  const auto size = static_cast<std::uint32_t>(open_at_ - start);
  open_at_ = nullptr;
  open_room_ = 0;
  take_ring(size);
  append(IBV_WR_SEND, {reinterpret_cast<std::uintptr_t>(start), size, ring_key_},
         size <= inline_bytes_max_ ? IBV_SEND_INLINE : 0, size * kRingByteWeight);
}

template <SendQueue::Addresses Kind>
inline std::size_t SendQueue::transfer(ibv_wr_opcode opcode, const Segment& local,
                                       RemoteKey remote) {
  if (open_at_ != nullptr) close_send();
  if (!has_room(1)) [[unlikely]]
    return 0;
  ibv_sge piece{reinterpret_cast<std::uintptr_t>(local.data),
                static_cast<std::uint32_t>(std::min(local.size, transfer_bytes_max_)), 0};
  unsigned flags = IBV_SEND_INLINE;
  if (opcode != IBV_WR_RDMA_WRITE || local.size > inline_bytes_max_) {
    const std::uint64_t keys = local.memory != nullptr ? keys_.of(*local.memory) : 0;
    if (keys == 0) return stage(opcode, local, remote);
    if constexpr (Kind == Addresses::kRegistered)
      piece.addr = keys_.address(*local.memory, local.data);
    piece.lkey = Keys::local(keys);
    flags = 0;
  }
  append_direct(opcode, piece, flags, piece.length, remote);
  return piece.length;
}

// The leading puts that fit inline. They weigh so little that only the last can need a signal.
inline std::size_t SendQueue::put_inline(std::span<const Transfer> run, std::uint32_t remote_key) {
  if (tail_ > UINT32_MAX - kDepth) [[unlikely]]
    return 0;  // The number must not carry into the rest of the id.
  const std::size_t bytes_max = inline_bytes_max_;
  Request* request = chain_end_;
  std::uint64_t id = id_base_ | tail_;
  // One addition and one store for each mark. What overflows is lost, as it is in the field.
  constexpr auto kOneDirect = std::bit_cast<std::uint64_t>(Mark{.directs = 1});
  static_assert(kOneDirect > UINT32_MAX, "a little-endian layout");
  auto taken = std::bit_cast<std::uint64_t>(taken_);
  // One store sets these two fields.
  static_assert(offsetof(ibv_send_wr, send_flags) == offsetof(ibv_send_wr, opcode) + 4);
  static constexpr std::uint64_t kOpcodeAndFlags =
      IBV_WR_RDMA_WRITE | std::uint64_t{IBV_SEND_INLINE} << 32;
  for (const Transfer& each : run) {
    if (each.local.size > bytes_max) [[unlikely]]
      break;
    request->piece.length = static_cast<std::uint32_t>(each.local.size);
    request->piece.addr = reinterpret_cast<std::uintptr_t>(each.local.data);
    request->work.wr_id = id;
    std::memcpy(reinterpret_cast<std::byte*>(&request->work) + offsetof(ibv_send_wr, opcode),
                &kOpcodeAndFlags, sizeof kOpcodeAndFlags);
    request->work.wr.rdma.remote_addr = each.remote_address;
    request->work.wr.rdma.rkey = remote_key;
    marks_[id++ % marks_.size()] = std::bit_cast<Mark>(taken += kOneDirect);
    ++request;
  }
  const std::uint32_t count = WorkId::number(id) - std::exchange(tail_, WorkId::number(id));
  if (count == 0) return 0;
  chain_end_ = request;
  taken_ = std::bit_cast<Mark>(taken);
  last_direct_ = &request[-1].work;
  if ((weight_ += count * kRequestWeight) >= kSignalWeight) {
    weight_ = 0;
    signal(*last_direct_);
  }
  return count;
}

// What transfer() and append() do, with the state in registers.
template <ibv_wr_opcode Opcode>
inline std::size_t SendQueue::transfer_run(std::span<const Transfer> run,
                                           std::uint32_t remote_key) {
  if (open_at_ != nullptr) [[unlikely]]
    close_send();
  if (!has_room(static_cast<std::uint32_t>(run.size()))) [[unlikely]] {
    if (!has_room(1)) return 0;
    run = run.first(depth_ - (tail_ - head_));
  }
  if (Opcode == IBV_WR_RDMA_WRITE && run.front().local.size <= inline_bytes_max_) {
    return put_inline(run, remote_key);
  }
  Request* request = chain_end_;
  std::uint32_t number = tail_;
  std::size_t weight = weight_;
  Mark taken = taken_;
  for (const Transfer& each : run) {
    request->piece.length = static_cast<std::uint32_t>(each.local.size);
    if (Opcode == IBV_WR_RDMA_WRITE && each.local.size <= inline_bytes_max_) {
      request->piece.addr = reinterpret_cast<std::uintptr_t>(each.local.data);
      request->work.send_flags = IBV_SEND_INLINE;
    } else {
      const std::uint64_t keys = each.local.memory != nullptr ? keys_.of(*each.local.memory) : 0;
      if (keys == 0 || each.local.size > transfer_bytes_max_) [[unlikely]]
        break;
      request->piece.addr = keys_.address(*each.local.memory, each.local.data);
      request->piece.lkey = Keys::local(keys);
      request->work.send_flags = 0;
    }
    request->work.wr_id = id_base_ | number;
    request->work.opcode = Opcode;
    request->work.wr.rdma.remote_addr = each.remote_address;
    request->work.wr.rdma.rkey = remote_key;
    if ((weight += kRequestWeight + each.local.size) >= kSignalWeight) [[unlikely]] {
      weight = 0;
      signal(request->work);
    }
    ++taken.directs;
    marks_[number++ % marks_.size()] = taken;
    ++request;
  }
  const std::uint32_t count = number - std::exchange(tail_, number);
  if (count != 0) last_direct_ = &request[-1].work;
  chain_end_ = request;
  weight_ = weight;
  taken_ = taken;
  return count;
}

inline int SendQueue::flush() {
  if (open_at_ != nullptr) close_send();
  if (chain_end_ == chain_.data()) return 0;
  if (last_direct_ != nullptr) last_direct_->send_flags |= IBV_SEND_SIGNALED;
  if (const ibv_send_wr* awaited = std::max(last_direct_, last_signalled_, std::less())) {
    awaited_ = static_cast<std::uint32_t>(awaited->wr_id) + 1;
  }
  last_direct_ = last_signalled_ = nullptr;

  ibv_send_wr& last = std::exchange(chain_end_, chain_.data())[-1].work;
  ibv_send_wr* const after_last = std::exchange(last.next, nullptr);
  ibv_send_wr* refused;
  const int status = ibv_post_send(qp_, &chain_.front().work, &refused);
  last.next = after_last;
  return status;
}

inline std::uint32_t SendQueue::complete_before(std::uint32_t end) {
  if (!staged_gets_.empty()) copy_out_gets(end);
  head_ = end;
  const std::uint32_t directs_before = done_.directs;
  done_ = mark(end - 1);
  return done_.directs - directs_before;
}

}  // namespace dts::transport::verbs
