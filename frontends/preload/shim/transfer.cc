#include "frontends/preload/shim/transfer.h"

#include <pthread.h>

#include <array>
#include <climits>
#include <cstring>

#include "frontends/preload/shim/borrow.h"
#include "frontends/preload/shim/lifecycle.h"
#include "frontends/preload/shim/signals.h"
#include "frontends/preload/shim/waiters.h"

namespace dts::preload {
namespace {

using Route = BorrowedStream::Route;
using Stage = Socket::Stage;

constexpr std::size_t kKernelBuffersMax = 64;
// A hand-back takes a round trip. Few programs expect EAGAIN from a socket that was idle or ready,
// so even a call that may not block waits this long for it.
constexpr Duration kHandBackGrace = std::chrono::milliseconds(20);
constexpr std::size_t kFileChunkBytes = kWindowBytes / 2;

// A position in the program's iovec array.
class Cursor {
 public:
  explicit Cursor(std::span<const iovec> buffers) : rest_(buffers) { advance(0); }

  bool at_end() const { return rest_.empty(); }
  std::size_t done() const { return done_; }
  ByteSpan piece() const {
    return {static_cast<std::byte*>(rest_[0].iov_base) + offset_, rest_[0].iov_len - offset_};
  }
  void advance(std::size_t size) {
    done_ += size;
    for (offset_ += size; !at_end() && offset_ >= rest_[0].iov_len; rest_ = rest_.subspan(1)) {
      offset_ -= rest_[0].iov_len;
    }
  }

  // Makes one non-blocking sendmsg or recvmsg system call for at most `most` bytes, and advances.
  long move_in_kernel(long call, int fd, int flags, std::size_t most) {
    std::array<iovec, kKernelBuffersMax> pieces;
    msghdr message{.msg_iov = pieces.data()};
    for (Cursor at = *this; !at.at_end() && most != 0 && message.msg_iovlen < pieces.size();) {
      const std::size_t size = std::min(at.piece().size(), most);
      pieces[message.msg_iovlen++] = {at.piece().data(), size};
      at.advance(size);
      most -= size;
    }
    // A call that has already moved bytes must leave a pending error for the next call, as the
    // kernel does.
    if (done_ != 0 && (kernel::poll_now(fd) & POLLERR) != 0) return -ECONNRESET;
    const long moved = kernel::call(call, fd, &message, flags | MSG_DONTWAIT);
    if (moved > 0) advance(moved);
    return moved;
  }

 private:
  std::span<const iovec> rest_;
  std::size_t offset_ = 0;
  std::size_t done_ = 0;
};

// One read or write of a borrowed socket, with the kernel's rules for counts, waits and signals. It
// lives on the calling thread's stack.
class Call {
 public:
  Call(Socket& socket, const Transfer& transfer)
      : socket_(socket), transfer_(transfer), cursor_(transfer.buffers) {}

  std::optional<long> run();

 private:
  bool has(int flag) const { return (transfer_.flags & flag) != 0; }
  bool reads() const { return transfer_.direction == Direction::kRead; }
  long count_or(long failure) const {
    return cursor_.done() != 0 ? static_cast<long>(cursor_.done()) : failure;
  }

  // With the lock. Each gives the call's result, or nothing if it has to wait.
  std::optional<long> read(BorrowedStream& stream);
  std::optional<long> write(Upgrade& upgrade);
  std::optional<long> refuse_to_wait(Upgrade& upgrade);
  long finish_in_kernel();

  Socket& socket_;
  const Transfer& transfer_;
  Cursor cursor_;
  std::optional<TimePoint> deadline_;
  Interruptions interruptions_;
  int sleep_result_ = 0;
};

std::optional<long> Call::read(BorrowedStream& stream) {
  if (stream.reading() == Route::kWait) return std::nullopt;
  if (has(MSG_PEEK)) cursor_ = Cursor(transfer_.buffers);
  if (stream.reading() == Route::kKernel) {
    const std::size_t left = stream.kernel_read_max();
    const long got = cursor_.move_in_kernel(SYS_recvmsg, transfer_.fd,
                                            transfer_.flags & (MSG_PEEK | MSG_TRUNC), left);
    if (got == -EAGAIN) return std::nullopt;
    if (got <= 0) return count_or(got);
    if (!has(MSG_PEEK)) stream.on_kernel_read(got);
    if (static_cast<std::size_t>(got) != left || stream.phase() == BorrowedStream::Phase::kOver) {
      return cursor_.at_end() || !has(MSG_WAITALL) ? std::optional(count_or(0)) : std::nullopt;
    }
  }
  const bool had_bytes = stream.held() != 0;
  std::size_t copied = 0;
  while (!cursor_.at_end() && copied < stream.held()) {
    const ByteView from = stream.peek(copied);
    const std::size_t size = std::min(from.size(), cursor_.piece().size());
    if (!has(MSG_TRUNC)) std::memcpy(cursor_.piece().data(), from.data(), size);
    cursor_.advance(size);
    copied += size;
  }
  const bool ended = stream.read_ended() || stream.phase() == BorrowedStream::Phase::kDraining;
  if (!has(MSG_PEEK) && copied != 0) stream.consume(copied);
  const bool satisfied = cursor_.at_end() ? had_bytes || cursor_.done() != 0
                                          : cursor_.done() != 0 && !has(MSG_WAITALL);
  return satisfied || ended ? std::optional(count_or(0)) : std::nullopt;
}

std::optional<long> Call::write(Upgrade& upgrade) {
  BorrowedStream& stream = *upgrade.stream;
  if (stream.writing() == Route::kWait) return cursor_.at_end() ? std::optional(0L) : std::nullopt;
  if (stream.writing() == Route::kKernel) {
    do {
      const long sent =
          cursor_.move_in_kernel(SYS_sendmsg, transfer_.fd,
                                 (transfer_.flags & (MSG_MORE | MSG_EOR)) | MSG_NOSIGNAL, SIZE_MAX);
      if (sent == -EAGAIN) return std::nullopt;
      if (sent < 0) return count_or(sent);
      stream.on_kernel_write(sent);
    } while (!cursor_.at_end());
    return count_or(0);
  }
  if (stream.write_ended()) return count_or(-EPIPE);
  TcpSocket kernel_socket = upgrade.tcp_socket(transfer_.fd);
  while (!cursor_.at_end() && stream.room() != 0) {
    cursor_.advance(stream.write(cursor_.piece(), kernel_socket));
  }
  return cursor_.at_end() ? std::optional(count_or(0)) : std::nullopt;
}

std::optional<long> Call::refuse_to_wait(Upgrade& upgrade) {
  const Options& options = upgrade.options;
  if (!options.blocks || has(MSG_DONTWAIT)) {
    if (cursor_.done() != 0 || upgrade.stream->reading() != Route::kWait) return count_or(-EAGAIN);
    const TimePoint now = kernel::now();
    deadline_ = upgrade.grace_until = std::min(upgrade.grace_until, now + kHandBackGrace);
    return now < *deadline_ ? std::nullopt : std::optional(-EAGAIN);
  }
  if (sleep_result_ == -ETIMEDOUT) return count_or(-EAGAIN);
  const Duration timeout = reads() ? options.read_timeout : options.write_timeout;
  if (!deadline_ && (timeout != kForever || cursor_.done() != 0)) {
    deadline_ = after(kernel::now(), timeout);
  }
  if (sleep_result_ == -EINTR ||
      (deadline_ ? interruptions_.any() : interruptions_.any_without_restart())) {
    return count_or(-EINTR);
  }
  return std::nullopt;
}

std::optional<long> Call::run() {
  Waiter* waiter = nullptr;
  Spinner spinner;
  while (true) {
    bool spins = false;
    {
      const ShimLock guard;
      if (waiter != nullptr) {
        waiter->withdraw(socket_);
        std::exchange(waiter, nullptr)->release();
      }
      deferred_work::run();
      sync_with_stream(socket_);
      if (socket_.state.stage == Stage::kClosed && socket_.diverted()) return count_or(-EBADF);
      if (socket_.state.stage != Stage::kBorrowed) break;
      Upgrade& upgrade = *socket_.state.upgrade;
      std::optional<long> result = reads() ? read(*upgrade.stream) : write(upgrade);
      if (!result) result = refuse_to_wait(upgrade);
      sync_with_stream(socket_);
      if (result) return result;
      if (socket_.state.stage != Stage::kBorrowed) break;
      if (spins = spinner.should_spin(); !spins) {
        if (waiter = Waiter::take(); waiter == nullptr) return count_or(-ENOMEM);
        waiter->await(socket_);
      }
    }
    spins ? spinner.spin(deadline_.value_or(kNever))
          : void(sleep_result_ = waiter->sleep(deadline_));
  }
  if (cursor_.done() == 0 || has(MSG_PEEK)) return std::nullopt;
  return finish_in_kernel();
}

// The socket was handed back in the middle of a call that waits for all of its bytes.
long Call::finish_in_kernel() {
  const int flags = reads() ? transfer_.flags & MSG_TRUNC : MSG_NOSIGNAL;
  while (!cursor_.at_end()) {
    const long moved =
        cursor_.move_in_kernel(reads() ? SYS_recvmsg : SYS_sendmsg, transfer_.fd, flags, SIZE_MAX);
    if (moved > 0) {
      (reads() ? socket_.read : socket_.written) += moved;
      continue;
    }
    if (moved != -EAGAIN || interruptions_.any()) break;
    pollfd one{transfer_.fd, static_cast<short>(reads() ? POLLIN : POLLOUT), 0};
    const timespec left =
        kernel::to_timespec(std::max(deadline_.value_or(kNever) - kernel::now(), Duration::zero()));
    if (kernel::call(SYS_ppoll, &one, 1, &left, 0, 0) <= 0) break;
  }
  return count_or(0);
}

bool kernel_would_refuse(std::span<const iovec> buffers) {
  std::size_t total = 0;
  return buffers.size() > IOV_MAX || std::ranges::any_of(buffers, [&](const iovec& buffer) {
           return __builtin_add_overflow(total, buffer.iov_len, &total) || total > SSIZE_MAX ||
                  (buffer.iov_base == nullptr && buffer.iov_len != 0);
         });
}

// The socket was handed back in the middle of a sendfile(). An error is left for the next call.
long send_rest_of_file(Socket& socket, int fd, int file, off_t offset, std::size_t size) {
  if ((kernel::poll_now(fd) & (POLLERR | POLLHUP)) != 0) return 0;
  const long sent = std::max(kernel::call(SYS_sendfile, fd, file, &offset, size), 0L);
  socket.written += sent;
  return sent;
}

// A pooled buffer for one sendfile() call. The file is read into it without the lock, since that
// read may take long.
class FileChunk {
 public:
  FileChunk() {
    const ShimLock guard;
    owner_ = Waiter::take();
    if (owner_ != nullptr && !owner_->staged.reserve(kFileChunkBytes)) {
      std::exchange(owner_, nullptr)->release();
    }
  }
  ~FileChunk() {
    const ShimLock guard;
    if (owner_ != nullptr) owner_->release();
  }
  std::byte* data() const { return owner_ != nullptr ? owner_->staged.data() : nullptr; }

 private:
  Waiter* owner_;
};

}  // namespace

std::optional<long> transfer_slowly(Socket& socket, const Transfer& transfer) {
  const bool reads = transfer.direction == Direction::kRead;
  if (!reads && (transfer.flags & MSG_OOB) != 0) hand_back(socket, "the program sent urgent data");
  pthread_testcancel();
  prepare_call(socket, true);
  if ((reads && (transfer.flags & (MSG_OOB | MSG_ERRQUEUE)) != 0) ||
      (socket.diverted() && kernel_would_refuse(transfer.buffers) &&
       (transfer.flags & MSG_TRUNC) == 0)) {
    return std::nullopt;
  }
  const std::optional<long> result = Call(socket, transfer).run();
  if (result == -EBADF) block_if_exiting();
  if (result == -EPIPE && (transfer.flags & MSG_NOSIGNAL) == 0) raise(SIGPIPE);
  return result;
}

std::optional<long> send_file_slowly(Socket& socket, int fd, int file, off_t* offset,
                                     std::size_t size) {
  prepare_call(socket, true);
  if (const ShimLock guard; socket.state.stage != Stage::kBorrowed) return std::nullopt;
  const FileChunk chunk;
  const off_t start = offset != nullptr ? *offset : kernel::call(SYS_lseek, file, 0, SEEK_CUR);
  std::size_t done = 0;
  long last = 0;
  while (done < size) {
    std::size_t wanted = std::min(size - done, kFileChunkBytes);
    if (const ShimLock guard; socket.state.stage == Stage::kBorrowed) {
      const Upgrade& upgrade = *socket.state.upgrade;
      // Read no more than the window can take, or the excess would have to be read again.
      if (!upgrade.options.blocks)
        wanted = std::clamp<std::size_t>(upgrade.stream->room(), 1, wanted);
    }
    const long got = kernel::call(SYS_pread64, file, chunk.data(), wanted, start + done);
    if (got < 0 && done == 0) {
      // Leave the call to the kernel, which will either give the right error or manage to serve it.
      if (got != -EBADF && start >= 0)
        hand_back(socket, "the shim could not read a file for sendfile");
      return std::nullopt;
    }
    if (got <= 0) break;
    const iovec piece{chunk.data(), static_cast<std::size_t>(got)};
    const auto sent =
        transfer_slowly(socket, {Direction::kWrite, fd, {&piece, 1}, done != 0 ? MSG_NOSIGNAL : 0});
    if (!sent && done == 0) return std::nullopt;
    last = sent ? *sent : send_rest_of_file(socket, fd, file, start + done, size - done);
    done += std::max(last, 0L);
    if (!sent || last != got) break;
  }
  if (offset != nullptr) {
    *offset += static_cast<off_t>(done);
  } else {
    kernel::call(SYS_lseek, file, start + done, SEEK_SET);
  }
  return done != 0 ? static_cast<long>(done) : last;
}

void on_enough_traffic(Socket& socket) {
  if (socket.traffic_due <= 0) prepare_call(socket, false);
  const ShimLock guard;
  deferred_work::run();
}

}  // namespace dts::preload
