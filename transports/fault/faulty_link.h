// A link that suffers a fault. It is put around a real one for a drill, and taken off afterwards.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "base/reactor.h"
#include "transports/fault/fault.h"
#include "transports/link.h"

namespace dts::transport {

// Injects a fault by turning down what this end sends, and by holding back what the real link
// reports. So everything keeps its order, and what a real network would deliver late is delivered
// late.
//
// It owns the real link, and takes its place in the session. Only the worker's thread calls it.
class FaultyLink final : public Link, private LinkHandler {
 public:
  // Beyond this much held back, the link fails.
  static constexpr std::size_t kHeldBytesMax = std::size_t{64} << 20;

  // `handler` is the one that `inner` has had so far. If this throws, the caller keeps `inner`.
  FaultyLink(Reactor& reactor, std::unique_ptr<Link>&& inner, LinkHandler& handler);

  // Null ends the fault. It must not be a flap: for one of those, the caller sets and clears a
  // blackhole.
  void set_fault(const Fault* fault);
  // Whether the fault is over, and nothing is left to deliver.
  bool is_finished() const { return !fault_ && held_.empty() && !refused_ && !has_dropped_events_; }
  // Only once is_finished(). The real link then reports to the handler again.
  std::unique_ptr<Link> take_inner();

  LinkCaps caps() const override;
  void set_handler(LinkHandler& handler) override { handler_ = &handler; }
  bool send(ByteView header, ByteView payload) override;
  ByteSpan frame_room(std::size_t size) override;
  void commit_frames(std::size_t size) override;
  void flush() override { inner_->flush(); }
  std::optional<RemoteKey> remote_key(const Memory& memory) override {
    return inner_->remote_key(memory);
  }
  bool reaches(const Memory& memory) const override { return inner_->reaches(memory); }
  Started transfer(Direction direction, std::span<const Transfer> batch,
                   std::uint32_t key) override;
  void probe() override { inner_->probe(); }
  bool test_largest_packet() override { return inner_->test_largest_packet(); }
  bool host_answers() const override { return !hears_nothing() && inner_->host_answers(); }
  bool all_acked() const override { return !hears_nothing() && inner_->all_acked(); }
  CongestionCounters congestion_counters() const override { return inner_->congestion_counters(); }
  void sample_counters() override { inner_->sample_counters(); }
  std::string describe() const override { return inner_->describe(); }
  void fence(FenceWhen when) override;
  bool may_have_lost_puts() const override { return inner_->may_have_lost_puts(); }
  bool finish_fence() override { return inner_->finish_fence(); }
  void give_up_fence() override { inner_->give_up_fence(); }

 private:
  // Something that the real link has reported, and the handler has yet to hear.
  struct HeldEvent {
    enum class Kind : std::uint8_t { kFrame, kDirectDone, kProbeAnswered, kFailed };
    Kind kind;
    TimePoint due;
    std::vector<std::byte> header;
    std::vector<std::byte> payload;
    std::size_t count = 0;
    Error error;

    std::size_t weight() const { return sizeof(HeldEvent) + payload.size(); }
  };

  std::size_t take_frames(ByteView stream) override {
    return passes() ? handler_->take_frames(stream) : 0;
  }
  void on_header(ByteView header, std::size_t payload_size) override;
  ByteSpan receive_buffer(std::size_t offset) override;
  void on_payload() override;
  void on_progress() override {
    if (passes()) handler_->on_progress();
  }
  void on_direct_done(std::size_t count) override;
  void on_probe_answered() override;
  void on_writable() override;
  void on_failed(const Error& error) override;
  void on_fenced() override { handler_->on_fenced(); }

  bool is(Fault::Kind kind) const { return fault_ && fault_->kind == kind; }
  bool hears_nothing() const { return is(Fault::Kind::kBlackhole) || is(Fault::Kind::kDropAcks); }
  bool passes() const { return !has_dropped_events_ && held_.empty() && (!fault_ || fencing_); }
  TimePoint room_at() const;
  bool admits();
  void charge(std::size_t bytes);
  bool hold(HeldEvent event);
  void drop_held();
  void fail_now(Error why);
  TimePoint next_delivery() const;
  void schedule();
  void on_timer();
  void deliver(const HeldEvent& event);

  Reactor& reactor_;
  std::unique_ptr<Link> inner_;
  LinkHandler* handler_;
  std::optional<Fault> fault_;
  std::deque<HeldEvent> held_;
  std::size_t held_bytes_ = 0;
  HeldEvent* unfinished_ = nullptr;  // The held frame whose payload is arriving.
  // Whether the current frame goes straight to the handler. It may have begun before the fault.
  bool passing_ = true;
  TimePoint since_{};
  TimePoint free_at_{};              // When a throttled link will have sent what it has.
  bool refused_ = false;             // The handler waits for on_writable().
  bool has_dropped_events_ = false;  // An event was dropped, so no later one may be delivered.
  bool fencing_ = false;
  Timer timer_;
};

}  // namespace dts::transport
