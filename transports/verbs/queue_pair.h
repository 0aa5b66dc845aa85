// The kernel's objects behind one link: an RC queue pair and its rdma_cm id.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "base/bytes.h"
#include "transports/verbs/completion_queue.h"
#include "transports/verbs/port.h"
#include "transports/verbs/shared_receive_queue.h"

namespace dts::transport::verbs {

// Sets how long the NIC waits for an acknowledgement before it sends again. The queue pair fails
// after seven such waits; the failure detector notices silence long before.
Result<> set_ack_timeout(rdma_cm_id& id, const Port& port);

// The queue pair is in dts's own verbs context, so dts and not librdmacm moves it from state to
// state. On iWARP the kernel takes over once it is initialised.
//
// An RcLink shares ownership with the threads that make its control verbs.
class QueuePair {
 public:
  struct Queues {
    std::shared_ptr<CompletionQueue::Handles> completions;
    std::shared_ptr<SharedReceiveQueue::Handles> shared_receives;  // May be null.
  };
  struct Shape {
    std::uint32_t sends;
    std::uint32_t receives;      // Unless they come from a shared queue.
    std::uint32_t inline_bytes;  // At most.
  };
  // What the two ends have agreed on.
  struct Terms {
    std::uint8_t reads_in_max;
    std::uint8_t reads_out_max;
    ibv_mtu mtu;
    bool waits_for_receives;  // A SEND that finds no receive is repeated until it does.
  };

  // These make control verbs, so they belong in the device's pool.
  //
  // The new pair is ready for receives to be posted.
  static Result<std::shared_ptr<QueuePair>> create(std::shared_ptr<rdma_cm_id> id, Queues queues,
                                                   const Shape& shape);
  // The dialling end calls connect(), and on the peer's reply establish(). The other end calls
  // accept(). The last two first ready the pair to receive and to send.
  Result<> connect(ByteView private_data);
  Result<> establish(const Terms& terms);
  Result<> accept(const Terms& terms, ByteView private_data);
  // These may be called any number of times.
  void stop();               // Moves it to the error state, which flushes its requests.
  void destroy();            // The device may refuse.
  bool destroy_patiently();  // Tries for about a second. Returns is_destroyed().

  ibv_qp* get() const { return qp_.get(); }
  rdma_cm_id* id() const { return id_.get(); }
  std::uint32_t number() const { return number_; }
  std::uint32_t inline_bytes_max() const { return inline_bytes_max_; }
  // For rdma_connect() or rdma_accept(). It points into `private_data`.
  rdma_conn_param parameters(ByteView private_data) const;
  const ibv_ah_attr& route() const { return route_; }  // What rdma_cm chose, once it has started.

  // The device touches no memory on its behalf any more.
  bool is_destroyed() const { return destroyed_; }
  // stop() or destroy() has failed.
  bool has_faulted() const { return faulted_; }

 private:
  QueuePair(std::shared_ptr<rdma_cm_id> id, Queues queues);
  Result<> allocate(const Shape& shape);
  Result<> start(const Terms& terms);
  Result<> move_to(ibv_qp_state state);
  Result<> check_roce_version() const;
  Result<> offer_vendor_options();
  Result<> take_vendor_options();
  Error handshake_error(std::string_view call, int error_number) const;
  void note_fault(std::string_view call, int status);

  // Destroyed from the bottom up. Destroying the id tells the peer.
  Queues queues_;
  Device& device_;
  std::shared_ptr<rdma_cm_id> id_;
  Owned<ibv_qp> qp_;

  std::mutex mutex_;
  std::atomic<bool> running_ = false;  // On RoCE, from start() until stop() has succeeded.
  std::atomic<bool> destroyed_ = false;
  std::atomic<bool> faulted_ = false;
  bool stopped_ = false;
  std::uint32_t number_ = 0;
  std::uint32_t inline_bytes_max_ = 0;
  Terms terms_;
  ibv_ah_attr route_{};
};

}  // namespace dts::transport::verbs
