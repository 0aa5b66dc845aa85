// The protocol of a borrowed stream. It does no I/O of its own, starts no thread and reads no
// clock, so tests/sim/preload runs it on simulated sockets.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "base/time.h"
#include "frontends/preload/stream/stream.h"

namespace dts::preload {

// The operations that a BorrowedStream needs of its kernel TCP socket. The caller passes one in
// with each call, because the program's threads and the I/O thread use different descriptors for
// the same socket.
class KernelSocket {
 public:
  // While this is enabled, closing the socket resets the connection, and so does the death of its
  // process.
  virtual void set_reset_on_close(bool enabled) = 0;
  // How many bytes the socket has ever been given. Nothing once the connection has ended.
  virtual std::optional<std::uint64_t> written() = 0;
  virtual std::size_t unread() = 0;
  // Writes as much as fits without waiting. Nothing if the connection has ended.
  virtual std::optional<std::size_t> write(ByteView bytes) = 0;
  virtual void shut_down(bool reading, bool writing) = 0;
  virtual void reset() = 0;

 protected:
  ~KernelSocket() = default;
};

// One end of a TCP connection whose bytes travel over dts. It decides where each read and write
// goes, which messages to send, and when to hand the stream back to the kernel socket.
//
// One invariant keeps data loss from looking like a clean end of file: while the peer's program may
// not have read a byte that went over dts, this end's kernel socket can end only in a reset.
//
// An Upgrade owns it. The program's threads and the I/O thread both call it, under the ShimLock.
class BorrowedStream {
 public:
  enum class Phase : std::uint8_t {
    kRunning,
    kStopping,  // Waits for the peer's STOP, which says how much it read. The program's calls wait.
    kReturning,  // Writes the bytes that the peer has not read to the kernel socket.
    kDraining,   // The connection is reset, but the program may read what had arrived.
    kOver,       // The kernel socket serves the program again.
  };
  enum class Outcome : std::uint8_t { kHandedBack, kUnread, kConnectionLost, kPeerReset, kReset };
  // Where a read or a write of the program must go now.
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

  // `memory` has kMemoryBytes. `read` and `written` count the bytes that have passed through the
  // kernel socket so far.
  BorrowedStream(std::byte* memory, std::uint64_t read, std::uint64_t written, const Limits& limits)
      : in_(memory, read), out_(memory + kWindowBytes, written), limits_(limits) {}

  Phase phase() const { return phase_; }
  Outcome outcome() const { return outcome_; }
  const char* reset_cause() const { return reset_cause_; }  // With Outcome::kReset.
  bool moved() const { return in_.moved() && out_.moved(); }
  bool peer_ended() const { return peer_ended_; }
  bool read_to_end() const { return peer_ended_ && !in_.waiting(); }
  bool resets_on_close() const { return resets_on_close_; }
  // Whether the peer's STOP ended the stream. If so, this end's last messages must still be
  // delivered, because the peer waits for them.
  bool ended_by_agreement() const { return agreed_; }
  // What the kernel socket's own counts should now be.
  std::uint64_t kernel_read() const { return kernel_read_; }
  std::uint64_t kernel_written() const { return out_.kernel_offset() + returned_; }

  // The program's reads and writes. If the route is kKernel, the caller makes a non-blocking system
  // call and reports its count with on_kernel_read() or on_kernel_write().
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

  // The events that poll() should report. `kernel` is the kernel socket's own answer, which is
  // needed only if asks_kernel().
  std::uint32_t readiness(std::uint32_t kernel) const;
  bool asks_kernel() const;
  // The poll events that have occurred since the last call, for waking the program's threads.
  std::uint32_t take_new_events() { return std::exchange(new_events_, 0); }

  // The I/O thread's side. The bytes of a message from next_message() are valid until the next
  // on_message().
  bool has_message() const;
  std::optional<StreamMessage> next_message();
  void on_message(ByteView message, KernelSocket& socket);
  void on_kernel_events(std::uint32_t events, KernelSocket& socket);

  // Begins a hand-back, because the socket is about to be used where the shim cannot serve it.
  // After a reset, this discards the bytes that the program could still have read. This and the
  // next three are in hand_back.cc.
  void request_hand_back();
  void on_connection_lost(KernelSocket& socket);
  // Call this every few milliseconds while needs_tick(). `path_in_doubt` says that the kernel
  // socket's route may be dead, so that an optional hand-back would stall.
  void tick(TimePoint now, bool path_in_doubt, KernelSocket& socket);
  bool needs_tick() const;

 private:
  // How long an optional hand-back is put off while a path is in doubt.
  static constexpr Duration kDoubtMax = std::chrono::seconds(30);
  // After close(), how long the peer may leave bytes unread before they are handed back.
  static constexpr Duration kClosedWaitMax = std::chrono::milliseconds(200);
  // After close(), how long to wait for the peer's STOP if the peer has confirmed every byte.
  static constexpr Duration kStopReplyMax = std::chrono::seconds(3);

  // Measures how long a counter has had the same value.
  struct StallTimer {
    Duration at(TimePoint now, std::uint64_t value);
    std::uint64_t last = 0;
    TimePoint since = kNever;
  };

  // Returns how the peer broke the protocol, or null.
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

  // The messages that are due. Each flag is cleared when next_message() returns its message.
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
