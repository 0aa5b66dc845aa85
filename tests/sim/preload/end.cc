#include "tests/sim/preload/end.h"

#include "tests/sim/random.h"
#include "tests/sim/violation.h"

namespace dts::preload::sim {

using dts::sim::require;
using Route = BorrowedStream::Route;

ByteView End::pattern(std::uint64_t offset, std::size_t size) const {
  static const std::vector<std::byte> bytes = [] {
    std::vector<std::byte> made(2 * kStreamBytesMax);
    dts::sim::Random(1).fill(made);
    return made;
  }();
  return ByteView(bytes).subspan(pattern_offset_ + offset, size);
}

long End::read_into(ByteSpan buffer) {
  if (!is_borrowed()) return tcp.recv(buffer);
  if (stream->reading() == Route::kWait) return -EAGAIN;
  if (stream->reading() == Route::kKernel) {
    const long got = tcp.recv(buffer.first(std::min(buffer.size(), stream->kernel_read_max())));
    if (got > 0) stream->on_kernel_read(got);
    return got;
  }
  if (stream->held() == 0) {
    return stream->read_ended() || stream->phase() == BorrowedStream::Phase::kDraining ? 0
                                                                                       : -EAGAIN;
  }
  const std::size_t size = std::min(buffer.size(), stream->peek(0).size());
  std::memcpy(buffer.data(), stream->peek(0).data(), size);
  stream->consume(size);
  return static_cast<long>(size);
}

long End::read(std::size_t most) {
  static std::vector<std::byte> buffer(kStreamBytesMax);
  const bool ready = (poll() & POLLIN) != 0;
  const long got = read_into(ByteSpan(buffer).first(most));
  notify();
  require(got != -EAGAIN || !ready, "a readable socket gave EAGAIN");
  require(got <= 0 || ready, "a socket with bytes was not readable");
  saw_error |= got == -ECONNRESET;
  if (got > 0) {
    garbled_ |= std::memcmp(buffer.data(), peer_.pattern(bytes_read, got).data(), got) != 0;
    bytes_read += got;
    require(bytes_read <= peer_.bytes_written, "more was read than written");
    require(!garbled_ || peer_.bypassed_, "wrong bytes");
  }
  saw_end |= got == 0;
  // Nobody is left to notice a write past the shim if its process is killed at once.
  if (got == 0 && !saw_error && !shut_reading && !(peer_.bypassed_ && peer_.killed)) {
    require(peer_.shut_writing || peer_.closed, "an end of file that nobody sent");
    require(bytes_read == peer_.bytes_written && !garbled_, "a clean end of a damaged stream");
  }
  return got;
}

long End::note_write(long result) {
  bytes_written += std::max(result, 0L);
  saw_error |= result == -ECONNRESET;
  notify();
  return result;
}

long End::write(std::size_t most) {
  const ByteView bytes = pattern(bytes_written, most);
  const bool ready = (poll() & POLLOUT) != 0;
  long sent = -EAGAIN;
  if (!is_borrowed() || stream->writing() == Route::kKernel) {
    sent = tcp.send(bytes);
    if (is_borrowed() && sent > 0) stream->on_kernel_write(sent);
  } else if (stream->writing() == Route::kMemory && stream->write_ended()) {
    sent = -EPIPE;
  } else if (stream->writing() == Route::kMemory && stream->room() != 0) {
    sent = static_cast<long>(stream->write(bytes, tcp));
  }
  require(sent != -EAGAIN || !ready, "a writable socket gave EAGAIN");
  return note_write(sent);
}

long End::write_past_shim(std::size_t most) {
  const long sent = tcp.send(pattern(bytes_written, most));
  bypassed_ |= sent > 0 && is_borrowed();
  return note_write(sent);
}

void End::shut_down(bool reading, bool writing) {
  shut_reading |= reading;
  shut_writing |= writing;
  is_borrowed() ? stream->shut_down(reading, writing, tcp) : tcp.shut_down(reading, writing);
  has_work_ = true;
  if (!stream) withdraw();
}

void End::close(BorrowedStream::Closing how) {
  closed = how != BorrowedStream::Closing::kShared;
  has_work_ = true;
  if (is_borrowed()) return stream->close(how, tcp);
  if (!stream) withdraw();
  if (how == BorrowedStream::Closing::kAbortive) tcp.set_reset_on_close(true);
  if (closed && released_) tcp.close();
}

void End::hand_back() {
  if (!is_borrowed()) return;
  stream->request_hand_back();
  has_work_ = true;
}

void End::kill() {
  closed = killed = released_ = true;
  tcp.close();
  drop_connection(peer_.inbox.size() / 2);
}

void End::notify() { has_work_ |= stream && (stream->has_message() || !is_borrowed()); }

void End::withdraw() {
  released_ = true;
  drop_connection(0);
}

void End::drop_connection(std::size_t kept) {
  peer_.inbox.resize(std::min(kept, peer_.inbox.size()));
  connection_ended_ = peer_.connection_ended_ = true;
}

void End::begin_borrowing() {
  if (stream || released_) return;
  if (!tcp.established() || connection_ended_ || inbox.size() > 1) return withdraw();
  memory_ = std::make_unique_for_overwrite<std::byte[]>(BorrowedStream::kMemoryBytes);
  stream.emplace(memory_.get(), tcp.taken(), *tcp.written(), kLimits);
  has_work_ = true;
  signalled_ = poll();
}

void End::send_messages() {
  if (!stream || released_ || !std::exchange(has_work_, false)) return;
  while (const auto message = stream->next_message()) {
    if (connection_ended_) continue;
    const auto header = message->header.encode();
    auto& bytes = peer_.inbox.emplace_back(header.begin(), header.end());
    bytes.insert(bytes.end(), message->bytes.begin(), message->bytes.end());
    require(bytes.size() <= kMessageBytesMax, "a message is too long");
  }
  needs_tick_ |= stream->needs_tick();
  if (stream->phase() == BorrowedStream::Phase::kDraining) drop_connection(0);
  if (is_borrowed()) return;
  released_ = true;
  drop_connection(stream->ended_by_agreement() ? SIZE_MAX : 0);
  if (closed) tcp.close();
}

bool End::receive_message() {
  if (released_) return false;
  if (!stream) {
    if (connection_ended_ || inbox.size() > 1) withdraw();
    return false;
  }
  if (inbox.empty() && !connection_ended_) return false;
  has_work_ = true;
  if (inbox.empty()) return stream->on_connection_lost(tcp), false;
  stream->on_message(inbox.front(), tcp);
  inbox.pop_front();
  return true;
}

void End::watch_kernel() {
  if (!stream || released_ || !tcp.take_edge()) return;
  stream->on_kernel_events(tcp.poll(), tcp);
  has_work_ = true;
}

void End::tick(TimePoint now, bool path_in_doubt) {
  if (released_ || !std::exchange(needs_tick_, false)) return;
  stream->tick(now, path_in_doubt, tcp);
  has_work_ = true;
  send_messages();
}

void End::check_wake_ups() {
  if (!is_borrowed() || closed) return;
  const std::uint32_t ready = poll() & (POLLIN | POLLOUT | POLLRDHUP);
  signalled_ = (signalled_ | stream->take_new_events()) & ready;
  require(signalled_ == ready || tcp.has_edge(), "it became ready with no event");
}

}  // namespace dts::preload::sim
