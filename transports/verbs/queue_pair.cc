#include "transports/verbs/queue_pair.h"

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::transport::verbs {
namespace {

// 537 ms. The core leaves a silent link long before; a shorter time would only make a congested
// link resend what is merely queued, until it ran out of retries.
constexpr std::uint8_t kAckTimeout = 17;
constexpr std::uint8_t kRetries = 6;  // On rxe, 7 means for ever.
// Credits rule out a missing receive, so these only bound the wait for a faulty peer.
constexpr std::uint8_t kRnrRetries = 3;
constexpr std::uint8_t kRnrRetriesEndless = 7;
constexpr std::uint8_t kRnrTimer = 12;  // 0.64 ms.
// With only 16 outstanding, small reads reach half the rate of a device that allows more.
constexpr int kReadsMax = 64;
// No verb tells a device's limit, so these cap the setting in turn.
constexpr std::uint32_t kInlineBytesCaps[] = {1024, 512, 220, 92, 80, 48, 0};
constexpr std::size_t kRequestBytes = 128;

}  // namespace

Result<> set_ack_timeout(rdma_cm_id& id, const Device& device) {
  std::uint8_t timeout = kAckTimeout;
  if (rdma_set_option(&id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1) == 0) return {};
  return call_error("rdma_set_option", device.name(), errno);
}

Result<std::shared_ptr<QueuePair>> QueuePair::create(std::shared_ptr<Device> device, rdma_cm_id& id,
                                                     ibv_cq& cq, const Shape& shape) {
  std::shared_ptr<QueuePair> pair(new QueuePair(std::move(device)));
  if (const auto allocated = pair->allocate(id, cq, shape); !allocated) return allocated.error();
  if (const auto moved = pair->move_to(IBV_QPS_INIT, id); !moved) return moved.error();
  return pair;
}

QueuePair::QueuePair(std::shared_ptr<Device> device)
    : device_(std::move(device)),
      reads_in_max_(std::min(kReadsMax, device_->limits().max_qp_rd_atom)),
      reads_out_max_(std::min(kReadsMax, device_->limits().max_qp_init_rd_atom)) {}

Result<> QueuePair::allocate(rdma_cm_id& id, ibv_cq& cq, const Shape& shape) {
  shares_receives_ = shape.shared_receives != nullptr;
  for (const std::uint32_t cap : kInlineBytesCaps) {
    const std::uint32_t inline_bytes = std::min(cap, shape.inline_bytes);
    ibv_qp_init_attr attributes{.qp_context = &id,
                                .send_cq = &cq,
                                .recv_cq = &cq,
                                .srq = shape.shared_receives,
                                .cap = {.max_send_wr = shape.sends,
                                        .max_recv_wr = shares_receives_ ? 0 : shape.receives,
                                        .max_send_sge = 1,
                                        .max_recv_sge = shares_receives_ ? 0U : 1U,
                                        .max_inline_data = inline_bytes},
                                .qp_type = IBV_QPT_RC,
                                // With 1, mlx5 returns a small READ in its completion, and its
                                // library takes the region's random address for a pointer.
                                .sq_sig_all = 0};
    qp_.reset(ibv_create_qp(device_->domain(), &attributes));
    if (qp_) {
      device_->publish_queue();
      number_ = qp_->qp_num;
      inline_bytes_max_ = std::min(attributes.cap.max_inline_data, shape.inline_bytes);
      return {};
    }
    if (errno != EINVAL) break;
  }
  return pinning_error("ibv_create_qp", device_->name(), errno, shape.sends * kRequestBytes);
}

rdma_conn_param QueuePair::parameters(ByteView private_data) const {
  return {.private_data = private_data.data(),
          .private_data_len = static_cast<std::uint8_t>(private_data.size()),
          .responder_resources = reads_in_max_,
          .initiator_depth = reads_out_max_,
          .retry_count = kRetries,
          .rnr_retry_count = kRnrRetries,
          .srq = static_cast<std::uint8_t>(shares_receives_),
          .qp_num = number_};
}

Result<> QueuePair::start(std::uint8_t reads_in_max, std::uint8_t reads_out_max, ibv_mtu mtu) {
  mtu_ = mtu;
  reads_in_max_ = std::min(reads_in_max_, reads_in_max);
  reads_out_max_ = std::min(reads_out_max_, reads_out_max);
  if (reads_out_max_ == 0) return Error{Errc::kProtocol, "the peer's queue pair serves no READs"};
  if (device_->protocol().over_tcp) return {};
  if (auto moved = move_to(IBV_QPS_RTR, *id_); !moved) return moved;
  running_ = true;
  return move_to(IBV_QPS_RTS, *id_);
}

Result<> QueuePair::move_to(ibv_qp_state state, rdma_cm_id& id) {
  ibv_qp_attr attributes{.qp_state = state};
  int mask = 0;
  if (rdma_init_qp_attr(&id, &attributes, &mask) != 0) {
    return call_error("rdma_init_qp_attr", device_->name(), errno);
  }
  if (state == IBV_QPS_RTR) route_ = attributes.ah_attr.grh;
  // The mask picks those that belong to this step. None of them is left to the peer's request.
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  attributes.path_mtu = mtu_;
  attributes.max_dest_rd_atomic = reads_in_max_;
  attributes.max_rd_atomic = reads_out_max_;
  attributes.min_rnr_timer = kRnrTimer;
  attributes.retry_cnt = kRetries;
  attributes.rnr_retry = waits_for_receives_ ? kRnrRetriesEndless : kRnrRetries;
  if (const int status = ibv_modify_qp(qp_.get(), &attributes, mask)) {
    return call_error("ibv_modify_qp", device_->name(), status);
  }
  return {};
}

void QueuePair::stop() {
  const std::lock_guard lock(mutex_);
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  const int status = qp_ ? ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE) : 0;
  if (status == 0) running_ = false;
  if (running_) note_fault("ibv_modify_qp", status);
}

void QueuePair::destroy() {
  if (running_) stop();
  const std::lock_guard lock(mutex_);
  // mlx5 reports every destroy as a success, so only the stop shows that its firmware has obeyed.
  if (!qp_ || (running_ && !device_->is_gone())) return;
  if (const int status = ibv_destroy_qp(qp_.get())) {
    note_fault("ibv_destroy_qp", status);
    if (!device_->is_gone()) return;
  }
  std::ignore = qp_.release();
  destroyed_ = true;
}

void QueuePair::note_fault(std::string_view call, int status) {
  if (faulted_.exchange(true) || device_->is_gone()) return;
  if_memory_allows([&] {
    log::warning("{}; no traffic moves off this queue pair until it has stopped",
                 call_error(call, device_->name(), status).message);
  });
}

}  // namespace dts::transport::verbs
