#include "dts/worker.h"

#include "base/fd.h"
#include "base/log.h"
#include "base/out_of_memory.h"
#include "dts/worker/live_workers.h"
#include "dts/worker/loop.h"
#include "dts/worker/worker_access.h"

namespace dts {
namespace {

using runtime::CallGate;

[[gnu::noinline]] Error unknown_connection() try {
  return {Errc::kClosed, "this worker has no such connection; it may have closed"};
} catch (const std::bad_alloc&) {
  return {Errc::kClosed, "closed"};
}

bool is_inherited(runtime::Loop& loop) {
  return (loop.gate().alerts() & CallGate::kInherited) != 0;
}

Error why_refused(runtime::Loop& loop) {
  return is_inherited(loop) ? runtime::inherited_error() : Error{Errc::kAborted, "exiting"};
}

// Holds a worker's gate for one call. The call may use the worker only if this is true.
class Call {
 public:
  explicit Call(runtime::Loop& loop)
      : loop_(loop), allowed_(loop.gate().enter() == 0 || on_alert(loop)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { loop_.gate().leave(); }

  explicit operator bool() const { return allowed_; }

 private:
  [[gnu::cold, gnu::noinline]] static bool on_alert(runtime::Loop& loop) {
    if (is_inherited(loop)) return false;
    if ((loop.gate().alerts() & CallGate::kExiting) != 0) {
      runtime::live_workers::hold_unless_exiting_thread(loop.gate());
      return false;
    }
    loop.tell_of_revocations();
    return true;
  }

  runtime::Loop& loop_;
  bool allowed_;
};

// For the calls that are not on an operation's route.
template <typename Body>
auto guarded(runtime::Loop& loop, Body body) -> decltype(body()) try {
  const Call call(loop);
  if (!call) return why_refused(loop);
  return body();
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

Result<runtime::Helm*> helm_of(runtime::Loop& loop, ConnectionId connection) {
  runtime::Connection* found = loop.find(connection);
  if (found == nullptr) return unknown_connection();
  return found->take_helm();
}

// This and refuse_poll() are out of line, so that post() and poll() keep no Error on their stacks.
[[gnu::cold, gnu::noinline]] Result<std::size_t> refuse_post(runtime::Loop& loop, bool entered) {
  return entered ? unknown_connection() : why_refused(loop);
}

// An empty span would leave a child that polls in a loop waiting for ever.
[[gnu::cold, gnu::noinline]] std::span<const Event> refuse_poll(runtime::Loop& loop) {
  static constexpr Event kRefusal{Event::Kind::kClosed, Errc::kUnsupported};
  static std::atomic<bool> warned = false;
  if (is_inherited(loop) && !warned.exchange(true))
    log::warning("poll: {}", why_refused(loop).message);
  return {&kRefusal, 1};
}

void destroy(std::unique_ptr<runtime::Loop> loop) {
  if (!loop) return;
  if (is_inherited(*loop)) {
    std::ignore = loop.release();  // Its sockets and queue pairs are still the parent's.
    return;
  }
  // The waits of workers that are destroyed in a row must not add up.
  static thread_local TimePoint gave_up_at{};
  const TimePoint began = Clock::now();
  const bool follows_failure = began - gave_up_at < std::chrono::seconds(1);
  const Duration limit = loop->session_timeout() / (follows_failure ? 32 : 1);
  // One call for each step, so that exit() on another thread can take over between them.
  if (const Call call(*loop); call) loop->abandon(limit);
  for (bool more = true; more;) {
    const Call call(*loop);
    more = call && loop->deliver(kForever);
  }
  if (Clock::now() - began >= limit) gave_up_at = Clock::now();
  runtime::live_workers::remove(*loop);
}

}  // namespace

Result<Worker> Worker::create(const Context& context) try {
  if (context.shared_->process.is_inherited()) return runtime::inherited_error();
  context.shared_->process.claim();
  auto reactor = Reactor::create(Reactor::InChild::kClose);
  if (!reactor) return reactor.error();
  auto loop = std::make_unique<runtime::Loop>(context.shared_, std::move(*reactor));
  runtime::live_workers::add(*loop);
  return Worker(std::move(loop));
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

Worker::Worker(std::unique_ptr<runtime::Loop> loop) : loop_(std::move(loop)) {}
Worker::Worker(Worker&& other) noexcept = default;

Worker& Worker::operator=(Worker&& other) noexcept {
  if (this != &other) destroy(std::exchange(loop_, std::move(other.loop_)));
  return *this;
}

Worker::~Worker() { destroy(std::move(loop_)); }

Result<ListenerInfo> Worker::listen(const Address& address) {
  return guarded(*loop_, [&] { return loop_->listen(address); });
}

void Worker::stop_listening(std::uint64_t listener) {
  if (const Call call(*loop_); call) loop_->stop_listening(listener);
}

Result<ConnectionId> Worker::connect(const Address& address) { return connect({&address, 1}); }

Result<ConnectionId> Worker::connect(std::span<const Address> addresses) {
  return guarded(*loop_, [&] {
    return loop_->open(true, [&](runtime::Opening& opening) { return opening.connect(addresses); });
  });
}

Result<ConnectionId> Worker::adopt(int socket, Role role) {
  Fd owned(socket);
  return guarded(*loop_, [&] {
    return loop_->open(role == Role::kConnecting, [&](runtime::Opening& opening) {
      return opening.adopt(std::move(owned), role);
    });
  });
}

Result<std::size_t> Worker::post(ConnectionId connection, std::span<const Operation> operations) {
  runtime::Loop& loop = *loop_;
  const Call call(loop);
  runtime::Connection* found = call ? loop.find(connection) : nullptr;
  if (found == nullptr) [[unlikely]]
    return refuse_post(loop, static_cast<bool>(call));
  return loop.post(*found, operations);
}

void Worker::abort(ConnectionId connection) {
  const Call call(*loop_);
  if (runtime::Connection* found = call ? loop_->find(connection) : nullptr) {
    found->abort("this end aborted the connection");
  }
}

Result<> Worker::pin(ConnectionId connection, std::string_view path) {
  return guarded(*loop_, [&] {
    const auto helm = helm_of(*loop_, connection);
    return helm ? (*helm)->pin(path) : helm.error();
  });
}

Result<> Worker::set_policy(ConnectionId connection, PathPolicy policy) {
  return guarded(*loop_, [&]() -> Result<> {
    const auto helm = helm_of(*loop_, connection);
    if (!helm) return helm.error();
    (*helm)->set_policy(std::move(policy));
    return {};
  });
}

std::span<const Event> Worker::poll(std::chrono::nanoseconds timeout) {
  runtime::Loop& loop = *loop_;
  const Call call(loop);
  if (!call) [[unlikely]]
    return refuse_poll(loop);
  return loop.poll(timeout);
}

// A forked child has closed the worker's descriptors, and may have reused their numbers.
void Worker::wake() {
  if (!is_inherited(*loop_)) loop_->wake();
}

int Worker::fd() const { return is_inherited(*loop_) ? -1 : loop_->fd(); }

bool Worker::prepare_to_sleep() {
  const Call call(*loop_);
  return call && loop_->prepare_to_sleep();
}

Result<ConnectionInfo> Worker::info(ConnectionId connection) const {
  return guarded(*loop_, [&]() -> Result<ConnectionInfo> {
    const runtime::Connection* found = loop_->find(connection);
    if (found == nullptr) return unknown_connection();
    ConnectionInfo info = found->info();
    info.since_last_poll = Clock::now() - loop_->last_poll();
    return info;
  });
}

void runtime::WorkerAccess::linger(Worker& worker, ConnectionId connection, Duration limit,
                                   bool will_close) {
  if (const Call call(*worker.loop_); call) worker.loop_->linger(connection, limit, will_close);
}

void runtime::WorkerAccess::mark_linger_awaited(Worker& worker, ConnectionId connection) {
  const Call call(*worker.loop_);
  if (Connection* found = call ? worker.loop_->find(connection) : nullptr)
    found->mark_linger_awaited();
}

}  // namespace dts
