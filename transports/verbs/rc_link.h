// What RoceLink and IwarpLink have in common.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transports/link.h"
#include "transports/verbs/qp_teardown.h"
#include "transports/verbs/rc_queues.h"
#include "transports/verbs/verbs_worker.h"

namespace dts::transport::verbs {

// A link over one reliable-connection queue pair. RcQueues carries its data and QpTeardown ends it.
// This class gives completions and events to those two, and decides which of them are failures.
//
// A LinkBuilder makes one for a dial or a listener, which connects it and then hands it to the
// session. Only the worker's thread calls it; the device's pool sees just the QueuePair.
class RcLink : public Link,
               protected CompletionHandler,
               public CmClient,
               private QpTeardown::Delegate,
               private SendBuffers::Owner {
 public:
  struct Parts {
    LinkGroup& group;
    std::shared_ptr<QueuePair> pair;
    std::shared_ptr<SendPool> send_pool;
    WindowLimits limits;
    PortState port_state;
  };
  // Each runs in a later poll of the worker, may destroy the link, and must not throw.
  using OnConnectFailed = std::function<void(const Error& error, int error_number)>;
  using OnStarted = std::function<void(const Result<>&)>;

  ~RcLink() override;

  // Connecting, all of which comes before set_handler(). The dialling end calls connect(),
  // on_accepted() and start(). The accepting end calls await_first_message() and start().
  //
  // Sends the connect request. A failure that shows only later comes as an rdma_cm event, or
  // through `on_failed`.
  virtual Result<> connect(const Address& remote, const std::vector<std::byte>& private_data,
                           OnConnectFailed on_failed) = 0;
  // May correct the event that brought the peer's reply.
  virtual void on_accepted(CmEvent& /*reply*/) {}
  // Readies the queue pair, and sends this end's last message of the handshake. That is `reply` at
  // the accepting end, and at the other `reply` is empty. What arrives before set_handler() waits.
  Result<> start(const CmEvent& event, const PrivateData& peer, ibv_mtu mtu,
                 std::vector<std::byte> reply, OnStarted then);
  // Returns true if the peer confirms with a first message, for which `then` runs inside a poll.
  // Otherwise it confirms with rdma_cm's ESTABLISHED event.
  virtual bool await_first_message(std::function<void()> /*then*/) { return false; }
  ibv_mtu mtu_max() const { return port_state_.mtu; }
  std::uint8_t resting_window() const { return queues_.limits().resting; }

  LinkCaps caps() const final;
  void set_handler(LinkHandler& handler) final;
  bool send(ByteView header, ByteView payload) final;
  ByteSpan frame_room(std::size_t size) final { return sends().frame_room(size); }
  void commit_frames(std::size_t size) final { sends().commit_frames(size); }
  std::optional<RemoteKey> remote_key(const Memory& memory) override;
  bool reaches(const Memory& memory) const override;
  void probe() final;
  CongestionCounters congestion_counters() const final {
    return counter_sampler_.read(priorities_);
  }
  void sample_counters() final { counter_sampler_.sample_now(); }
  std::string describe() const final { return description_; }
  void fence(FenceWhen when) final { teardown_.fence(when); }
  bool finish_fence() final;
  void give_up_fence() final;

  void on_cm_event(CmEvent& event) final;
  void on_device_event(const DeviceEvent& event) override;

 protected:
  RcLink(VerbsWorker& verbs_worker, const Port& port, Parts parts);

  // The queue pair has started with this MTU. Returns the text for describe().
  virtual std::string on_started(ibv_mtu mtu) = 0;
  // At the dialling end, after on_started().
  virtual Result<> confirm() { return {}; }
  // Queues a READ of the peer's probe page, and returns the request's number.
  virtual std::uint32_t read_probe() { return sends().read_byte(peer_probe_); }
  // The send queue is closed, and the queue pair still runs.
  virtual void before_stop() {}
  // The queue pair is destroyed, and the link still has its device and its completion queue.
  virtual void after_destroy() {}
  virtual Error explain(const ibv_wc& completion) const;

  void on_sent(const ibv_wc& completion) override;
  void on_received(const ibv_wc& completion) override;

  SendQueue& sends() { return queues_.sends(); }
  const SendQueue& sends() const { return queues_.sends(); }
  // Call when the link turns a request down.
  void on_refused();
  void on_unusual_receive(const ibv_wc& completion);
  std::optional<Error> local_fault() const;
  void fail_call(std::string_view call, int status);
  void fail_protocol(std::string_view what);
  // Whether the queue pair has requests to flush, and the device has flushed none.
  bool has_flushed_none() const;
  // Gives up the id's events, the place in the group, the queue pair and the device. The buffers go
  // to other links only once the device can no longer touch them.
  void release(bool buffers_are_free);

  QpTeardown teardown_;
  RemoteKey peer_probe_;
  VerbsWorker& verbs_worker_;
  Port port_;
  ControlCalls calls_;

 private:
  void after_receives() final;
  void on_caught_up() final;
  void on_queue_broken(const Error& error) final;

  bool flush_last_sends() final;
  void close_sends() final;
  bool start_job(QpTeardown::Job job) final;
  bool release_if_destroyed() final;
  bool sends_are_done() const final { return sends().idle(); }
  bool is_drained() const final;
  bool awaits_first_flush() const final;
  void set_timer(Duration delay) final;
  void schedule_failure_report() final { queue_->catch_up(cq_slot_); }

  void on_block_granted() final;
  void on_block_kept() final { watch_for_rest(); }
  void on_block_changed() final { queues_.review_update_slot(); }

  struct Starting {
    QueuePair::Terms terms;
    std::uint8_t peer_resting_window;
    std::vector<std::byte> reply;
    OnStarted then;
  };

  void on_timer();
  Result<> try_to_start();
  void finish_starting(const Result<>& outcome);

  void report_done_before(std::uint32_t end);
  void hold(ReceiveBuffer& buffer);
  void read_held_receives();
  bool may_read();
  void read(ReceiveBuffer& buffer);
  void on_unusual_read(RcQueues::Received received);
  void watch_for_rest();
  void on_rest_timer();
  void on_job_done(QpTeardown::Job job);
  void use_new_room();
  void serve_waiting_sends();
  void on_unusual_send(const ibv_wc& completion);
  bool may_report();

  LinkHandler* handler_ = nullptr;
  bool refused_ = false;  // The handler waits for on_writable().
  bool catches_up_for_block_ = false;
  bool has_drain_marker_ = false;
  // Once a completion has failed or gone unreported, later ones of that queue mean nothing.
  bool sends_valid_ = true;
  bool receives_valid_ = true;
  std::optional<std::uint32_t> probe_;  // The number of the probe's READ, while it is out.
  std::uint8_t probe_repeats_ = 0;
  const PortState port_state_;
  const int numa_node_;  // A copy, because caps() outlasts the device.
  Priorities priorities_;
  CounterSampler& counter_sampler_;
  std::string description_;
  const Keys keys_;
  Timer timer_;
  Timer rest_timer_;  // Runs while the link holds more than it needs at rest, or waits to start.
  std::uint32_t requests_at_rest_check_ = 0;
  std::unique_ptr<Starting> starting_;

 protected:
  // These two are null once the teardown is over, as is pair_.
  LinkGroup* group_;
  CompletionQueue* queue_;
  // This link's slot in the shared completion queue. If a later member's constructor threw, the
  // destructor would not run and the slot would leak.
  const std::uint32_t cq_slot_;
  std::shared_ptr<QueuePair> pair_;
  RcQueues queues_;
};

}  // namespace dts::transport::verbs
