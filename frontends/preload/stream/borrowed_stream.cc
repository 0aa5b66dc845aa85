// A borrowed stream while it runs: the program's calls, readiness, and the messages.
#include "frontends/preload/stream/borrowed_stream.h"

#include <poll.h>

namespace dts::preload {

BorrowedStream::Route BorrowedStream::reading() const {
  if (phase_ == Phase::kStopping || phase_ == Phase::kReturning) return Route::kWait;
  return phase_ == Phase::kOver || in_.in_kernel() ? Route::kKernel : Route::kMemory;
}

void BorrowedStream::on_kernel_read(std::size_t size) {
  kernel_read_ += size;
  in_.on_kernel_read(size);
  // The next bytes are in memory now. The kernel's event for the bytes just read may not have been
  // handled yet, and would be ignored from here on, so raise one here.
  if (!in_.in_kernel() && (in_.held() != 0 || read_ended())) new_events_ |= POLLIN;
  end_if_idle();
}

void BorrowedStream::consume(std::size_t size) {
  in_.consume(size);
  end_if_idle();
}

BorrowedStream::Route BorrowedStream::writing() const {
  if (phase_ == Phase::kDraining || phase_ == Phase::kOver) return Route::kKernel;
  if (shut_writing_) return Route::kMemory;
  if (phase_ != Phase::kRunning) return Route::kWait;
  return out_.moved() ? Route::kMemory : Route::kKernel;
}

std::size_t BorrowedStream::write(ByteView bytes, KernelSocket& socket) {
  if (bytes.empty() || out_.room() == 0) return 0;
  if (!std::exchange(resets_on_close_, true)) socket.set_reset_on_close(true);
  wrote_lately_ = true;
  return out_.write(bytes);
}

void BorrowedStream::shut_down(bool reading, bool writing, KernelSocket& socket) {
  // Check for bytes that were written past the shim, or the END message could overtake them.
  if (writing && phase_ == Phase::kRunning && !check_kernel_offset(socket)) return;
  shut_reading_ |= reading;
  if (writing && !std::exchange(shut_writing_, true)) pending_.end = out_.moved();
  new_events_ |= POLLIN | POLLOUT | POLLRDHUP;
  // END is valid only in a direction that has moved to dts. Otherwise the kernel socket must do the
  // shutdown.
  if ((writing && !out_.moved()) || (reading && !in_.moved())) begin_hand_back();
  end_if_idle();
}

std::uint32_t BorrowedStream::readiness(std::uint32_t kernel) const {
  if (phase_ == Phase::kOver) return kernel;
  if (phase_ == Phase::kDraining) return kernel | (in_.in_kernel() ? 0 : POLLIN);
  if (phase_ != Phase::kRunning) return 0;
  std::uint32_t events = asks_kernel() ? kernel & (POLLERR | POLLHUP) : 0;
  if (in_.in_kernel()) {
    events |= kernel & (POLLIN | POLLPRI | POLLRDHUP);
  } else if (in_.held() != 0 || read_ended()) {
    events |= POLLIN;
  }
  if (read_ended()) events |= POLLRDHUP | (shut_writing_ ? POLLHUP : 0);
  if (!out_.moved()) return events | (kernel & POLLOUT);
  return events | (out_.writable() || shut_writing_ ? POLLOUT : 0);
}

bool BorrowedStream::asks_kernel() const {
  return phase_ >= Phase::kDraining ||
         (phase_ == Phase::kRunning && (in_.in_kernel() || !out_.moved()));
}

// Report progress early when the peer's writer needs room in the window, or when the peer has ended
// its stream and may be waiting for this report to exit.
bool BorrowedStream::report_due() const {
  return in_.unreported() != 0 &&
         (pending_.report || in_.unreported() >= kWindowBytes / 4 || read_to_end());
}

bool BorrowedStream::has_message() const {
  if (pending_.ready || pending_.start || pending_.stop) return true;
  return phase_ == Phase::kRunning ? out_.unsent() != 0 || pending_.end || report_due()
                                   : pending_.abort;
}

std::optional<StreamMessage> BorrowedStream::next_message() {
  if (!has_message()) return std::nullopt;
  if (std::exchange(pending_.ready, false))
    return StreamMessage{{MessageType::kReady, in_.report()}};
  if (std::exchange(pending_.start, false))
    return StreamMessage{{MessageType::kStart, out_.kernel_offset()}};
  if (std::exchange(pending_.stop, false)) return StreamMessage{{MessageType::kStop, in_.report()}};
  pending_.report = false;
  if (out_.unsent() != 0)
    return StreamMessage{{MessageType::kData, in_.report()}, out_.take_unsent()};
  if (std::exchange(pending_.abort, false))
    return StreamMessage{{MessageType::kAbort, in_.report()}};
  return StreamMessage{
      {std::exchange(pending_.end, false) ? MessageType::kEnd : MessageType::kData, in_.report()}};
}

void BorrowedStream::on_message(ByteView message, KernelSocket& socket) {
  if (phase_ > Phase::kStopping) return;
  const auto header = Header::decode(message);
  const char* violation = header ? handle_message(*header, message.subspan(Header::kBytes), socket)
                                 : "the peer sent a message of an unknown kind";
  if (violation != nullptr) reset(violation, socket);
  end_if_idle();
}

const char* BorrowedStream::handle_message(const Header& header, ByteView bytes,
                                           KernelSocket& socket) {
  if (std::exchange(peer_ready_, true) == (header.type == MessageType::kReady) ||
      (!bytes.empty() && (header.type != MessageType::kData || peer_ended_))) {
    return "the peer sent a message out of turn";
  }
  if (header.type == MessageType::kStart) {
    return in_.move(header.offset) && !has_stray_bytes(socket) ? nullptr
                                                               : "the peer wrote past the shim";
  }
  const bool was_writable = out_.writable();
  const std::size_t room = out_.room();
  if (!out_.confirm(header.offset)) return "the peer has read bytes that the shim never wrote";
  confirmations_ += out_.room() != room;
  if (out_.moved() && !was_writable && out_.writable()) new_events_ |= POLLOUT;

  if (header.type == MessageType::kReady && phase_ == Phase::kRunning) {
    out_.move();
    pending_.start = true;
    new_events_ |= out_.writable() ? POLLOUT : 0;
  } else if (header.type == MessageType::kEnd) {
    if (!in_.moved()) return "the peer sent a message out of turn";
    peer_ended_ = true;
    new_events_ |= POLLIN | POLLOUT | POLLRDHUP;
  } else if (header.type == MessageType::kStop) {
    agreed_ = true;
    begin_hand_back();
    return_rest(socket);
  } else if (header.type == MessageType::kAbort) {
    // Resetting the socket would drop the bytes still unread in the kernel. If there are any, wait
    // for the peer's own reset, which is on its way.
    if (!in_.in_kernel()) socket.reset();
    on_reset(Outcome::kPeerReset);
  } else if (!bytes.empty()) {
    if (!in_.arrive(bytes)) return "the peer overran the window";
    new_events_ |= POLLIN;
    // The program will never read these bytes. Hand back, so that the kernel reacts to them as it
    // would without the shim.
    if (closing_ == Closing::kLast || (shut_reading_ && shut_writing_)) begin_hand_back();
  }
  return nullptr;
}

// Whether the kernel socket holds more bytes than the peer said it wrote there. After this end's
// STOP extra bytes are expected, since the peer writes the unread ones back.
bool BorrowedStream::has_stray_bytes(KernelSocket& socket) const {
  return phase_ == Phase::kRunning && in_.moved() && socket.unread() > *in_.kernel_left();
}

void BorrowedStream::on_kernel_events(std::uint32_t events, KernelSocket& socket) {
  if (phase_ == Phase::kOver) return;
  if (phase_ == Phase::kReturning) return return_rest(socket);
  if (asks_kernel()) new_events_ |= events;
  if (phase_ == Phase::kDraining) return;
  if ((events & (POLLERR | POLLHUP)) != 0) {
    on_reset(Outcome::kPeerReset);
  } else if ((events & POLLIN) != 0 && has_stray_bytes(socket)) {
    reset("the peer wrote past the shim", socket);
  } else if (phase_ == Phase::kRunning && (events & POLLRDHUP) != 0) {
    // A borrowed peer sends its FIN only after this end's STOP. So the peer has died, or has lost
    // the dts connection.
    on_connection_lost(socket);
  }
}

}  // namespace dts::preload
