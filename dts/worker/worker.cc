#include "dts/worker.h"

#include "base/fd.h"
#include "base/log.h"
#include "base/out_of_memory.h"
#include "dts/worker/live_workers.h"
#include "dts/worker/worker_access.h"
#include "dts/worker/worker_impl.h"

namespace dts {
namespace {

using runtime::CallGate;

[[gnu::noinline]] Error unknown_connection() {
  return error_with_fallback(Errc::kClosed,
                             "this worker has no such connection; it may have closed", "closed");
}

bool is_inherited(runtime::WorkerImpl& worker) {
  return (worker.gate().alerts() & CallGate::kInherited) != 0;
}

Error why_refused(runtime::WorkerImpl& worker) {
  return is_inherited(worker) ? runtime::inherited_error() : Error{Errc::kAborted, "exiting"};
}

// Holds a worker's gate for one call. The call may use the worker only if this is true.
class Call {
 public:
  explicit Call(runtime::WorkerImpl& worker)
      : worker_(worker), allowed_(worker.gate().enter() == 0 || on_alert(worker)) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { worker_.gate().leave(); }

  explicit operator bool() const { return allowed_; }

 private:
  [[gnu::cold, gnu::noinline]] static bool on_alert(runtime::WorkerImpl& worker) {
    if (is_inherited(worker)) return false;
    if ((worker.gate().alerts() & CallGate::kExiting) != 0) {
      runtime::live_workers::hold_unless_exiting_thread(worker.gate());
      return false;
    }
    worker.notify_revocations();
    return true;
  }

  runtime::WorkerImpl& worker_;
  bool allowed_;
};

// Runs a public call that is not on the data path, inside the gate and with bad_alloc handled.
template <typename Body>
auto guarded(runtime::WorkerImpl& worker, Body body) -> decltype(body()) {
  return catch_out_of_memory([&]() -> decltype(body()) {
    const Call call(worker);
    if (!call) return why_refused(worker);
    return body();
  });
}

Result<runtime::PathOverride*> path_override_of(runtime::WorkerImpl& worker,
                                                ConnectionId connection) {
  runtime::ConnectionImpl* found = worker.find(connection);
  if (found == nullptr) return unknown_connection();
  return found->make_path_override();
}

// This and refuse_poll() are out of line, so that post() and poll() keep no Error on their stacks.
[[gnu::cold, gnu::noinline]] Result<std::size_t> refuse_post(runtime::WorkerImpl& worker,
                                                             bool entered) {
  return entered ? unknown_connection() : why_refused(worker);
}

// Returns a kClosed event, because an empty span would leave a child that polls in a loop waiting
// for ever.
[[gnu::cold, gnu::noinline]] std::span<const Event> refuse_poll(runtime::WorkerImpl& worker) {
  static constexpr Event kRefusal{Event::Kind::kClosed, Errc::kUnsupported};
  static std::atomic<bool> warned = false;
  if (is_inherited(worker) && !warned.exchange(true))
    log::warning("poll: {}", why_refused(worker).message);
  return {&kRefusal, 1};
}

void destroy(std::unique_ptr<runtime::WorkerImpl> worker) {
  if (!worker) return;
  if (is_inherited(*worker)) {
    std::ignore = worker.release();  // Its sockets and queue pairs are still the parent's.
    return;
  }
  // After one worker has run out of time, those destroyed just after it get a much shorter limit,
  // so that their waits do not add up.
  static thread_local TimePoint gave_up_at{};
  const TimePoint began = Clock::now();
  const bool follows_failure = began - gave_up_at < std::chrono::seconds(1);
  const Duration limit = worker->session_timeout() / (follows_failure ? 32 : 1);
  // One call for each step, so that exit() on another thread can take over between them.
  if (const Call call(*worker); call) worker->abandon(limit);
  for (bool more = true; more;) {
    const Call call(*worker);
    more = call && worker->deliver(kForever);
  }
  if (Clock::now() - began >= limit) gave_up_at = Clock::now();
  runtime::live_workers::remove(*worker);
}

}  // namespace

Result<Worker> Worker::create(const Context& context) {
  return catch_out_of_memory([&]() -> Result<Worker> {
    if (context.impl_->process.is_inherited()) return runtime::inherited_error();
    context.impl_->process.claim();
    auto reactor = Reactor::create(Reactor::InChild::kClose);
    if (!reactor) return reactor.error();
    auto worker = std::make_unique<runtime::WorkerImpl>(context.impl_, std::move(*reactor));
    runtime::live_workers::add(*worker);
    return Worker(std::move(worker));
  });
}

Worker::Worker(std::unique_ptr<runtime::WorkerImpl> worker) : impl_(std::move(worker)) {}
Worker::Worker(Worker&& other) noexcept = default;

Worker& Worker::operator=(Worker&& other) noexcept {
  if (this != &other) destroy(std::exchange(impl_, std::move(other.impl_)));
  return *this;
}

Worker::~Worker() { destroy(std::move(impl_)); }

Result<ListenerInfo> Worker::listen(const Address& address, const ListenOptions& options) {
  return guarded(*impl_, [&] { return impl_->listen(address, options); });
}

void Worker::stop_listening(std::uint64_t listener) {
  if (const Call call(*impl_); call) impl_->stop_listening(listener);
}

Result<ConnectionId> Worker::connect(const Address& address) { return connect({&address, 1}); }

Result<ConnectionId> Worker::connect(std::span<const Address> addresses) {
  return guarded(*impl_, [&] {
    return impl_->open(true,
                       [&](runtime::Connector& connector) { return connector.connect(addresses); });
  });
}

Result<ConnectionId> Worker::adopt(int socket, Role role) {
  Fd owned(socket);
  return guarded(*impl_, [&] {
    return impl_->open(role == Role::kConnecting, [&](runtime::Connector& connector) {
      return connector.adopt(std::move(owned), role);
    });
  });
}

Result<std::size_t> Worker::post(ConnectionId connection, std::span<const Operation> operations) {
  runtime::WorkerImpl& worker = *impl_;
  const Call call(worker);
  runtime::ConnectionImpl* found = call ? worker.find(connection) : nullptr;
  if (found == nullptr) [[unlikely]]
    return refuse_post(worker, static_cast<bool>(call));
  return worker.post(*found, operations);
}

void Worker::abort(ConnectionId connection) {
  const Call call(*impl_);
  if (runtime::ConnectionImpl* found = call ? impl_->find(connection) : nullptr) {
    found->abort("this end aborted the connection");
  }
}

Result<> Worker::pin(ConnectionId connection, std::string_view path) {
  return guarded(*impl_, [&] {
    const auto path_override = path_override_of(*impl_, connection);
    return path_override ? (*path_override)->pin(path) : path_override.error();
  });
}

Result<> Worker::set_policy(ConnectionId connection, PathPolicy policy) {
  return guarded(*impl_, [&]() -> Result<> {
    const auto path_override = path_override_of(*impl_, connection);
    if (!path_override) return path_override.error();
    (*path_override)->set_policy(std::move(policy));
    return {};
  });
}

std::span<const Event> Worker::poll(std::chrono::nanoseconds timeout) {
  runtime::WorkerImpl& worker = *impl_;
  const Call call(worker);
  if (!call) [[unlikely]]
    return refuse_poll(worker);
  return worker.poll(timeout);
}

// A forked child has closed the worker's descriptors, and may have reused their numbers.
void Worker::wake() {
  if (!is_inherited(*impl_)) impl_->wake();
}

int Worker::fd() const { return is_inherited(*impl_) ? -1 : impl_->fd(); }

bool Worker::prepare_to_sleep() {
  const Call call(*impl_);
  return call && impl_->prepare_to_sleep();
}

Result<ConnectionInfo> Worker::info(ConnectionId connection) const {
  return guarded(*impl_, [&]() -> Result<ConnectionInfo> {
    const runtime::ConnectionImpl* found = impl_->find(connection);
    if (found == nullptr) return unknown_connection();
    ConnectionInfo info = found->info();
    info.since_last_poll = Clock::now() - impl_->last_poll();
    return info;
  });
}

void runtime::WorkerAccess::linger(Worker& worker, ConnectionId connection, Duration limit,
                                   bool will_close) {
  if (const Call call(*worker.impl_); call) worker.impl_->linger(connection, limit, will_close);
}

void runtime::WorkerAccess::mark_linger_awaited(Worker& worker, ConnectionId connection) {
  const Call call(*worker.impl_);
  if (ConnectionImpl* found = call ? worker.impl_->find(connection) : nullptr)
    found->mark_linger_awaited();
}

}  // namespace dts
