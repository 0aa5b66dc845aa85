#include "frontends/libfabric/channels/shared_channel.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/descriptor_passing.h"

namespace dts::libfabric {
namespace {

// So that a sender that keeps up cannot hold one poll for ever.
constexpr int kFramesInOneTurn = SharedRing::kBytes / SharedRing::kLine;

}  // namespace

// What one end writes. Each end sets its flag and then looks at the ring, or changes the ring and
// then looks at the flag, with a fence between. So one of the two always sees the other.
struct SharedChannel::End {
  alignas(SharedRing::kLine) std::atomic<bool> is_asleep;
  std::atomic<bool> awaits_room;
  std::atomic<bool> has_closed;
  SharedRing outbound;
};

struct SharedChannel::Memory {
  std::array<End, 2> ends;
};

SharedChannel::SharedChannel(Reactor& reactor, Fd socket, int side, List& list, Handler& handler)
    : reactor_(reactor),
      socket_(std::move(socket)),
      watch_(reactor, [this](std::uint32_t) { on_socket(); }),
      side_(side),
      list_(list),
      handler_(handler) {
  list_.push_back(this);
}

SharedChannel::~SharedChannel() {
  std::erase(list_, this);
  if (memory_ != nullptr) munmap(memory_, sizeof(Memory));
}

Result<std::unique_ptr<Channel>> SharedChannel::dial(Reactor& reactor, Fd socket, List& list,
                                                     Handler& handler) {
  std::unique_ptr<SharedChannel> made(
      new SharedChannel(reactor, std::move(socket), 0, list, handler));
  const Fd file(memfd_create("dts-libfabric", MFD_CLOEXEC));
  const int number = file.get();
  if (!file || ftruncate(number, sizeof(Memory)) != 0 || !made->map(file) ||
      !send_with_descriptors(made->socket_, bytes_of("+"), {&number, 1})) {
    return error_from_errno("sharing memory", errno);
  }
  if (auto watched = made->watch_.start(made->socket_.get(), EPOLLIN); !watched) {
    return watched.error();
  }
  reactor.wake();  // A domain that is asleep has yet to ask this channel to wake it.
  return std::unique_ptr<Channel>(std::move(made));
}

Result<std::unique_ptr<Channel>> SharedChannel::accept(Reactor& reactor, Fd socket, List& list,
                                                       Handler& handler) {
  std::unique_ptr<SharedChannel> made(
      new SharedChannel(reactor, std::move(socket), 1, list, handler));
  if (auto watched = made->watch_.start(made->socket_.get(), EPOLLIN); !watched) {
    return watched.error();
  }
  return std::unique_ptr<Channel>(std::move(made));
}

bool SharedChannel::map(const Fd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_size != sizeof(Memory)) return false;
  void* mapped = mmap(nullptr, sizeof(Memory), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped != MAP_FAILED) memory_ = static_cast<Memory*>(mapped);
  return memory_ != nullptr;
}

SharedChannel::End& SharedChannel::own() const { return memory_->ends[side_]; }
SharedChannel::End& SharedChannel::other() const { return memory_->ends[1 - side_]; }

void SharedChannel::on_socket() {
  std::array<std::byte, 1> byte{};
  std::vector<Fd> passed;
  const long size = receive_with_descriptors(socket_, byte, passed);
  if (size < 0 && errno == EAGAIN) return;
  has_hung_up_ = size <= 0 || (memory_ == nullptr && (passed.empty() || !map(passed[0])));
  if (has_hung_up_) watch_.stop();
}

void SharedChannel::wake_other() {
  if (other().is_asleep.load(std::memory_order_relaxed) && other().is_asleep.exchange(false)) {
    ::send(socket_.get(), "+", 1, MSG_NOSIGNAL);
  }
}

bool SharedChannel::send(ByteView header, ByteView payload, bool /*corked*/) {
  if (ended_) return false;
  if (!writer_.write(own().outbound, header, payload)) {
    own().awaits_room = true;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!writer_.write(own().outbound, header, payload)) {
      is_full_ = true;
      return false;
    }
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
  wake_other();
  return true;
}

// The frames stay in the other end's mapping.
void SharedChannel::close() {
  if (ended_) return;
  if (memory_ != nullptr) own().has_closed = true;
  ended_ = Error();
  reactor_.wake();
}

void SharedChannel::abort() {
  if (!ended_) ended_ = Error{Errc::kAborted, "this end aborted the connection"};
  reactor_.wake();
}

void SharedChannel::set_asleep(bool is_asleep) {
  if (memory_ == nullptr) return;
  own().is_asleep = is_asleep;
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

// Returns whether it has read all that there is.
bool SharedChannel::read_frames() {
  SharedRing& ring = other().outbound;
  int count = 0;
  for (; count < kFramesInOneTurn && !ended_; ++count) {
    const std::optional<ByteView> frame = reader_.peek(ring);
    if (!frame) ended_ = Error{Errc::kProtocol, "the shared memory is corrupt"};
    if (!frame || frame->empty()) break;
    handler_.on_frame(*this, *frame);
    reader_.pop(ring, *frame);
    if (!reader_.has_made_room()) continue;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    std::atomic<bool>& awaits_room = other().awaits_room;
    if (awaits_room.load(std::memory_order_relaxed) && awaits_room.exchange(false)) wake_other();
  }
  return count < kFramesInOneTurn;
}

void SharedChannel::poll() {
  if (memory_ != nullptr) {
    if (!read_frames()) return reactor_.wake();
    if (is_full_ && !own().awaits_room) {
      is_full_ = false;
      handler_.on_writable(*this);
    }
  }
  if (has_hung_up_ && !ended_) {
    const bool is_clean = memory_ != nullptr && other().has_closed;
    ended_ = is_clean ? Error() : Error{Errc::kPeerLost, "it has gone without closing"};
  }
  if (ended_) handler_.on_closed(*this, Error(*ended_));
}

}  // namespace dts::libfabric
