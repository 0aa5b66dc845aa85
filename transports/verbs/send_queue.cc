#include "transports/verbs/send_queue.h"

#include <algorithm>
#include <cstring>

#include "transports/verbs/completion_queue.h"

namespace dts::transport::verbs {
namespace {

// Half the ring, so that one piece can be copied while another travels.
constexpr std::size_t kStagedBytesMax = SendQueue::kRingBytes / 2;

// Up to a quarter of the ring may wait for a later signal, and what is asked for must fit beside
// it.
static_assert(std::max((kFrameSlotsMax + 1) * kSlotBytes, kStagedBytesMax) <=
              SendQueue::kRingBytes / 4 * 3 - kSlotBytes);

}  // namespace

SendQueue::SendQueue(const QueuePair& pair, const Device& device, std::uint32_t cq_slot,
                     std::byte* ring, Credits& credits)
    : qp_(pair.get()),
      id_base_(WorkId::base(cq_slot)),
      keys_(device.keys()),
      inline_bytes_max_(pair.inline_bytes_max()),
      transfer_bytes_max_(device.transfer_bytes_max()),
      ring_(ring),
      ring_key_(pair.sink_key()),
      credits_(credits) {
  chain_end_ = chain_.data();
  for (std::size_t i = 0; i < kDepth; ++i) {
    chain_[i].work.next = i + 1 < kDepth ? &chain_[i + 1].work : nullptr;
    chain_[i].work.sg_list = &chain_[i].piece;
    chain_[i].work.num_sge = 1;
  }
}

bool SendQueue::send_across_slots(ByteView header, ByteView payload) {
  const std::size_t size = kFramePrefixBytes + header.size() + payload.size();
  const auto slots = static_cast<std::uint32_t>((size - open_room_ - 1) / kSlotStreamBytes + 1);
  const std::uint32_t requests = slots + (open_at_ != nullptr ? 1 : 0);
  if (credits_.data_slots() < slots || !has_room(requests) || ring_free() < requests * kSlotBytes) {
    return false;
  }
  std::array<std::byte, kFramePrefixBytes> prefix;
  ByteWriter writer(prefix);
  put_frame_prefix(writer, header.size(), payload.size());
  for (ByteView bytes : {writer.written(), header, payload}) {
    while (!bytes.empty()) {
      if (open_room_ == 0) {
        if (open_at_ != nullptr) close_send();
        open_send(SendKind::kData);
      }
      const std::size_t part = std::min(bytes.size(), open_room_);
      std::memcpy(open_at_, bytes.data(), part);
      open_at_ += part;
      open_room_ -= part;
      bytes = bytes.subspan(part);
    }
  }
  return true;
}

bool SendQueue::send_update() {
  if (open_at_ != nullptr) close_send();
  if (!has_room(1) || ring_free() == 0) return false;
  open_send(SendKind::kUpdate);
  close_send();
  return true;
}

std::size_t SendQueue::stage(ibv_wr_opcode opcode, const Segment& local, RemoteKey remote) {
  std::byte* const staged = ring_tail();
  const auto contiguous = static_cast<std::size_t>(ring_ + kBufferBytes - staged);
  const std::size_t size = std::min({local.size, kStagedBytesMax, contiguous});
  if (size > ring_free()) return 0;
  if (opcode == IBV_WR_RDMA_WRITE) {
    std::memcpy(staged, local.data, size);
  } else {
    staged_gets_.push({tail_, {staged, size}, local.data});
  }
  take_ring(size);
  append_direct(
      opcode,
      {reinterpret_cast<std::uintptr_t>(staged), static_cast<std::uint32_t>(size), ring_key_}, 0,
      size * kRingByteWeight, remote);
  return size;
}

void SendQueue::copy_out_gets(std::uint32_t end) {
  for (; !staged_gets_.empty() && precedes(staged_gets_.front().number, end); staged_gets_.pop()) {
    const StagedGet& get = staged_gets_.front();
    std::memcpy(get.target, get.staged.data(), get.staged.size());
  }
}

std::uint32_t SendQueue::read_nothing(std::uint32_t remote_key) {
  if (open_at_ != nullptr) close_send();
  ibv_send_wr& work = append(
      IBV_WR_RDMA_READ, {reinterpret_cast<std::uintptr_t>(ring_), 0, ring_key_}, 0, kSignalWeight);
  work.wr.rdma.remote_addr = 0;
  work.wr.rdma.rkey = remote_key;
  return tail_ - 1;
}

std::uint32_t SendQueue::read_byte(RemoteKey remote) {
  const std::uint32_t number = read_nothing(remote.key);
  Request& request = chain_end_[-1];
  request.piece = {reinterpret_cast<std::uintptr_t>(ring_ + kBufferBytes), 1, ring_key_};
  request.work.wr.rdma.remote_addr = remote.address;
  return number;
}

bool SendQueue::read_packet(RemoteKey remote, std::uint32_t size) {
  if (open_at_ != nullptr) close_send();
  const auto contiguous = static_cast<std::size_t>(ring_ + kBufferBytes - ring_tail());
  const std::size_t skipped = contiguous < size ? contiguous - kSlotBytes : 0;
  if (!has_room(2) || ring_free() < skipped + size) return false;
  take_ring(skipped);
  const ibv_sge piece{reinterpret_cast<std::uintptr_t>(ring_tail()), size, ring_key_};
  take_ring(size);
  ibv_send_wr& read = append(IBV_WR_RDMA_READ, piece, 0, 0);
  read.wr.rdma.remote_addr = remote.address;
  read.wr.rdma.rkey = remote.key;
  read_nothing(remote.key);
  chain_end_[-1].work.send_flags |= IBV_SEND_FENCE;
  return true;
}

void SendQueue::send_nothing() {
  append(IBV_WR_SEND, {reinterpret_cast<std::uintptr_t>(ring_), 0, ring_key_}, 0, 0);
}

void SendQueue::close() {
  depth_ = 0;
  tail_ -= static_cast<std::uint32_t>(chain_end_ - chain_.data());
  taken_ = mark(tail_ - 1);
  chain_end_ = chain_.data();
  last_direct_ = last_signalled_ = nullptr;
  open_at_ = nullptr;
  open_room_ = 0;
}

}  // namespace dts::transport::verbs
