// A link made of datagrams that may be lost, repeated and reordered. It does no I/O and reads no
// clock: a subclass gives it those. datagram_link.cc has its sending side, and datagram_link_in.cc
// the other.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/out_of_memory.h"
#include "transports/datagram/engine/key_table.h"
#include "transports/datagram/engine/loss_recovery.h"
#include "transports/datagram/engine/mtu_discovery.h"
#include "transports/datagram/engine/reorder_buffer.h"
#include "transports/datagram/engine/unsent_data.h"
#include "transports/frame_stream.h"
#include "transports/link.h"

namespace dts::transport::datagram {

// What a worker's datagram links share.
struct SharedLinkState {
  std::uint64_t address_salt = 0;
  std::size_t held_bytes = 0;
  Drops drops;
};

// Numbers, sends, repairs and reorders packets. It is `direct`, though in software: every packet of
// a put or get names its own address, so it can land out of order, and can be sent again without a
// copy. Its owner and its thread are as for any Link.
class DatagramLink : public Link {
 public:
  struct Setup {
    LinkId id = 0;  // This end's.
    std::size_t lanes = 1;
    std::size_t packet_bytes_max = kPacketBytesBase;  // That the local interface takes.
  };

  DatagramLink(SharedLinkState& shared, const Setup& setup);

  LinkCaps caps() const override;
  void set_handler(LinkHandler& handler) override;
  bool send(ByteView header, ByteView payload) override;
  void flush() override;
  std::optional<RemoteKey> remote_key(const Memory& memory) override {
    return keys_.remote_key(memory);
  }
  Started transfer(Direction direction, std::span<const Transfer> batch,
                   std::uint32_t key) override;
  void probe() override;
  CongestionCounters congestion_counters() const override {
    return {.congestion_events = recovery_.repairs()};
  }
  std::string describe() const override;
  void set_drop_input(bool drop_input) override { drops_input_ = drop_input; }
  void fence(FenceWhen when) override;

  // A whole packet for this end, less its envelope. Call after_packets() once a batch is in.
  void on_packet(Type type, ByteView rest, TimePoint now);
  void after_packets(TimePoint now);
  // The peer's host says that nothing has its port.
  void on_unreachable();
  void on_timer(TimePoint now);

  LinkId id() const { return id_; }

 protected:
  virtual TimePoint read_clock() = 0;
  // At most kBurstPacketsMax packets, of kBurstBytesMax in all. It keeps no reference to them, and
  // may drop any.
  virtual void transmit(Lane lane, std::span<const Packet> packets) = 0;
  // on_timer() is to be called by then. An earlier request still stands, and a needless call is
  // harmless.
  virtual void wake_by(TimePoint time) = 0;

  // transmit() adds this much to each packet. Call it before anything is sent.
  void reserve_in_packets(std::size_t bytes) { mtu_discovery_.reserve(bytes); }
  void fail(Error error);
  // For a subclass's destructor: tells the peer, unless that has been done.
  void send_close();

 private:
  enum class Stage : std::uint8_t {
    kUp,
    kRefusing,   // It takes nothing more from the peer, which is being told why.
    kLingering,  // Fenced after a flush, and waiting for the peer to have everything.
    kEnded,
  };
  enum class AckDue : std::uint8_t { kNo, kSoon, kNow };
  // What the handler has yet to hear.
  enum class Owed : std::uint8_t { kNothing, kFailure, kFence };

  // Every call that can allocate runs its work through this: with no memory, only this link fails.
  // Returns whether the work was done.
  template <typename Work>
  bool guard(Work work) {
    if (if_memory_allows(work)) [[likely]]
      return true;
    fail(out_of_memory());
    return false;
  }

  // datagram_link.cc
  bool takes_work(bool has_room);
  std::size_t start_transfer(bool is_get, Segment local, RemoteKey remote);
  void run_due_work(TimePoint now);
  void pump(TimePoint now);
  void send_burst(std::size_t allowance, TimePoint now);
  Packet pack(Seq seq, Fragment& fragment, ByteSpan head);
  void send_ack(bool delayed);
  void send_probe(std::size_t size);
  void send_unreliable(Type type, ByteView fields = {}, std::size_t padding = 0);
  void schedule();
  void trim();
  void tell_handler();

  // datagram_link_in.cc
  void dispatch(Type type, ByteView rest, TimePoint now);
  void on_reliable(Type type, ByteView rest, TimePoint now);
  void on_out_of_order(Seq seq, Type type, const Label& label, ByteView body);
  bool take(Type type, const Label& label, ByteView body);
  bool place_put(const Label& label, ByteView body);
  bool may_overtake(const Label& reply);
  bool place_reply(Seq seq, const Label& label, ByteView body);
  bool serve_get(const Label& label);
  bool refuse();
  bool protocol_error(const char* what);
  bool on_acknowledged(Seq next, TimePoint now, bool timely);
  void on_ack(ByteView rest, TimePoint now);
  void on_probe(ByteView rest);
  void on_probed(ByteView rest);
  void report_done();

  SharedLinkState& shared_;
  LinkId id_;
  LinkHandler* handler_ = nullptr;
  Stage stage_ = Stage::kUp;
  Owed owed_ = Owed::kNothing;
  AckDue ack_due_ = AckDue::kNo;
  bool drops_input_ = false;
  bool refused_ = false;      // The handler waits for on_writable().
  bool has_refused_ = false;  // This end has refused an access, so the peer will close the link.
  bool fenced_ = false;
  std::uint16_t probe_serial_ = 0;
  std::uint16_t heard_serial_ = 0;
  std::uint32_t duplicates_ = 0;
  std::uint32_t told_duplicates_ = 0;
  TimePoint ack_at_ = kNever;
  TimePoint probe_at_ = kNever;  // When to ask again, while a probe is out.
  TimePoint linger_until_ = kNever;
  TimePoint trim_at_ = kNever;
  Error failure_;

  KeyTable keys_;
  Transfers transfers_;
  UnsentData unsent_;
  LossRecovery recovery_;
  MtuDiscovery mtu_discovery_;
  ReorderBuffer reorder_buffer_;
  FrameReader reader_;
};

}  // namespace dts::transport::datagram
