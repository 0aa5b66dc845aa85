#include "dts/worker.h"

#include "base/fd.h"
#include "base/log.h"
#include "base/out_of_memory.h"
#include "dts/worker/owned_worker.h"
#include "frontends/worker/background_worker.h"

namespace dts {
namespace {

using runtime::BackgroundWorker;
using runtime::GatedCall;
using runtime::WorkerImpl;

bool is_inherited(WorkerImpl& worker) { return worker.gate().has(runtime::CallGate::kInherited); }

Error why_refused(WorkerImpl& worker) {
  return is_inherited(worker) ? runtime::inherited_error() : Error{Errc::kAborted, "exiting"};
}

// Runs a call that is not on the data path, inside the gate or the lock and with bad_alloc handled.
template <typename Body>
auto guarded(WorkerImpl* bare, BackgroundWorker* background, Body body) -> decltype(body(*bare)) {
  return catch_out_of_memory([&]() -> decltype(body(*bare)) {
    if (background != nullptr) return background->call(body);
    const GatedCall call(*bare);
    if (!call) return why_refused(*bare);
    return body(*bare);
  });
}

// These four are out of line, so that a bare worker's post() and poll() pay nothing for them.
[[gnu::cold, gnu::noinline]] Result<std::size_t> refuse_post(WorkerImpl& worker) {
  return why_refused(worker);
}

// Returns a kClosed event, because an empty span would leave a child that polls in a loop waiting
// for ever.
[[gnu::cold, gnu::noinline]] std::span<const Event> refuse_poll(WorkerImpl& worker) {
  static constexpr Event kRefusal{Event::Kind::kClosed, Errc::kUnsupported};
  static std::atomic<bool> warned = false;
  if (is_inherited(worker) && !warned.exchange(true))
    log::warning("poll: {}", why_refused(worker).message);
  return {&kRefusal, 1};
}

[[gnu::noinline]] Result<std::size_t> post_locked(BackgroundWorker& background,
                                                  ConnectionId connection,
                                                  std::span<const Operation> operations) {
  return background.call([&](WorkerImpl& worker) { return worker.post(connection, operations); });
}

[[gnu::noinline]] std::span<const Event> poll_locked(BackgroundWorker& background,
                                                     Duration timeout) {
  const auto events = background.poll(timeout);
  return events ? *events : refuse_poll(background.worker());
}

}  // namespace

Result<Worker> Worker::create(const Context& context, const WorkerOptions& options) {
  return catch_out_of_memory([&]() -> Result<Worker> {
    Result<runtime::OwnedWorker> impl = runtime::make_worker(context);
    if (!impl) return impl.error();
    Worker worker;
    if (!options.background_progress) {
      worker.bare_ = impl->release();
      return worker;
    }
    auto background = BackgroundWorker::start(std::move(*impl));
    if (!background) return background.error();
    worker.background_ = background->release();
    return worker;
  });
}

Worker::Worker(Worker&& other) noexcept
    : bare_(std::exchange(other.bare_, nullptr)),
      background_(std::exchange(other.background_, nullptr)) {}

Worker& Worker::operator=(Worker&& other) noexcept {
  Worker replaced(std::move(other));
  std::swap(bare_, replaced.bare_);
  std::swap(background_, replaced.background_);
  return *this;
}

Worker::~Worker() {
  if (bare_ != nullptr) runtime::WorkerDeleter()(bare_);
  if (background_ != nullptr && background_->can_lock()) delete background_;
}

Result<ListenerInfo> Worker::listen(const Address& address, const ListenOptions& options) {
  return guarded(bare_, background_,
                 [&](WorkerImpl& worker) { return worker.listen(address, options); });
}

void Worker::stop_listening(std::uint64_t listener) {
  (void)guarded(bare_, background_, [&](WorkerImpl& worker) {
    worker.stop_listening(listener);
    return Result<>();
  });
}

Result<ConnectionId> Worker::connect(const Address& address) { return connect({&address, 1}); }

Result<ConnectionId> Worker::connect(std::span<const Address> addresses) {
  return guarded(bare_, background_, [&](WorkerImpl& worker) { return worker.connect(addresses); });
}

Result<ConnectionId> Worker::adopt(int socket, Role role) {
  Fd owned(socket);
  return guarded(bare_, background_,
                 [&](WorkerImpl& worker) { return worker.adopt(std::move(owned), role); });
}

Result<std::size_t> Worker::post(ConnectionId connection, std::span<const Operation> operations) {
  if (bare_ == nullptr) [[unlikely]]
    return post_locked(*background_, connection, operations);
  WorkerImpl& worker = *bare_;
  const GatedCall call(worker);
  if (!call) [[unlikely]]
    return refuse_post(worker);
  return worker.post(connection, operations);
}

void Worker::abort(ConnectionId connection) {
  (void)guarded(bare_, background_, [&](WorkerImpl& worker) {
    worker.abort(connection);
    return Result<>();
  });
}

Result<> Worker::pin(ConnectionId connection, std::string_view path) {
  if (background_ != nullptr) {
    return catch_out_of_memory([&] {
      const auto callbacks = background_->path_callbacks(connection);
      return callbacks ? (*callbacks)->pin(path) : callbacks.error();
    });
  }
  return guarded(bare_, nullptr, [&](WorkerImpl& worker) {
    const auto path_override = worker.path_override(connection);
    return path_override ? (*path_override)->pin(path) : path_override.error();
  });
}

Result<> Worker::set_policy(ConnectionId connection, PathPolicy policy) {
  if (background_ != nullptr) {
    return catch_out_of_memory([&] {
      const auto callbacks = background_->path_callbacks(connection);
      return callbacks ? (*callbacks)->set_policy(std::move(policy)) : callbacks.error();
    });
  }
  return guarded(bare_, nullptr, [&](WorkerImpl& worker) -> Result<> {
    const auto path_override = worker.path_override(connection);
    if (!path_override) return path_override.error();
    (*path_override)->set_policy(std::move(policy));
    return {};
  });
}

std::span<const Event> Worker::poll(std::chrono::nanoseconds timeout) {
  if (bare_ == nullptr) [[unlikely]]
    return poll_locked(*background_, timeout);
  WorkerImpl& worker = *bare_;
  const GatedCall call(worker);
  if (!call) [[unlikely]]
    return refuse_poll(worker);
  return worker.poll(timeout);
}

// A forked child has closed the worker's descriptors, and may have reused their numbers.
void Worker::wake() {
  if (fd() < 0) return;
  bare_ != nullptr ? bare_->wake() : background_->wake();
}

int Worker::fd() const {
  if (bare_ != nullptr) return is_inherited(*bare_) ? -1 : bare_->fd();
  return is_inherited(background_->worker()) ? -1 : background_->fd();
}

bool Worker::prepare_to_sleep() {
  if (bare_ == nullptr) return background_->prepare_to_sleep();
  const GatedCall call(*bare_);
  return call && bare_->prepare_to_sleep();
}

Result<ConnectionInfo> Worker::info(ConnectionId connection) const {
  return guarded(bare_, background_, [&](WorkerImpl& worker) { return worker.info(connection); });
}

}  // namespace dts
