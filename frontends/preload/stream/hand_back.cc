// How borrowing ends: in a hand-back at agreed offsets, or else in a reset.
#include <poll.h>

#include "frontends/preload/stream/borrowed_stream.h"

namespace dts::preload {

void BorrowedStream::begin_hand_back() {
  if (phase_ != Phase::kRunning) return;
  phase_ = Phase::kStopping;
  pending_.stop = true;
}

void BorrowedStream::request_hand_back() {
  begin_hand_back();
  if (phase_ == Phase::kDraining) finish();
}

void BorrowedStream::close(Closing how, KernelSocket& socket) {
  closing_ = how;
  if (phase_ == Phase::kDraining) return finish();
  if (how == Closing::kShared || phase_ == Phase::kOver) return end_if_idle();
  if (how == Closing::kLast && !in_.waiting() && (in_.moved() || socket.unread() == 0)) {
    shut_down(false, true, socket);
  } else {
    // As in the kernel, closing with unread bytes resets the connection. The bytes already written
    // are sent before the ABORT.
    if (!std::exchange(resets_on_close_, true)) socket.set_reset_on_close(true);
    closing_ = Closing::kAbortive;
    pending_.abort = phase_ == Phase::kRunning;
    if (pending_.abort) phase_ = Phase::kStopping;
  }
}

// Ends a reset stream that has been read dry, and hands back a closed one that has been confirmed.
void BorrowedStream::end_if_idle() {
  if (phase_ == Phase::kDraining && !in_.waiting()) finish();
  if (phase_ == Phase::kRunning && closing_ && out_.all_confirmed() && !pending_.end)
    begin_hand_back();
}

// Resets the connection and returns false unless the kernel socket has been given exactly the bytes
// that the shim counted.
bool BorrowedStream::check_kernel_offset(KernelSocket& socket) {
  const auto written = socket.written();
  if (written == kernel_written()) return true;
  written ? reset("the program wrote past the shim", socket) : on_kernel_failure(socket);
  return false;
}

void BorrowedStream::return_rest(KernelSocket& socket) {
  if (closing_ == Closing::kAbortive) return on_reset(Outcome::kPeerReset);
  phase_ = Phase::kReturning;
  if (!check_kernel_offset(socket)) return;
  while (!out_.all_confirmed()) {
    const auto taken = socket.write(out_.rest());
    if (!taken) return on_kernel_failure(socket);
    if (*taken == 0) return;
    out_.on_returned(*taken);
    returned_ += *taken;
  }
  if (std::exchange(resets_on_close_, false)) socket.set_reset_on_close(false);
  // Shut the reading side here if the stream has been read to its end. The peer's FIN may never
  // come, since the kernel socket's route may be dead.
  socket.shut_down(shut_reading_ || read_to_end(), shut_writing_);
  finish();
}

void BorrowedStream::on_connection_lost(KernelSocket& socket) {
  if (phase_ > Phase::kStopping) return;
  if (closing_ == Closing::kAbortive) return on_reset(Outcome::kPeerReset);
  if (!out_.all_confirmed() || in_.held() != 0) {
    return reset("the dts connection ended with bytes in flight", socket);
  }
  outcome_ = Outcome::kConnectionLost;
  phase_ = Phase::kStopping;
  return_rest(socket);
  pending_ = {.ready = false};
}

void BorrowedStream::reset(const char* cause, KernelSocket& socket) {
  reset_cause_ = cause;
  socket.reset();
  // The reset has dropped the kernel socket's unread bytes. The bytes in memory would follow a gap,
  // so the program must not read them.
  const bool gap = in_.in_kernel();
  on_reset(Outcome::kReset);
  if (gap) finish();
}

// The cause is nearly always the peer's reset. Reset anyway: if the connection still lives, the
// program's next bytes would follow a gap.
void BorrowedStream::on_kernel_failure(KernelSocket& socket) {
  reset(nullptr, socket);
  outcome_ = Outcome::kPeerReset;
}

// The connection has been reset, by either end. Reset-on-close stays enabled, since the peer may
// lack bytes.
void BorrowedStream::on_reset(Outcome outcome) {
  outcome_ = outcome;
  // The program may read what is in memory, unless this end has sent STOP: the peer may then have
  // put the same bytes in the kernel socket.
  const bool may_drain = phase_ == Phase::kRunning && !closing_;
  if (!agreed_) pending_ = {.ready = false};
  phase_ = Phase::kDraining;
  new_events_ |= POLLIN | POLLOUT | POLLRDHUP;
  if (!may_drain || !in_.waiting()) finish();
}

void BorrowedStream::finish() {
  phase_ = Phase::kOver;
  new_events_ |= POLLIN | POLLOUT | POLLRDHUP;
}

Duration BorrowedStream::StallTimer::at(TimePoint now, std::uint64_t value) {
  if (std::exchange(last, value) != value || since == kNever) since = now;
  return now - since;
}

bool BorrowedStream::needs_tick() const {
  if (phase_ != Phase::kRunning) return phase_ < Phase::kDraining;
  return resets_on_close_ || closing_ || in_.waiting() || in_.unreported() != 0;
}

void BorrowedStream::tick(TimePoint now, bool path_in_doubt, KernelSocket& socket) {
  if (phase_ == Phase::kStopping || phase_ == Phase::kReturning) {
    stopped_at_ = std::min(stopped_at_, now);
    if (now - stopped_at_ >= limits_.hand_back_max) {
      reset("the hand-back did not finish within session_timeout", socket);
    } else if (now - stopped_at_ >= kStopReplyMax && closing_ == Closing::kLast &&
               out_.all_confirmed()) {
      on_connection_lost(socket);
    }
  }
  if (phase_ != Phase::kRunning) return;
  pending_.report = in_.unreported() != 0;
  if (resets_on_close_ && !std::exchange(wrote_lately_, false) && out_.all_confirmed()) {
    socket.set_reset_on_close(resets_on_close_ = false);
  }
  const auto wait_limit = [&](Duration usual) {
    return path_in_doubt ? std::max(usual, kDoubtMax) : usual;
  };
  if (closing_) {
    const Duration usual = std::min(limits_.unread_max, kClosedWaitMax);
    if (peer_read_stall_.at(now, confirmations_) >= wait_limit(usual)) begin_hand_back();
  } else if (!in_.waiting()) {
    read_stall_.since = kNever;
  } else if (read_stall_.at(now, in_.read()) >= wait_limit(limits_.unread_max)) {
    outcome_ = Outcome::kUnread;
    begin_hand_back();
  }
  end_if_idle();
}

}  // namespace dts::preload
