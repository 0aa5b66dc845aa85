#include "transports/verbs/rc_link.h"

#include <fmt/core.h>

#include <cassert>
#include <cstdlib>
#include <utility>

#include "transports/verbs/iwarp_link.h"

namespace dts::transport::verbs {

Result<std::unique_ptr<RcLink>> RcLink::create(VerbsWorker& verbs_worker, const Port& port,
                                               CmId& id) {
  const auto queue = verbs_worker.queue_for(port.device, SendQueue::kDepth + kSlots);
  if (!queue) return queue.error();
  auto pair =
      QueuePair::create(port.device, *id, *(*queue)->get(),
                        {.sends = SendQueue::kDepth,
                         .receives = kSlots,
                         .buffer_bytes = ReceiveQueue::kBufferBytes + SendQueue::kBufferBytes + 1,
                         .sink_offset = ReceiveQueue::kBufferBytes,
                         .inline_bytes = port.inline_limit});
  if (!pair) return pair.error();
  std::unique_ptr<RcLink> link(port.device->protocol().over_tcp
                                   ? new IwarpLink(verbs_worker, port, **queue, std::move(*pair))
                                   : new RcLink(verbs_worker, port, **queue, std::move(*pair)));
  link->pair_->adopt(std::move(id));
  return link;
}

RcLink::RcLink(VerbsWorker& verbs_worker, const Port& port, CompletionQueue& queue,
               std::shared_ptr<QueuePair> pair)
    : verbs_worker_(verbs_worker),
      port_(port),
      counter_sampler_(verbs_worker.devices().counter_sampler(port)),
      keys_(port.device->keys()),
      timer_(verbs_worker.reactor(), [this] { on_timer(); }),
      self_(std::make_shared<RcLink*>(this)),
      queue_(&queue),
      cq_slot_(queue.take_slot(*this)),
      pair_(std::move(pair)),
      receives_(pair_->get(), cq_slot_, pair_->buffer(), pair_->buffer_key()),
      sends_(*pair_, *port.device, cq_slot_, pair_->buffer() + ReceiveQueue::kBufferBytes,
             credits_) {}

Result<> RcLink::start(const CmEvent& peer, RemoteKey peer_probe, ibv_mtu mtu) {
  if (failure_) return *failure_;
  peer_probe_ = peer_probe;
  if (const int status = receives_.post()) {
    return call_error("ibv_post_recv", port_.device->name(), std::abs(status));
  }
  if (auto started = pair_->start(peer.reads_in_max, peer.reads_out_max, mtu); !started) {
    return started;
  }
  if (port_.device->protocol().over_tcp) {
    description_ =
        fmt::format("{}, {} iWARP from {}", port_.device->port_name(port_.number),
                    port_.device->is_siw() ? "software" : "hardware", port_.local.address.host());
    return {};
  }
  packet_bytes_ = bytes_in(mtu);
  description_ = fmt::format("{}, GID {} ({}), MTU {}, traffic class {}",
                             port_.device->port_name(port_.number), pair_->gid_index(),
                             port_.local.address.host(), bytes_in(mtu), pair_->traffic_class());
  return {};
}

LinkCaps RcLink::caps() const {
  return {.payload_bytes_max = kFramePayloadBytesMax, .direct = true, .polled = true};
}

void RcLink::set_handler(LinkHandler& handler) {
  reader_.set_handler(handler);
  if (std::exchange(handler_, &handler) != nullptr) return;
  if (receives_.has_unread() || failure_) queue_->catch_up(cq_slot_);
  if (stage_ == Stage::kStopping) offload(&QueuePair::stop, &RcLink::on_stopped);
}

bool RcLink::send(ByteView header, ByteView payload) {
  assert(!header.empty() && header.size() <= kHeaderBytesMax);
  assert(payload.size() <= kFramePayloadBytesMax);
  if (sends_.send(header, payload)) [[likely]]
    return true;
  on_refused();
  return false;
}

[[gnu::flatten]] Started RcLink::transfer(Direction direction, std::span<const Transfer> batch,
                                          std::uint32_t key) {
  const bool puts = direction == Direction::kPut;
  const std::size_t count = puts ? sends_.transfer_run<IBV_WR_RDMA_WRITE>(batch, key)
                                 : sends_.transfer_run<IBV_WR_RDMA_READ>(batch, key);
  if (count != 0) [[likely]]
    return {count, batch[count - 1].local.size};
  return transfer_part(puts ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, batch.front(), key);
}

// For a transfer that must be staged or cut, or that has found the queue full.
[[gnu::noinline]] Started RcLink::transfer_part(ibv_wr_opcode opcode, const Transfer& first,
                                                std::uint32_t key) {
  const std::size_t size = sends_.transfer(opcode, first.local, {first.remote_address, key});
  if (size != 0) return {1, size};
  on_refused();
  return {};
}

// Only requests that have been posted can make room.
void RcLink::on_refused() {
  refused_ = true;
  flush();
}

[[gnu::noinline]] void RcLink::flush() {
  if (const int status = sends_.flush()) [[unlikely]]
    fail_call("ibv_post_send", status);
}

std::optional<RemoteKey> RcLink::remote_key(const Memory& memory) {
  // A link that has ended may have given up its device, and with it the slot for keys.
  const std::uint64_t keys = stage_ == Stage::kUp ? keys_.of(memory) : 0;
  if (keys == 0 || (memory.rights & (Rights::kRead | Rights::kWrite)) == Rights::kNone) return {};
  return RemoteKey{keys_.address(memory, memory.data), Keys::remote(keys)};
}

void RcLink::probe() {
  if (stage_ != Stage::kUp || probe_) return;
  probe_ = read_probe();
  flush();
}

bool RcLink::test_largest_packet() {
  if (packet_bytes_ <= kSlotBytes || sends_.read_packet(peer_probe_, packet_bytes_)) return true;
  on_refused();
  return false;
}

// Over TCP, even a SEND that has completed may not have arrived.
bool RcLink::all_acked() const {
  return stage_ == Stage::kUp && sends_.idle() && !port_.device->protocol().over_tcp;
}

[[gnu::flatten]] void RcLink::on_sent(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS || stage_ != Stage::kUp) [[unlikely]] {
    return on_unusual_send(completion);
  }
  report_done_before(WorkId::number(completion.wr_id) + 1);
  use_new_room();
}

void RcLink::report_done_before(std::uint32_t end) {
  if (const std::uint32_t count = sends_.complete_before(end)) handler_->on_direct_done(count);
  if (probe_ && SendQueue::precedes(*probe_, end)) [[unlikely]] {
    probe_.reset();
    handler_->on_probe_answered();
  }
}

// The update goes first, so that a busy handler cannot starve the peer of slots.
void RcLink::use_new_room() {
  if (credits_.update_is_due() && sends_.send_update()) [[unlikely]]
    flush();
  if (refused_ && stage_ == Stage::kUp) [[unlikely]] {
    refused_ = false;
    handler_->on_writable();
  }
}

void RcLink::on_received(const ibv_wc& completion) {
  if (!receives_.complete(completion)) [[unlikely]]
    return on_unusual_receive(completion);
  if (handler_ == nullptr) [[unlikely]] {
    // The data shows that the peer is connected, even if its last handshake message is lost.
    if (stage_ == Stage::kUp) rdma_notify(pair_->id(), IBV_EVENT_COMM_EST);
    return;
  }
  read_receives();
}

void RcLink::read_receives() {
  while (receives_.has_unread()) {
    if (stage_ != Stage::kUp && !(may_report() && receives_valid_)) [[unlikely]]
      return;
    const ByteView send = receives_.read();
    SendKind kind{};
    if (!credits_.read_header(send, kind)) [[unlikely]]
      return fail_protocol("credit header");
    if (kind == SendKind::kUpdate) {
      // At once: any frame that spends these credits must return the update's slot.
      post_receives(1);
    } else if (!reader_.feed(send.subspan(kSendHeaderBytes))) [[unlikely]] {
      return fail_protocol("frame prefix");
    }
  }
}

void RcLink::post_receives(std::uint32_t updates) {
  const std::uint32_t slots = receives_.postable();
  if (slots == 0 || stage_ != Stage::kUp) return;
  if (const int status = receives_.post()) [[unlikely]]
    return fail_call("ibv_post_recv", status);
  credits_.owe(slots - updates, updates);
}

void RcLink::after_receives() {
  if (stage_ != Stage::kUp) [[unlikely]]
    return advance();
  post_receives(0);
  if (handler_ != nullptr) use_new_room();
}

}  // namespace dts::transport::verbs
