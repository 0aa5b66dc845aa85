// Turns frames, puts, gets and probes into one chain of work requests, and completions back.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/bytes.h"
#include "base/ring.h"
#include "transports/verbs/completion_queue.h"
#include "transports/verbs/credits.h"
#include "transports/verbs/queue_pair.h"
#include "transports/verbs/send_buffers.h"
#include "transports/verbs/send_chain.h"
#include "transports/verbs/wire.h"

namespace dts::transport::verbs {

// Collects work requests until flush() posts them with one doorbell. Requests are numbered and only
// some are signalled, so a completion stands for every request before it. Frames and staged bytes
// pass through blocks from a SendPool. RcQueues owns it, on the worker's thread.
class SendQueue {
 public:
  // How the device names the bytes of a region: as they were registered, or as the process does.
  enum class Addresses { kRegistered, kVirtual };

  SendQueue(const QueuePair& pair, const Device& device, std::uint32_t cq_slot, SendChain& chain,
            SendBuffers buffers, Credits& credits);
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;

  void set_slot_bytes(std::size_t size) { slot_stream_bytes_ = size - kSendHeaderBytes; }
  void signal_sends_from(std::size_t size) { signalled_bytes_min_ = size; }

  // These take what they can, as the calls of Link do. If one is turned down after flush(), a
  // completion, a credit or a block is on its way.
  bool send(ByteView header, ByteView payload);
  template <Addresses Kind = Addresses::kRegistered>
  std::size_t transfer(ibv_wr_opcode opcode, const Segment& local, RemoteKey remote);
  ByteSpan frame_room(std::size_t size);
  void commit_frames(std::size_t size);
  template <ibv_wr_opcode Opcode>
  std::size_t transfer_run(std::span<const Transfer> run, std::uint32_t remote_key);
  // Whether a request can be added with no other step first. make_ready() takes those steps, and
  // returns false if the queue is full.
  bool is_ready() const { return open_at_ == nullptr && fits(1); }
  bool make_ready();
  bool send_header(SendKind kind);  // A SEND with no data.
  // Reads a byte and drops it. Room is kept for three: a probe, and two that end a link.
  //
  // No READ is empty. On Linux 6.12 rxe never answers a repeated one, so one lost answer would stop
  // the queue. On 6.1 a busy siw answers one wrongly, which ends the connection.
  std::uint32_t read_byte(RemoteKey remote);
  void send_nothing();  // An empty SEND, which spends no credit.
  // Reads that many bytes and drops them. No later request starts until they have come.
  bool read_packet(RemoteKey remote, std::uint32_t size);
  // Keeps room for more requests that cannot be turned down.
  void keep_room(std::uint32_t more) { depth_max_ -= more; }
  // Signals the put or get that was just taken.
  void signal_last() { last_direct_->send_flags |= IBV_SEND_SIGNALED; }
  // A signalled request is about to follow, so flush() need not signal a put for its own sake.
  void cover_directs() { last_direct_ = nullptr; }

  int flush();                        // Returns the status of the call.
  void close();                       // Drops what was not flushed, and takes no more.
  void leave(bool buffers_are_free);  // The last call that touches the chain or the pool.

  // Has the next flush() give up the block. Returns true if the caller must add a READ first.
  bool rest();
  bool has_block() const { return buffers_.has_block(); }  // No SEND is made without one.
  bool holds_block() const { return buffers_.has_block() || buffers_.is_keeper(); }
  std::uint32_t requests_made() const { return tail_; }

  // Every request before `end` has succeeded. Returns how many of them were puts and gets.
  std::uint32_t complete_before(std::uint32_t end);
  // The request `number` has left the queue, with nothing known about those before it.
  void abandon(std::uint32_t number) { head_ = number + 1; }

  bool is_direct(std::uint32_t number) const { return mark(number) != mark(number - 1); }
  bool has_unfinished_directs() const { return mark(tail_ - 1) != directs_done_; }
  bool idle() const { return head_ == tail_; }
  // Whether every completion that is certain to come has come.
  bool settled() const { return !precedes(head_, awaited_); }
  static bool precedes(std::uint32_t a, std::uint32_t b) {
    return static_cast<std::int32_t>(a - b) < 0;
  }

 private:
  using Request = SendChain::Request;
  // How many puts and gets there were, up to and including one request. It wraps around.
  using Mark = std::uint8_t;

  static constexpr std::uint32_t kDepth = SendChain::kDepth;
  static constexpr std::uint32_t kReserved = 3;
  // A request is signalled once the weight since the last such one reaches kSignalWeight: after
  // 64 KiB of puts and gets, or a quarter of the queue. So is the last request of each block.
  static constexpr std::size_t kSignalWeight = 64 << 10;
  static constexpr std::size_t kRequestWeight = kSignalWeight / (kDepth / 4);

  struct StagedGet {
    std::uint32_t number;
    ByteView staged;
    std::byte* target;
  };

  Mark mark(std::uint32_t number) const { return marks_[number % marks_.size()]; }
  bool fits(std::uint32_t requests) const { return tail_ - head_ + requests <= depth_; }
  // If so, this queue also has the chain.
  bool has_room(std::uint32_t requests) {
    return fits(requests) || (depth_max_ != 0 && claim_chain() && fits(requests));
  }
  bool has_block_room() { return buffers_.has_block() || start_block(); }
  bool may_open_send() { return credits_.data_slots() != 0 && has_room(1) && has_block_room(); }
  ByteSpan make_frame_room(std::size_t size);
  bool claim_chain();
  bool start_block();
  void end_block();

  void signal(ibv_send_wr& work) {
    work.send_flags |= IBV_SEND_SIGNALED;
    last_signalled_ = &work;
  }
  ibv_send_wr& append(ibv_wr_opcode opcode, ibv_sge piece, unsigned flags, std::size_t weight);
  void append_direct(ibv_wr_opcode opcode, ibv_sge piece, unsigned flags, std::size_t weight,
                     RemoteKey remote);
  void open_send(SendKind kind);
  void append_send();
  void close_send();
  bool send_across_slots(ByteView header, ByteView payload);
  bool has_room_across_slots(std::size_t size);
  std::size_t put_inline(std::span<const Transfer> run, std::uint32_t remote_key);
  std::size_t stage(ibv_wr_opcode opcode, const Segment& local, RemoteKey remote);
  ibv_send_wr& append_read(ibv_sge piece, RemoteKey remote);
  int post();
  int post_and_return_block();
  void keep_failure(int status);
  void free_blocks_before(std::uint32_t end);

  std::uint32_t head_ = 0;     // The oldest request that is not known to be over.
  std::uint32_t tail_ = 0;     // The next one to be made.
  std::uint32_t awaited_ = 0;  // One past the last that was posted with a signal.
  std::uint32_t depth_max_ = kDepth - kReserved;  // Zero once it is closed.
  std::uint32_t depth_ = 0;  // The same while it has the chain, and otherwise zero.
  Mark directs_ = 0;
  Mark directs_done_ = 0;
  int failure_ = 0;  // Of a post that flush() did not make.
  std::size_t weight_ = 0;
  Request* const chain_start_;
  Request* chain_end_;
  ibv_send_wr* last_direct_ = nullptr;  // In the chain.
  ibv_send_wr* last_signalled_ = nullptr;
  // The SEND that frames are joining, in the block. It becomes a request when it is closed.
  std::byte* open_at_ = nullptr;
  std::size_t open_room_ = 0;

  ibv_qp* const qp_;
  const std::uint64_t id_base_;
  const Keys keys_;
  const std::size_t inline_bytes_max_;
  const std::size_t transfer_bytes_max_;
  std::size_t slot_stream_bytes_ = 0;
  std::size_t signalled_bytes_min_ = SIZE_MAX;
  SendChain& chain_;
  SendBuffers buffers_;
  Credits& credits_;
  Ring<StagedGet> staged_gets_;
  std::array<Mark, 256> marks_{};  // More than a full queue has, and indexed by one byte.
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
  marks_[tail_++ % marks_.size()] = directs_;
  return request.work;
}

inline void SendQueue::append_direct(ibv_wr_opcode opcode, ibv_sge piece, unsigned flags,
                                     std::size_t weight, RemoteKey remote) {
  ++directs_;
  last_direct_ = &append(opcode, piece, flags, weight);
  last_direct_->wr.rdma.remote_addr = remote.address;
  last_direct_->wr.rdma.rkey = remote.key;
}

inline bool SendQueue::send(ByteView header, ByteView payload) {
  const std::size_t size = kFramePrefixBytes + header.size() + payload.size();
  if (size > open_room_) {
    if (open_at_ != nullptr || size > slot_stream_bytes_) return send_across_slots(header, payload);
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
  if (size > slot_stream_bytes_) return {};
  if (!is_ready() || credits_.data_slots() == 0 || !buffers_.has_block()) [[unlikely]]
    return make_frame_room(size);
  return {buffers_.next() + kSendHeaderBytes, slot_stream_bytes_};
}

inline void SendQueue::commit_frames(std::size_t size) {
  if (open_at_ == nullptr) open_send(SendKind::kData);
  open_at_ += size;
  open_room_ -= size;
}

inline void SendQueue::open_send(SendKind kind) {
  std::byte* const start = buffers_.next();
  credits_.write_header(kind, start);
  open_at_ = start + kSendHeaderBytes;
  open_room_ = slot_stream_bytes_;
}

inline void SendQueue::append_send() {
  const auto size = static_cast<std::uint32_t>(open_at_ - buffers_.next());
  open_at_ = nullptr;
  open_room_ = 0;
  if (size <= inline_bytes_max_) {
    append(IBV_WR_SEND, buffers_.take_until_posted(size), IBV_SEND_INLINE, 0);
  } else {
    append(IBV_WR_SEND, buffers_.take(size), 0, size >= signalled_bytes_min_ ? kSignalWeight : 0);
  }
}

inline void SendQueue::close_send() {
  append_send();
  if (buffers_.is_block_full()) [[unlikely]]
    end_block();
}

template <SendQueue::Addresses Kind>
inline std::size_t SendQueue::transfer(ibv_wr_opcode opcode, const Segment& local,
                                       RemoteKey remote) {
  if (!is_ready() && !make_ready()) [[unlikely]]
    return 0;
  ibv_sge piece{reinterpret_cast<std::uintptr_t>(local.data),
                static_cast<std::uint32_t>(std::min(local.size, transfer_bytes_max_)), 0};
  unsigned flags = IBV_SEND_INLINE;
  // The processor copies what goes inline.
  if (opcode != IBV_WR_RDMA_WRITE || local.size > inline_bytes_max_ || local.domain() != nullptr) {
    const std::uint64_t keys = local.memory != nullptr ? keys_.of(*local.memory, opcode) : 0;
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
  Mark directs = directs_;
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
    marks_[id++ % marks_.size()] = ++directs;
    ++request;
  }
  const std::uint32_t count = WorkId::number(id) - std::exchange(tail_, WorkId::number(id));
  if (count == 0) return 0;
  chain_end_ = request;
  directs_ = directs;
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
  Mark directs = directs_;
  for (const Transfer& each : run) {
    request->piece.length = static_cast<std::uint32_t>(each.local.size);
    if (Opcode == IBV_WR_RDMA_WRITE && each.local.size <= inline_bytes_max_) {
      request->piece.addr = reinterpret_cast<std::uintptr_t>(each.local.data);
      request->work.send_flags = IBV_SEND_INLINE;
    } else {
      const std::uint64_t keys =
          each.local.memory != nullptr ? keys_.of(*each.local.memory, Opcode) : 0;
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
    marks_[number++ % marks_.size()] = ++directs;
    ++request;
  }
  const std::uint32_t count = number - std::exchange(tail_, number);
  if (count != 0) last_direct_ = &request[-1].work;
  chain_end_ = request;
  weight_ = weight;
  directs_ = directs;
  return count;
}

inline int SendQueue::flush() {
  if (open_at_ != nullptr) close_send();
  if (buffers_.returns_block_at_flush()) [[unlikely]]
    return post_and_return_block();
  return post();
}

inline int SendQueue::post() {
  if (chain_end_ == chain_start_) return std::exchange(failure_, 0);
  if (last_direct_ != nullptr) last_direct_->send_flags |= IBV_SEND_SIGNALED;
  if (const ibv_send_wr* awaited = std::max(last_direct_, last_signalled_, std::less())) {
    awaited_ = static_cast<std::uint32_t>(awaited->wr_id) + 1;
  }
  last_direct_ = last_signalled_ = nullptr;

  ibv_send_wr& last = std::exchange(chain_end_, chain_start_)[-1].work;
  ibv_send_wr* const after_last = std::exchange(last.next, nullptr);
  ibv_send_wr* refused;
  const int status = ibv_post_send(qp_, &chain_start_->work, &refused);
  last.next = after_last;
  return status;
}

inline std::uint32_t SendQueue::complete_before(std::uint32_t end) {
  if (!staged_gets_.empty() || buffers_.has_ended_blocks()) [[unlikely]]
    free_blocks_before(end);
  head_ = end;
  const Mark before = std::exchange(directs_done_, mark(end - 1));
  return static_cast<Mark>(directs_done_ - before);
}

}  // namespace dts::transport::verbs
