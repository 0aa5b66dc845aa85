#include "dts/progress/path_callbacks.h"

#include "base/out_of_memory.h"

namespace dts::progress {
namespace {

// A listener that is this far behind misses the oldest changes.
constexpr std::size_t kChangesMax = 64;

}  // namespace

template <typename Change>
Result<> PathCallbacks::replace_policy(PathPolicy policy, Change change) {
  auto shared = policy ? std::make_shared<PathPolicy>(std::move(policy)) : nullptr;
  const std::lock_guard idle(mutex_);
  const Lock lock(engine_);
  if (!lock) return lock.refusal();
  const Result<runtime::PathOverride*> path_override = engine_.worker().path_override(connection_);
  if (!path_override) return path_override.error();
  Result<> changed = change(**path_override);
  if (changed) policy_.swap(shared);
  return changed;
}

Result<> PathCallbacks::pin(std::string_view path) {
  return replace_policy(
      {}, [&](runtime::PathOverride& path_override) { return path_override.pin(path); });
}

Result<> PathCallbacks::set_policy(PathPolicy policy) {
  if (!policy) return pin("auto");
  return replace_policy(std::move(policy), [this](runtime::PathOverride& path_override) {
    path_override.set_deferred_policy([weak = weak_from_this()] {
      const auto self = weak.lock();
      if (!self) return;
      self->policy_due_ = true;
      self->engine_.queue(self);
    });
    return Result<>();
  });
}

void PathCallbacks::set_listener(Listener listener) {
  auto shared = listener ? std::make_shared<Listener>(std::move(listener)) : nullptr;
  const std::lock_guard idle(mutex_);
  listener_.swap(shared);
}

void PathCallbacks::clear() {
  const std::lock_guard idle(mutex_);
  policy_.reset();
  listener_.reset();
}

void PathCallbacks::on_path_change() {
  if_memory_allows([this] {
    Result<ConnectionInfo> info = engine_.worker().info(connection_);
    if (!info) return;
    if (changes_.size() == kChangesMax) changes_.erase(changes_.begin());
    changes_.push_back(std::move(*info));
    engine_.queue(shared_from_this());
  });
}

void PathCallbacks::retire() {
  retired_ = true;
  engine_.queue(shared_from_this());
}

void PathCallbacks::run() noexcept {
  if_memory_allows([this] { run_due(); });
}

void PathCallbacks::run_due() {
  const std::lock_guard running(mutex_);
  std::vector<ConnectionInfo> changes;
  bool retired = false;
  bool policy_due = false;
  if (const Lock lock(engine_); lock) {
    changes.swap(changes_);
    retired = retired_;
    policy_due = std::exchange(policy_due_, false);
  }
  if (retired) return clear();
  for (const ConnectionInfo& info : changes) {
    if (const auto listener = listener_) (*listener)(info);
  }
  if (policy_due) ask_policy();
}

void PathCallbacks::ask_policy() {
  const auto policy = policy_;
  if (!policy) return;
  runtime::WorkerImpl& worker = engine_.worker();
  Result<ConnectionInfo> info = Error{};
  if (const Lock lock(engine_); lock) info = worker.info(connection_);
  if (!info) return;
  const std::optional<std::string> choice = (*policy)(*info);
  if (const Lock lock(engine_); lock && policy == policy_) {
    if (const auto path_override = worker.path_override(connection_))
      (*path_override)->answer(choice);
  }
}

}  // namespace dts::progress
