#include "transports/verbs/send_queue.h"

#include <algorithm>
#include <cstring>

#include "transports/verbs/completion_queue.h"

namespace dts::transport::verbs {
namespace {

constexpr std::size_t kStagedBytesMax = 64 << 10;
// A SEND that another one continues is cut here, so that it ends with a full packet at any MTU.
constexpr std::size_t kCutStreamBytes = 8192 - kSendHeaderBytes;

}  // namespace

SendQueue::SendQueue(const QueuePair& pair, const Device& device, std::uint32_t cq_slot,
                     SendChain& chain, SendBuffers buffers, Credits& credits)
    : chain_start_(chain.requests.data()),
      chain_end_(chain_start_),
      qp_(pair.get()),
      id_base_(WorkId::base(cq_slot)),
      keys_(device.keys()),
      inline_bytes_max_(pair.inline_bytes_max()),
      transfer_bytes_max_(device.transfer_bytes_max()),
      chain_(chain),
      buffers_(std::move(buffers)),
      credits_(credits) {}

bool SendQueue::make_ready() {
  if (open_at_ != nullptr) close_send();
  return has_room(1);
}

ByteSpan SendQueue::make_frame_room(std::size_t size) {
  // send() lets a long frame continue the open SEND, so that a burst travels in full packets.
  if (open_at_ != nullptr && size > kCutStreamBytes / 2) return {};
  if (!make_ready() || !may_open_send()) return {};
  return {buffers_.next() + kSendHeaderBytes, slot_stream_bytes_};
}

// Returns false if it had the chain already.
bool SendQueue::claim_chain() {
  SendQueue* const last = std::exchange(chain_.user, this);
  if (last == this) return false;
  if (last != nullptr) {
    last->keep_failure(last->flush());
    last->depth_ = 0;
  }
  depth_ = depth_max_;
  return true;
}

// Nothing may follow requests that were lost, so the queue closes until flush() can report them.
void SendQueue::keep_failure(int status) {
  if (status == 0) return;
  failure_ = status;
  close();
}

// The earlier blocks are posted first, so that they travel while this one is filled.
bool SendQueue::start_block() {
  if (buffers_.has_ended_blocks()) keep_failure(post());
  return depth_max_ != 0 && buffers_.start_block();
}

// The chain must hold a request.
void SendQueue::end_block() {
  weight_ = 0;
  signal(chain_end_[-1].work);
  buffers_.end_block(tail_);
}

int SendQueue::post_and_return_block() {
  if (buffers_.device_uses_block() && !idle()) {
    end_block();
    return post();
  }
  const int status = post();
  buffers_.return_block();
  return status;
}

bool SendQueue::rest() {
  staged_gets_.shrink();
  if (!make_ready()) return false;
  buffers_.stop_keeping();
  return buffers_.device_uses_block() && !idle() && chain_end_ == chain_start_;
}

// Whether the open SEND and as many more as it takes can hold that many more bytes.
bool SendQueue::has_room_across_slots(std::size_t size) {
  const bool is_open = open_at_ != nullptr;
  if (!is_open && !may_open_send()) return false;
  const std::size_t cut = std::min(slot_stream_bytes_, kCutStreamBytes);
  const std::size_t total = size + (is_open ? slot_stream_bytes_ - open_room_ : 0);
  const auto cuts = static_cast<std::uint32_t>(
      total > slot_stream_bytes_ ? (total - slot_stream_bytes_ - 1) / cut + 1 : 0);
  return credits_.data_slots() >= cuts + (is_open ? 0 : 1) && has_room(cuts + 1) &&
         buffers_.room() >= cuts * (kSendHeaderBytes + cut) + kSendHeaderBytes + slot_stream_bytes_;
}

bool SendQueue::send_across_slots(ByteView header, ByteView payload) {
  std::size_t left = kFramePrefixBytes + header.size() + payload.size();
  if (!has_room_across_slots(left)) {
    if (open_at_ == nullptr) return false;
    close_send();
    if (!has_room_across_slots(left)) return false;
  }
  if (open_at_ == nullptr) open_send(SendKind::kData);

  // What the open SEND already has beyond the cut moves to the next one.
  const std::size_t slack = slot_stream_bytes_ - std::min(slot_stream_bytes_, kCutStreamBytes);
  std::array<std::byte, kSlotBytes - kSendHeaderBytes - kCutStreamBytes> moved;
  const std::size_t moved_size = slack - std::min(slack, open_room_);
  open_at_ -= moved_size;
  open_room_ += moved_size;
  left += moved_size;
  std::memcpy(moved.data(), open_at_, moved_size);

  std::array<std::byte, kFramePrefixBytes> prefix;
  ByteWriter writer(prefix);
  put_frame_prefix(writer, header.size(), payload.size());
  for (ByteView bytes : {ByteView(moved).first(moved_size), writer.written(), header, payload}) {
    while (!bytes.empty()) {
      const std::size_t room = left <= open_room_ ? open_room_ : open_room_ - slack;
      if (room == 0) {
        append_send();
        open_send(SendKind::kData);
        continue;
      }
      const std::size_t part = std::min(bytes.size(), room);
      std::memcpy(open_at_, bytes.data(), part);
      open_at_ += part;
      open_room_ -= part;
      left -= part;
      bytes = bytes.subspan(part);
    }
  }
  return true;
}

bool SendQueue::send_header(SendKind kind) {
  if (!make_ready() || !has_block_room()) return false;
  open_send(kind);
  close_send();
  return true;
}

std::size_t SendQueue::stage(ibv_wr_opcode opcode, const Segment& local, RemoteKey remote) {
  if (!has_block_room()) return 0;
  // Whole packets, unless it is the last piece.
  const std::size_t room = std::min(buffers_.room() & ~std::size_t{4095}, kStagedBytesMax);
  const std::size_t size = std::min({local.size, room, transfer_bytes_max_});
  if (opcode == IBV_WR_RDMA_WRITE) {
    std::memcpy(buffers_.next(), local.data, size);
  } else {
    staged_gets_.push({tail_, {buffers_.next(), size}, local.data});
  }
  append_direct(opcode, buffers_.take(static_cast<std::uint32_t>(size)), 0, size, remote);
  if (buffers_.is_block_full()) end_block();
  return size;
}

void SendQueue::free_blocks_before(std::uint32_t end) {
  for (; !staged_gets_.empty() && precedes(staged_gets_.front().number, end); staged_gets_.pop()) {
    const StagedGet& get = staged_gets_.front();
    std::memcpy(get.target, get.staged.data(), get.staged.size());
  }
  buffers_.free_before(end);
}

ibv_send_wr& SendQueue::append_read(ibv_sge piece, RemoteKey remote) {
  if (open_at_ != nullptr) close_send();
  claim_chain();
  ibv_send_wr& work = append(IBV_WR_RDMA_READ, piece, 0, kSignalWeight);
  work.wr.rdma.remote_addr = remote.address;
  work.wr.rdma.rkey = remote.key;
  return work;
}

std::uint32_t SendQueue::read_byte(RemoteKey remote) {
  append_read(buffers_.scratch(1), remote);
  return tail_ - 1;
}

bool SendQueue::read_packet(RemoteKey remote, std::uint32_t size) {
  if (open_at_ != nullptr) close_send();
  if (!has_room(2) || !has_block_room()) return false;
  append_read(buffers_.take(size), remote);
  append_read(buffers_.scratch(1), remote).send_flags |= IBV_SEND_FENCE;
  if (buffers_.is_block_full()) end_block();
  return true;
}

void SendQueue::send_nothing() {
  claim_chain();
  append(IBV_WR_SEND, buffers_.scratch(0), 0, 0);
}

void SendQueue::close() {
  depth_ = depth_max_ = 0;
  tail_ -= static_cast<std::uint32_t>(chain_end_ - chain_start_);
  directs_ = mark(tail_ - 1);
  while (!staged_gets_.empty() && !precedes(staged_gets_.back().number, tail_)) {
    staged_gets_.truncate(staged_gets_.size() - 1);
  }
  chain_end_ = chain_start_;
  last_direct_ = last_signalled_ = nullptr;
  open_at_ = nullptr;
  open_room_ = 0;
  buffers_.close();
}

void SendQueue::leave(bool buffers_are_free) {
  close();
  failure_ = 0;
  if (chain_.user == this) chain_.user = nullptr;
  buffers_.leave(buffers_are_free);
}

}  // namespace dts::transport::verbs
