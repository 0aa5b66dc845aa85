#include "frontends/worker/background_worker.h"

#include <sys/eventfd.h>

#include <cerrno>

namespace dts::runtime {

using progress::Lock;
using progress::ProgressEngine;

Result<std::unique_ptr<BackgroundWorker>> BackgroundWorker::start(OwnedWorker worker) {
  auto started = std::make_unique<BackgroundWorker>(std::move(worker));
  started->readable_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!started->readable_) return error_from_errno("eventfd", errno);
  if (const Result<> running = started->engine_.start(); !running) return running.error();
  return started;
}

BackgroundWorker::BackgroundWorker(OwnedWorker worker)
    : engine_(std::move(worker), *this, ProgressEngine::CallbackThread::kCaller) {}

Result<std::shared_ptr<progress::PathCallbacks>> BackgroundWorker::path_callbacks(
    ConnectionId connection) {
  return call([&](WorkerImpl& impl) -> Result<std::shared_ptr<progress::PathCallbacks>> {
    if (const auto known = impl.path_override(connection); !known) return known.error();
    auto made = std::make_shared<progress::PathCallbacks>(engine_, connection);
    return path_callbacks_.try_emplace(connection, std::move(made)).first->second;
  });
}

bool BackgroundWorker::has_news() const {
  return engine_.has_exited() || worker().has_events() || engine_.has_callbacks() || woken_;
}

void BackgroundWorker::on_progress() {
  if (!has_news()) return;
  if (waiter_ != nullptr) engine_.wake(*waiter_);
  if (watched_ && !std::exchange(signalled_, true)) eventfd_write(fd(), 1);
}

std::optional<std::span<const Event>> BackgroundWorker::poll(Duration timeout) {
  const TimePoint deadline = timeout > Duration() ? after(Clock::now(), timeout) : TimePoint();
  Lock lock(engine_);
  if (!lock || engine_.has_exited()) return std::nullopt;
  end_sleep();
  worker().remove_reported();
  // As on a bare worker, every call makes progress, even if events are waiting.
  if (has_news()) engine_.poll();
  for (Errc waited = Errc::kOk; waited == Errc::kOk;) {
    progress::Waiter waiter(progress::Waiter::Interrupts::kIgnore);
    waiter_ = &waiter;
    waited = engine_.wait(lock, waiter, deadline, [this] { return has_news(); });
    waiter_ = nullptr;
    engine_.run_callbacks(lock);
    if (engine_.has_exited()) return std::nullopt;
    if (woken_.exchange(false) || worker().has_events() || Clock::now() >= deadline) break;
  }
  const std::span<const Event> events = worker().take_events();
  if (!path_callbacks_.empty()) forget_closed(lock, events);
  return events;
}

void BackgroundWorker::forget_closed(Lock& lock, std::span<const Event> events) {
  for (const Event& event : events) {
    if (event.kind != Event::Kind::kClosed) continue;
    if (const auto entry = path_callbacks_.extract(event.connection)) {
      lock.unlocked([&] { entry.mapped()->clear(); });
    }
  }
}

// Every wake() makes the descriptor readable, so that none is lost to a race with the flag.
void BackgroundWorker::wake() {
  woken_ = true;
  eventfd_write(fd(), 1);
  engine_.wake_reactor();
}

bool BackgroundWorker::prepare_to_sleep() {
  eventfd_t ignored = 0;
  if (can_lock()) eventfd_read(fd(), &ignored);
  const Lock lock(engine_);
  if (!lock || has_news()) return false;
  if (!std::exchange(watched_, true)) engine_.begin_async();
  return true;
}

void BackgroundWorker::end_sleep() {
  if (std::exchange(watched_, false)) engine_.end_async();
  signalled_ = false;
}

}  // namespace dts::runtime
