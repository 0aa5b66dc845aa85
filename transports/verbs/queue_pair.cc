#include "transports/verbs/queue_pair.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <thread>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::transport::verbs {
namespace {

constexpr Duration kAckTimeoutUnit{4096};
constexpr std::uint8_t kRetries = 6;  // On rxe, 7 means for ever.
// Credits rule out a missing receive, so these only bound the wait for a faulty peer.
constexpr std::uint8_t kRnrRetries = 3;
constexpr std::uint8_t kRnrRetriesEndless = 7;
constexpr std::uint8_t kRnrTimer = 12;  // 0.64 ms.
// With only 16 outstanding, small reads reach half the rate of a device that allows more.
constexpr int kReadsMax = 64;
// No verb tells a device's limit, so the setting is tried, and then each of these that is lower.
constexpr std::uint32_t kInlineBytesChoices[] = {512, 220, 92, 80, 48, 0};
constexpr std::size_t kRequestBytes = 128;
constexpr int kDestroyTries = 20;
constexpr Duration kDestroyPause = std::chrono::milliseconds(50);

}  // namespace

Result<> set_ack_timeout(rdma_cm_id& id, const Port& port) {
  // The timeout is the unit times a power of two, whose exponent must not be 0.
  const auto units = static_cast<std::uint64_t>((port.ack_timeout - Duration(1)) / kAckTimeoutUnit);
  auto exponent = static_cast<std::uint8_t>(std::bit_width(units | 1));
  if (rdma_set_option(&id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, 1) == 0)
    return {};
  return call_error("rdma_set_option", port.device->name(), errno);
}

Result<std::shared_ptr<QueuePair>> QueuePair::create(std::shared_ptr<rdma_cm_id> id, Queues queues,
                                                     const Shape& shape) {
  std::unique_ptr<QueuePair> pair(new QueuePair(std::move(id), std::move(queues)));
  if (const auto allocated = pair->allocate(shape); !allocated) return allocated.error();
  if (const auto moved = pair->move_to(IBV_QPS_INIT); !moved) return moved.error();
  ControlPool& control = pair->device_.control();
  return control.own(std::move(pair));
}

QueuePair::QueuePair(std::shared_ptr<rdma_cm_id> id, Queues queues)
    : queues_(std::move(queues)),
      device_(*queues_.completions->device),
      id_(std::move(id)),
      terms_{static_cast<std::uint8_t>(std::min(kReadsMax, device_.limits().max_qp_rd_atom)),
             static_cast<std::uint8_t>(std::min(kReadsMax, device_.limits().max_qp_init_rd_atom)),
             IBV_MTU_256, false} {}

Result<> QueuePair::allocate(const Shape& shape) {
  ibv_cq* const cq = queues_.completions->cq.get();
  ibv_srq* const srq = queues_.shared_receives ? queues_.shared_receives->srq.get() : nullptr;
  const auto create_with = [&](std::uint32_t inline_bytes) {
    ibv_qp_init_attr attributes{.qp_context = id_.get(),
                                .send_cq = cq,
                                .recv_cq = cq,
                                .srq = srq,
                                .cap = {.max_send_wr = shape.sends,
                                        .max_recv_wr = srq != nullptr ? 0 : shape.receives,
                                        .max_send_sge = 1,
                                        .max_recv_sge = srq != nullptr ? 0U : 1U,
                                        .max_inline_data = inline_bytes},
                                .qp_type = IBV_QPT_RC,
                                // With 1, mlx5 returns a small READ in its completion, and its
                                // library takes the region's random address for a pointer.
                                .sq_sig_all = 0};
    qp_ = device_.create_qp(attributes);
    inline_bytes_max_ = std::min(attributes.cap.max_inline_data, shape.inline_bytes);
  };
  create_with(shape.inline_bytes);
  for (const std::uint32_t fewer : kInlineBytesChoices) {
    if (!qp_ && fewer < shape.inline_bytes) create_with(fewer);
  }
  if (!qp_)
    return pinning_error("ibv_create_qp", device_.name(), errno, shape.sends * kRequestBytes);
  number_ = qp_->qp_num;
  return {};
}

rdma_conn_param QueuePair::parameters(ByteView private_data) const {
  return {.private_data = private_data.data(),
          .private_data_len = static_cast<std::uint8_t>(private_data.size()),
          .responder_resources = terms_.reads_in_max,
          .initiator_depth = terms_.reads_out_max,
          .retry_count = kRetries,
          .rnr_retry_count = kRnrRetries,
          .srq = static_cast<std::uint8_t>(queues_.shared_receives != nullptr),
          .qp_num = number_};
}

Result<> QueuePair::connect(ByteView private_data) {
  const std::lock_guard lock(mutex_);
  if (auto offered = offer_vendor_options(); !offered) return offered;
  rdma_conn_param request = parameters(private_data);
  if (rdma_connect(id(), &request) == 0) return {};
  return call_error("rdma_connect", device_.name(), errno);
}

Result<> QueuePair::establish(const Terms& terms) {
  const std::lock_guard lock(mutex_);
  if (auto started = start(terms); !started) return started;
  if (device_.protocol().over_tcp || rdma_establish(id()) == 0) return {};
  return call_error("rdma_establish", device_.name(), errno);
}

Result<> QueuePair::accept(const Terms& terms, ByteView private_data) {
  const std::lock_guard lock(mutex_);
  if (auto started = start(terms); !started) return started;
  if (auto offered = offer_vendor_options(); !offered) return offered;
  rdma_conn_param reply = parameters(private_data);
  if (rdma_accept(id(), &reply) == 0) return {};
  return handshake_error("rdma_accept", errno);
}

// rdma_cm gives these errors for an id whose peer has given the dial up.
Error QueuePair::handshake_error(std::string_view call, int error_number) const {
  Error error = call_error(call, device_.name(), error_number);
  if (error_number == EINVAL || error_number == ECONNRESET || error_number == EPIPE) {
    error.code = Errc::kClosed;
  }
  return error;
}

Result<> QueuePair::start(const Terms& terms) {
  if (!qp_ || stopped_) return Error{Errc::kAborted, "the link was given up"};
  terms_ = {std::min(terms_.reads_in_max, terms.reads_in_max),
            std::min(terms_.reads_out_max, terms.reads_out_max), terms.mtu,
            terms.waits_for_receives};
  if (terms_.reads_out_max == 0) {
    return Error{Errc::kProtocol, "the peer's queue pair serves no READs"};
  }
  if (device_.protocol().over_tcp) return {};
  if (auto taken = take_vendor_options(); !taken) return taken;
  if (auto moved = move_to(IBV_QPS_RTR); !moved) return moved;
  running_ = true;
  if (auto checked = check_roce_version(); !checked) return checked;
  return move_to(IBV_QPS_RTS);
}

Result<> QueuePair::move_to(ibv_qp_state state) {
  ibv_qp_attr attributes{.qp_state = state};
  int mask = 0;
  if (rdma_init_qp_attr(id(), &attributes, &mask) != 0) {
    return handshake_error("rdma_init_qp_attr", errno);
  }
  if (state == IBV_QPS_RTR) route_ = attributes.ah_attr;
  // The mask picks those that belong to this step. None of them is left to the peer's request.
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  attributes.path_mtu = terms_.mtu;
  attributes.max_dest_rd_atomic = terms_.reads_in_max;
  attributes.max_rd_atomic = terms_.reads_out_max;
  attributes.min_rnr_timer = kRnrTimer;
  attributes.retry_cnt = kRetries;
  attributes.rnr_retry = terms_.waits_for_receives ? kRnrRetriesEndless : kRnrRetries;
  if (const int status = ibv_modify_qp(qp_.get(), &attributes, mask)) {
    return call_error("ibv_modify_qp", device_.name(), status);
  }
  return {};
}

// dts picks only the address. rdma_cm picks one of its GIDs, by the dialling host's default mode.
Result<> QueuePair::check_roce_version() const {
  ibv_gid_entry entry{};
  if (const int status =
          ibv_query_gid_ex(device_.context(), id_->port_num, route_.grh.sgid_index, &entry, 0)) {
    return call_error("ibv_query_gid_ex", device_.name(), status);
  }
  if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) return {};
  return Error{Errc::kUnsupported,
               fmt::format("rdma_cm chose RoCE v1 on {}; set default_roce_mode to \"RoCE v2\" in "
                           "/sys/kernel/config/rdma_cm on both hosts",
                           device_.port_name(id_->port_num))};
}

// Vendor options (ECE) turn on a NIC's features, such as selective repeat, where both ends have
// them. librdmacm exchanges them only for queue pairs of its own.
Result<> QueuePair::offer_vendor_options() {
  ibv_ece own{};
  if (!qp_ || ibv_query_ece(qp_.get(), &own) != 0 || own.vendor_id == 0) return {};
  if (rdma_set_local_ece(id(), &own) == 0) return {};
  return call_error("rdma_set_local_ece", device_.name(), errno);
}

Result<> QueuePair::take_vendor_options() {
  ibv_ece own{};
  if (ibv_query_ece(qp_.get(), &own) != 0 || own.vendor_id == 0) return {};
  ibv_ece peers{};
  if (rdma_get_remote_ece(id(), &peers) != 0) {
    return call_error("rdma_get_remote_ece", device_.name(), errno);
  }
  if (peers.vendor_id != own.vendor_id) peers = {.vendor_id = own.vendor_id};
  const int status = ibv_set_ece(qp_.get(), &peers);
  if (status == 0 || status == EOPNOTSUPP) return {};
  return call_error("ibv_set_ece", device_.name(), status);
}

void QueuePair::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  const int status = qp_ ? ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE) : 0;
  if (status == 0) running_ = false;
  if (running_) note_fault("ibv_modify_qp", status);
}

void QueuePair::destroy() {
  if (running_) stop();
  const std::lock_guard lock(mutex_);
  // mlx5 reports every destroy as a success, so only the stop shows that its firmware has obeyed.
  if (!qp_ || (running_ && !device_.is_gone())) return;
  if (const int status = ibv_destroy_qp(qp_.get())) {
    note_fault("ibv_destroy_qp", status);
    if (!device_.is_gone()) return;
  }
  std::ignore = qp_.release();
  destroyed_ = true;
}

bool QueuePair::destroy_patiently() {
  destroy();
  for (int tries = 1; !destroyed_ && tries < kDestroyTries; ++tries) {
    std::this_thread::sleep_for(kDestroyPause);
    destroy();
  }
  return destroyed_;
}

void QueuePair::note_fault(std::string_view call, int status) {
  if (faulted_.exchange(true) || device_.is_gone()) return;
  if_memory_allows([&] {
    log::warning("{}; no traffic moves off this queue pair until it has stopped",
                 call_error(call, device_.name(), status).message);
  });
}

}  // namespace dts::transport::verbs
