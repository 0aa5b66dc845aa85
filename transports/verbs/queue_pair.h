// The kernel's objects behind one link: an RC queue pair and its rdma_cm id.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "base/bytes.h"
#include "transports/verbs/device.h"

namespace dts::transport::verbs {

// Makes the queue pair fail after about four seconds without an acknowledgement. The failure
// detector notices silence long before.
Result<> set_ack_timeout(rdma_cm_id& id, const Device& device);

// The queue pair is in dts's own verbs context, so dts and not librdmacm moves it from state to
// state. On iWARP the kernel takes over once it is initialised.
//
// An RcLink shares ownership with the threads that make its blocking calls. The worker's thread
// makes every call that is not marked otherwise.
class QueuePair {
 public:
  struct Shape {
    std::uint32_t sends;
    std::uint32_t receives;  // Unless they come from a shared queue.
    ibv_srq* shared_receives;
    std::uint32_t inline_bytes;  // At most.
  };

  // Ready for receives to be posted. `id` must last until adopt() has been given it.
  static Result<std::shared_ptr<QueuePair>> create(std::shared_ptr<Device> device, rdma_cm_id& id,
                                                   ibv_cq& cq, const Shape& shape);
  void adopt(CmId id) { id_ = std::move(id); }

  ibv_qp* get() const { return qp_.get(); }
  rdma_cm_id* id() const { return id_.get(); }
  std::uint32_t number() const { return number_; }
  std::uint32_t inline_bytes_max() const { return inline_bytes_max_; }

  // For rdma_connect() or rdma_accept(). It points into `private_data`.
  rdma_conn_param parameters(ByteView private_data) const;
  // Call before start(). A SEND that finds no receive is then repeated until it does.
  void wait_for_receives() { waits_for_receives_ = true; }
  // Readies it to receive and to send, within the peer's limits on READs.
  Result<> start(std::uint8_t reads_in_max, std::uint8_t reads_out_max, ibv_mtu mtu);
  // What rdma_cm chose, once it has started.
  std::uint8_t gid_index() const { return route_.sgid_index; }
  std::uint8_t traffic_class() const { return route_.traffic_class; }

  // These two may block. Any thread may call them, any number of times.
  void stop();     // Moves it to the error state, which flushes its requests.
  void destroy();  // The device may refuse.
  // The device touches no memory on its behalf any more.
  bool is_destroyed() const { return destroyed_; }
  // stop() or destroy() has failed.
  bool has_faulted() const { return faulted_; }

 private:
  explicit QueuePair(std::shared_ptr<Device> device);
  Result<> allocate(rdma_cm_id& id, ibv_cq& cq, const Shape& shape);
  void note_fault(std::string_view call, int status);
  Result<> move_to(ibv_qp_state state, rdma_cm_id& id);

  // Destroyed from the bottom up. Destroying the id tells the peer, and never waits for it.
  std::shared_ptr<Device> device_;
  CmId id_;
  Owned<ibv_qp> qp_;

  std::mutex mutex_;
  std::atomic<bool> running_ = false;  // On RoCE, from start() until stop() has succeeded.
  std::atomic<bool> destroyed_ = false;
  std::atomic<bool> faulted_ = false;
  bool shares_receives_ = false;
  bool waits_for_receives_ = false;
  std::uint32_t number_ = 0;
  std::uint32_t inline_bytes_max_ = 0;
  ibv_mtu mtu_ = IBV_MTU_256;
  ibv_global_route route_{};
  std::uint8_t reads_in_max_;
  std::uint8_t reads_out_max_;
};

}  // namespace dts::transport::verbs
