// A loan while it runs: the program's calls, readiness, and the messages.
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
  // The kernel's event for these bytes may be yet to come, and would then be ignored.
  if (!in_.in_kernel() && (in_.held() != 0 || read_ended())) news_ |= POLLIN;
  settle();
}

void BorrowedStream::consume(std::size_t size) {
  in_.consume(size);
  settle();
}

BorrowedStream::Route BorrowedStream::writing() const {
  if (phase_ == Phase::kDraining || phase_ == Phase::kOver) return Route::kKernel;
  if (shut_writing_) return Route::kMemory;
  if (phase_ != Phase::kRunning) return Route::kWait;
  return out_.moved() ? Route::kMemory : Route::kKernel;
}

std::size_t BorrowedStream::write(ByteView bytes, KernelSocket& socket) {
  if (bytes.empty() || out_.room() == 0) return 0;
  if (!std::exchange(armed_, true)) socket.arm(true);
  wrote_lately_ = true;
  return out_.write(bytes);
}

void BorrowedStream::shut_down(bool reading, bool writing, KernelSocket& socket) {
  // The end of file could overtake bytes that went past the shim.
  if (writing && phase_ == Phase::kRunning && !check_kernel_offset(socket)) return;
  shut_reading_ |= reading;
  if (writing && !std::exchange(shut_writing_, true)) owed_.end = out_.moved();
  news_ |= POLLIN | POLLOUT | POLLRDHUP;
  // An end of file can follow only bytes that went over dts.
  if ((writing && !out_.moved()) || (reading && !in_.moved())) hand_back();
  settle();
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

// The peer's writer needs room, and a peer that has ended may be waiting to exit.
bool BorrowedStream::report_due() const {
  return in_.unreported() != 0 &&
         (owed_.report || in_.unreported() >= kWindowBytes / 4 || read_to_end());
}

bool BorrowedStream::has_to_say() const {
  if (owed_.ready || owed_.start || owed_.stop) return true;
  return phase_ == Phase::kRunning ? out_.unsent() != 0 || owed_.end || report_due() : owed_.abort;
}

std::optional<Message> BorrowedStream::next_message() {
  if (!has_to_say()) return std::nullopt;
  if (std::exchange(owed_.ready, false)) return Message{{MessageType::kReady, in_.report()}};
  if (std::exchange(owed_.start, false))
    return Message{{MessageType::kStart, out_.kernel_offset()}};
  if (std::exchange(owed_.stop, false)) return Message{{MessageType::kStop, in_.report()}};
  owed_.report = false;
  if (out_.unsent() != 0) return Message{{MessageType::kData, in_.report()}, out_.take_unsent()};
  if (std::exchange(owed_.abort, false)) return Message{{MessageType::kAbort, in_.report()}};
  return Message{
      {std::exchange(owed_.end, false) ? MessageType::kEnd : MessageType::kData, in_.report()}};
}

void BorrowedStream::on_message(ByteView message, KernelSocket& socket) {
  if (phase_ > Phase::kStopping) return;
  const auto header = Header::decode(message);
  const char* breach = header ? take(*header, message.subspan(Header::kBytes), socket)
                              : "the peer sent a message of an unknown kind";
  if (breach != nullptr) reset(breach, socket);
  settle();
}

const char* BorrowedStream::take(const Header& header, ByteView bytes, KernelSocket& socket) {
  if (std::exchange(peer_ready_, true) == (header.say == MessageType::kReady) ||
      (!bytes.empty() && (header.say != MessageType::kData || peer_ended_))) {
    return "the peer sent a message out of turn";
  }
  if (header.say == MessageType::kStart) {
    return in_.move(header.offset) && !has_stray_bytes(socket) ? nullptr
                                                               : "the peer wrote past the shim";
  }
  const bool was_writable = out_.writable();
  const std::size_t room = out_.room();
  if (!out_.confirm(header.offset)) return "the peer has read bytes that the shim never wrote";
  confirmations_ += out_.room() != room;
  if (out_.moved() && !was_writable && out_.writable()) news_ |= POLLOUT;

  if (header.say == MessageType::kReady && phase_ == Phase::kRunning) {
    out_.move();
    owed_.start = true;
    news_ |= out_.writable() ? POLLOUT : 0;
  } else if (header.say == MessageType::kEnd) {
    if (!in_.moved()) return "the peer sent a message out of turn";
    peer_ended_ = true;
    news_ |= POLLIN | POLLOUT | POLLRDHUP;
  } else if (header.say == MessageType::kStop) {
    agreed_ = true;
    hand_back();
    return_rest(socket);
  } else if (header.say == MessageType::kAbort) {
    // A reset here would drop the kernel's unread bytes. The peer's own is on its way.
    if (!in_.in_kernel()) socket.reset();
    break_off(Outcome::kPeerReset);
  } else if (!bytes.empty()) {
    if (!in_.arrive(bytes)) return "the peer overran the window";
    news_ |= POLLIN;
    // Only the kernel can answer these bytes as it would have.
    if (closing_ == Closing::kLast || (shut_reading_ && shut_writing_)) hand_back();
  }
  return nullptr;
}

// After this end's STOP, they may be the rest that the peer has returned.
bool BorrowedStream::has_stray_bytes(KernelSocket& socket) const {
  return phase_ == Phase::kRunning && in_.moved() && socket.unread() > *in_.kernel_left();
}

void BorrowedStream::on_kernel_events(std::uint32_t events, KernelSocket& socket) {
  if (phase_ == Phase::kOver) return;
  if (phase_ == Phase::kReturning) return return_rest(socket);
  if (asks_kernel()) news_ |= events;
  if (phase_ == Phase::kDraining) return;
  if ((events & (POLLERR | POLLHUP)) != 0) {
    break_off(Outcome::kPeerReset);
  } else if ((events & POLLIN) != 0 && has_stray_bytes(socket)) {
    reset("the peer wrote past the shim", socket);
  } else if (phase_ == Phase::kRunning && (events & POLLRDHUP) != 0) {
    // A loan sends its FIN only after this end's STOP, so the peer has died or lost the carrier.
    on_carrier_lost(socket);
  }
}

}  // namespace dts::preload
