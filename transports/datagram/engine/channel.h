// A path made of datagrams that may be lost, repeated and reordered. It does no I/O and reads no
// clock: a subclass gives it those. channel.cc has its sending side, and channel_in.cc the other.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "transports/datagram/engine/arrivals.h"
#include "transports/datagram/engine/backlog.h"
#include "transports/datagram/engine/flight.h"
#include "transports/datagram/engine/grants.h"
#include "transports/datagram/engine/sizer.h"
#include "transports/frame_stream.h"
#include "transports/path.h"

namespace dts::transport::datagram {

// What a worker's channels have in common.
struct Commons {
  std::uint64_t address_salt = 0;
  std::size_t held_bytes = 0;
  Drops drops;
};

// It is `direct`, though in software: a put or get names its own place in every packet, so it needs
// no order to land, and no copy to be sent again.
class Channel : public Path {
 public:
  struct Setup {
    PathId id = 0;  // This end's.
    std::size_t lanes = 1;
    std::size_t packet_bytes_max = kPacketBytesBase;  // That the local interface takes.
  };

  Channel(Commons& commons, const Setup& setup);

  PathTraits traits() const override;
  void set_sink(PathSink& sink) override;
  bool send(ByteView header, ByteView payload) override;
  void flush() override;
  std::optional<RemoteKey> grant(const Memory& memory) override { return grants_.grant(memory); }
  std::size_t put(const Segment& local, RemoteKey remote) override;
  std::size_t get(const Segment& local, RemoteKey remote) override;
  void probe() override;
  Strain strain() const override { return {.complaints = flight_.repairs()}; }
  std::string describe() const override;
  void set_deaf(bool deaf) override { deaf_ = deaf; }
  void fence(FenceWhen when) override;

  // A whole packet for this end, less its envelope. Call after_packets() once a batch is in.
  void on_packet(Type type, ByteView rest, TimePoint now);
  void after_packets(TimePoint now);
  // The peer's host says that nothing has its port.
  void on_unreachable();
  void on_timer(TimePoint now);

  PathId id() const { return id_; }

 protected:
  virtual TimePoint read_clock() = 0;
  // At most kBurstPacketsMax packets, of kBurstBytesMax in all. It keeps no reference to them, and
  // may drop any.
  virtual void transmit(Lane lane, std::span<const Packet> packets) = 0;
  // on_timer() is to be called by then. An earlier request still stands, and a needless call is
  // harmless.
  virtual void wake_by(TimePoint time) = 0;

  void fail(Error error);
  // For a subclass's destructor: tells the peer, unless that has been done.
  void hang_up();

 private:
  enum class Stage : std::uint8_t {
    kUp,
    kRefusing,   // It takes nothing more from the peer, which is being told why.
    kLingering,  // Fenced after a flush, and waiting for the peer to have everything.
    kEnded,
  };
  enum class AckDue : std::uint8_t { kNo, kSoon, kNow };
  // What the sink has yet to hear.
  enum class Owed : std::uint8_t { kNothing, kFailure, kFence };

  // channel.cc
  bool takes_work(bool has_room);
  std::size_t transfer(bool is_get, Segment local, RemoteKey remote);
  void pump(TimePoint now);
  void send_burst(std::size_t allowance, TimePoint now);
  Packet pack(Seq seq, Piece& piece, ByteSpan head);
  void send_ack(bool delayed);
  void send_probe(std::size_t size);
  void send_signal(Type type, ByteView fields = {}, std::size_t padding = 0);
  void schedule();
  void trim();
  void tell_sink();

  // channel_in.cc
  void on_reliable(Type type, ByteView rest, TimePoint now);
  void on_out_of_order(Seq seq, Type type, const Label& label, ByteView body);
  bool take(Type type, const Label& label, ByteView body);
  bool place_put(const Label& label, ByteView body);
  bool may_overtake(const Label& reply);
  bool place_reply(Seq seq, const Label& label, ByteView body);
  bool serve_get(const Label& label);
  bool refuse();
  bool breach(const char* what);
  bool on_acknowledged(Seq next, TimePoint now, bool timely);
  void on_ack(ByteView rest, TimePoint now);
  void on_probe(ByteView rest);
  void on_probed(ByteView rest);
  void report_done();

  Commons& commons_;
  PathId id_;
  PathSink* sink_ = nullptr;
  Stage stage_ = Stage::kUp;
  Owed owed_ = Owed::kNothing;
  AckDue ack_due_ = AckDue::kNo;
  bool deaf_ = false;
  bool refused_ = false;      // The sink waits for on_writable().
  bool has_refused_ = false;  // An access of the peer's, which therefore closes the path.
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

  Grants grants_;
  Transfers transfers_;
  Backlog backlog_;
  Flight flight_;
  Sizer sizer_;
  Arrivals arrivals_;
  FrameReader reader_;
};

}  // namespace dts::transport::datagram
