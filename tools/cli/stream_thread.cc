#include "tools/cli/stream_thread.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/fd.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

// Whoever shares the stream may have made it non-blocking.
bool can_retry_input() {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd wanted{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&wanted, 1, -1) >= 0 || errno == EINTR;
}

// Closes standard output, so that its reader sees the end while the other direction goes on.
Result<std::size_t> end_output() {
  // Some file systems report a failed write only on a close, and dup2() would hide that.
  if (close(dup(STDOUT_FILENO)) != 0) return error_from_errno("standard output", errno);
  shutdown(STDOUT_FILENO, SHUT_WR);  // A socket may be standard input too.
  if (const Fd null(open("/dev/null", O_WRONLY | O_CLOEXEC)); null) dup2(null.get(), STDOUT_FILENO);
  return 0;
}

}  // namespace

Result<std::size_t> StreamThread::read_input(ByteSpan into) {
  while (true) {
    const ssize_t size = read(STDIN_FILENO, into.data(), into.size());
    if (size >= 0) return static_cast<std::size_t>(size);
    if (!can_retry_input()) return error_from_errno("standard input", errno);
  }
}

Result<std::size_t> StreamThread::write_output(ByteSpan from) {
  if (from.empty()) return end_output();
  if (!write_all(STDOUT_FILENO, text_of(from))) return error_from_errno("standard output", errno);
  return from.size();
}

StreamThread::StreamThread(Transfer transfer, std::function<void()> on_done)
    : thread_(&StreamThread::loop, this, std::move(transfer), std::move(on_done)) {}

StreamThread::~StreamThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void StreamThread::give(std::size_t slot, ByteSpan bytes) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back({slot, bytes});
  changed_.notify_one();
}

std::vector<StreamThread::Done> StreamThread::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(done_, {});
}

void StreamThread::loop(const Transfer& transfer, const std::function<void()>& on_done) {
  for (bool flowing = true; flowing; on_done()) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    const Job job = jobs_.front();
    jobs_.pop_front();
    lock.unlock();
    Result<std::size_t> size = transfer(job.bytes);
    flowing = size && *size != 0;
    lock.lock();
    done_.push_back({job.slot, std::move(size)});
  }
}

}  // namespace dts::cli
