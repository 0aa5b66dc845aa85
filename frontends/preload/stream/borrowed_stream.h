// One end of a TCP connection whose stream is borrowed. No I/O, thread or clock.
//
// All safety rests on one rule: while the peer's program may not have read a byte that went over
// dts, this end's kernel socket can end only in a reset.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "base/time.h"
#include "frontends/preload/stream/stream.h"

namespace dts::preload {

// The kernel's socket, through a descriptor that the calling thread can use.
class KernelSocket {
 public:
  // While it is armed, closing the socket, or the death of its process, resets the connection.
  virtual void set_reset_on_close(bool enabled) = 0;
  virtual std::optional<std::uint64_t> written() = 0;  // Nothing once the connection has ended.
  virtual std::size_t unread() = 0;
  // Takes what it can without waiting. Nothing, if the connection has ended.
  virtual std::optional<std::size_t> write(ByteView bytes) = 0;
  virtual void shut_down(bool reading, bool writing) = 0;
  virtual void reset() = 0;

 protected:
  ~KernelSocket() = default;
};

class BorrowedStream {
 public:
  enum class Phase : std::uint8_t {
    kRunning,
    kStopping,   // Waits for the peer's count. The program's calls wait too.
    kReturning,  // Writes the rest to the kernel socket.
    kDraining,   // The connection is reset, but the program may read what had arrived.
    kOver,       // The kernel socket serves the program again.
  };
  enum class Outcome : std::uint8_t { kHandedBack, kUnread, kConnectionLost, kPeerReset, kReset };
  enum class Route : std::uint8_t { kKernel, kMemory, kWait };
  enum class Closing : std::uint8_t {
    kShared,  // Another process still holds the socket.
    kLast,
    kAbortive,  // The program asked for a reset.
  };

  struct Limits {
    Duration unread_max;
    Duration hand_back_max;
  };

  static constexpr std::size_t kMemoryBytes = 2 * kWindowBytes;

  // `read` and `written` are the kernel's offsets.
  BorrowedStream(std::byte* memory, std::uint64_t read, std::uint64_t written, const Limits& limits)
      : in_(memory, read), out_(memory + kWindowBytes, written), limits_(limits) {}

  Phase phase() const { return phase_; }
  Outcome outcome() const { return outcome_; }
  const char* reset_cause() const { return reset_cause_; }  // With Outcome::kReset.
  bool moved() const { return in_.moved() && out_.moved(); }
  bool peer_ended() const { return peer_ended_; }
  bool read_to_end() const { return peer_ended_ && !in_.waiting(); }
  bool resets_on_close() const { return resets_on_close_; }
  // The peer's word has ended it, so what this end has said must still reach the peer.
  bool ended_by_agreement() const { return agreed_; }
  // What the kernel socket's own counts should now be.
  std::uint64_t kernel_read() const { return kernel_read_; }
  std::uint64_t kernel_written() const { return out_.kernel_offset() + returned_; }

  // loan.cc: the program's calls. In the kernel they must not block, and must be reported.
  Route reading() const;
  std::size_t kernel_read_max() const { return in_.kernel_left().value_or(SIZE_MAX); }
  void on_kernel_read(std::size_t size);
  ByteView peek(std::size_t skip) const { return in_.peek(skip); }
  void consume(std::size_t size);
  std::size_t held() const { return in_.held(); }
  bool read_ended() const { return peer_ended_ || shut_reading_; }  // Once nothing is held.

  Route writing() const;
  void on_kernel_write(std::size_t size) { out_.on_kernel_write(size); }
  bool write_ended() const { return shut_writing_; }
  std::size_t room() const { return out_.room(); }
  std::size_t unsent() const { return out_.unsent(); }
  std::size_t write(ByteView bytes, KernelSocket& socket);

  void shut_down(bool reading, bool writing, KernelSocket& socket);
  void close(Closing how, KernelSocket& socket);

  // As poll() gives them. `kernel` is the socket's own answer, which only counts if asks_kernel().
  std::uint32_t readiness(std::uint32_t kernel) const;
  bool asks_kernel() const;
  // The events that have newly occurred.
  std::uint32_t take_new_events() { return std::exchange(new_events_, 0); }

  // loan.cc: the carrier. A message's bytes last until the next call of on_message().
  bool has_message() const;
  std::optional<StreamMessage> next_message();
  void on_message(ByteView message, KernelSocket& socket);
  void on_kernel_events(std::uint32_t events, KernelSocket& socket);

  // begin_hand_back.cc: every way to the end.
  // For a socket that is leaving the shim's sight, so that the program cannot read on.
  void request_hand_back();
  void on_connection_lost(KernelSocket& socket);
  // Call it every few milliseconds while needs_tick(). `path_in_doubt` says that the kernel
  // socket's link may be dead, so that a hand-back by choice would stall.
  void tick(TimePoint now, bool path_in_doubt, KernelSocket& socket);
  bool needs_tick() const;

 private:
  // Hand-backs by choice wait this long for a link in doubt.
  static constexpr Duration kDoubtMax = std::chrono::seconds(30);
  // How long a closed socket waits for the peer to read, at most, before the kernel gets the rest.
  static constexpr Duration kClosedWaitMax = std::chrono::milliseconds(200);
  // And for the peer's answer, when it owes the peer nothing.
  static constexpr Duration kStopReplyMax = std::chrono::seconds(3);

  // The time for which a counter has stood still.
  struct StallTimer {
    Duration at(TimePoint now, std::uint64_t value);
    std::uint64_t last = 0;
    TimePoint since = kNever;
  };

  const char* handle_message(const Header& header, ByteView bytes, KernelSocket& socket);
  bool report_due() const;
  bool has_stray_bytes(KernelSocket& socket) const;
  bool check_kernel_offset(KernelSocket& socket);
  void begin_hand_back();
  void end_if_idle();
  void return_rest(KernelSocket& socket);
  void reset(const char* cause, KernelSocket& socket);
  void on_kernel_failure(KernelSocket& socket);
  void on_reset(Outcome outcome);
  void finish();

  ReceiveStream in_;
  SendStream out_;
  Limits limits_;
  Phase phase_ = Phase::kRunning;
  Outcome outcome_ = Outcome::kHandedBack;
  const char* reset_cause_ = nullptr;
  std::uint64_t kernel_read_ = in_.read();
  std::uint64_t returned_ = 0;
  std::uint32_t new_events_ = 0;

  // Each is set until it has been said.
  struct {
    bool ready = true;
    bool start = false;
    bool report = false;
    bool end = false;
    bool stop = false;
    bool abort = false;
  } pending_;
  bool peer_ready_ = false;
  bool peer_ended_ = false;
  bool shut_reading_ = false;
  bool shut_writing_ = false;
  std::optional<Closing> closing_;
  bool agreed_ = false;
  bool resets_on_close_ = false;
  bool wrote_lately_ = false;

  StallTimer read_stall_;
  StallTimer peer_read_stall_;
  std::uint64_t confirmations_ = 0;
  TimePoint stopped_at_ = kNever;
};

}  // namespace dts::preload
