// A link over one reliable connection. rc_link.cc carries its data, and rc_link_end.cc ends it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "transports/frame_stream.h"
#include "transports/link.h"
#include "transports/verbs/credits.h"
#include "transports/verbs/queue_pair.h"
#include "transports/verbs/receive_queue.h"
#include "transports/verbs/send_queue.h"
#include "transports/verbs/verbs_worker.h"

namespace dts::transport::verbs {

// As it stands it serves RoCE. IwarpLink overrides what differs, so RoCE pays nothing for that.
class RcLink : public Link, public CmClient, protected CompletionHandler {
 public:
  // Takes `id` only if it succeeds. The id's client stays the same until the caller routes it here.
  // On an iWARP device it makes an IwarpLink.
  static Result<std::unique_ptr<RcLink>> create(VerbsWorker& verbs_worker, const Port& port,
                                                CmId& id);
  ~RcLink() override;

  // These two only before set_handler().
  const std::shared_ptr<QueuePair>& pair() const { return pair_; }
  const CompletionQueue& queue() const { return *queue_; }
  // Before the last message of this end's handshake. What arrives before set_handler() waits.
  Result<> start(const CmEvent& peer, RemoteKey peer_probe, ibv_mtu mtu);

  LinkCaps caps() const override;
  void set_handler(LinkHandler& handler) override;
  bool send(ByteView header, ByteView payload) override;
  ByteSpan frame_room(std::size_t size) override { return sends_.frame_room(size); }
  void commit_frames(std::size_t size) override { sends_.commit_frames(size); }
  void flush() override;
  std::optional<RemoteKey> remote_key(const Memory& memory) override;
  Started transfer(Direction direction, std::span<const Transfer> batch,
                   std::uint32_t key) override;
  void probe() override;
  bool test_largest_packet() override;
  bool all_acked() const override;
  CongestionCounters congestion_counters() const override { return counter_sampler_.read(); }
  std::string describe() const override { return description_; }
  void set_drop_input(bool drop_input) override;
  void fence(FenceWhen when) override;
  bool may_have_lost_puts() const override { return lossy_; }
  void give_up_fence() override;

  void on_cm_event(CmEvent& event) override;
  void on_device_event(const DeviceEvent& event) override;

 protected:
  // A failure starts these steps as fence() does, so that a failed link never holds its device.
  enum class Stage : std::uint8_t {
    kUp,
    kFlushing,    // Waits for what was flushed to arrive.
    kStopping,    // The background thread moves the queue pair to the error state.
    kDraining,    // Waits for the last completions.
    kDestroying,  // The background thread destroys the queue pair.
    kGone,
  };
  // What the handler knows.
  enum class Reported : std::uint8_t { kNothing, kFailed, kFencing, kFenced };

  RcLink(VerbsWorker& verbs_worker, const Port& port, CompletionQueue& queue,
         std::shared_ptr<QueuePair> pair);

  void on_sent(const ibv_wc& completion) override;
  void on_received(const ibv_wc& completion) override;
  void after_receives() override;
  void on_caught_up() override;
  void on_queue_broken(const Error& error) override;

  virtual std::uint32_t read_probe() { return sends_.read_nothing(peer_probe_.key); }
  virtual void before_stop() {}  // The send queue is closed, and the queue pair still runs.
  virtual Error explain(const ibv_wc& completion) const;
  // May change a failure that the handler is about to hear of. All that had completed is known by
  // then.
  virtual void classify_failure(Error& /*failure*/) const {}

  Started transfer_part(ibv_wr_opcode opcode, const Transfer& first, std::uint32_t key);
  void report_done_before(std::uint32_t end);
  void read_receives();
  void post_receives(std::uint32_t updates);
  void use_new_room();
  void on_refused();

  void on_unusual_send(const ibv_wc& completion);
  void on_unusual_receive(const ibv_wc& completion);
  std::optional<Error> local_fault() const;
  bool may_report();
  void fail(Error error);
  void fail_call(std::string_view call, int status);
  void fail_protocol(std::string_view what);
  void stop();
  void advance();
  void destroy();
  void release();
  void leave();
  void on_timer();
  void offload(void (QueuePair::*work)(), void (RcLink::*then)());
  void on_stopped();
  void on_destroyed();

  Stage stage_ = Stage::kUp;
  Reported reported_ = Reported::kNothing;
  bool refused_ = false;  // The handler waits for on_writable().
  bool drops_input_ = false;
  bool drain_extended_ = false;
  bool lossy_ = false;
  std::uint32_t packet_bytes_ = 0;  // On RoCE.
  // Once a completion has failed or gone unreported, later ones of that queue mean nothing.
  bool sends_valid_ = true;
  bool receives_valid_ = true;
  std::optional<std::uint32_t> probe_;  // The request that is out.
  RemoteKey peer_probe_;
  LinkHandler* handler_ = nullptr;

  VerbsWorker& verbs_worker_;
  Port port_;
  CounterSampler& counter_sampler_;
  std::string description_;
  const Keys keys_;
  Timer timer_;
  std::shared_ptr<RcLink*> self_;  // Lets news from the background thread find it, or not.
  CompletionQueue* queue_;         // Null when kGone, as is pair_.
  const std::uint32_t cq_slot_;    // No later member may throw as it is made, or the slot is lost.
  std::shared_ptr<QueuePair> pair_;
  std::optional<Error> failure_;

  Credits credits_;
  FrameReader reader_;
  ReceiveQueue receives_;
  SendQueue sends_;
};

}  // namespace dts::transport::verbs
