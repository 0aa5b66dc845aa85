#include "dts/batch.h"

#include <algorithm>
#include <tuple>

#include "frontends/blocking/await.h"
#include "frontends/blocking/batch_state.h"

namespace dts {
namespace {

using blocking::BatchState;
using blocking::make_error;
using progress::Lock;

Error no_batch() { return make_error(Errc::kInvalidArgument, "this handle has no batch"); }

Error none_left() {
  return make_error(Errc::kInvalidArgument, "wait_any: there is no batch left to wait for");
}

Error still_going(Errc why) { return make_error(why, to_string(why), "; the batch goes on"); }

Batch* pointer_to(Batch& batch) { return &batch; }
Batch* pointer_to(Batch* batch) { return batch; }

}  // namespace

Batch::Batch() = default;
Batch::Batch(Batch&& other) noexcept = default;

Batch& Batch::operator=(Batch&& other) noexcept {
  Batch replaced(std::move(other));
  engine_.swap(replaced.engine_);
  state_.swap(replaced.state_);
  return *this;
}

Batch::~Batch() {
  if (!state_) return;
  Lock lock(engine_->progress());
  if (lock) {
    state_->cancel(lock);
  } else {
    std::ignore = state_.release();  // The engine's lists may still hold it.
  }
}

bool Batch::test() {
  if (!state_ || state_->finished()) return true;
  const Lock lock(engine_->progress());
  if (!lock) return true;
  engine_->progress().poll();
  return state_->finished();
}

Result<> Batch::wait(Timeout timeout) {
  if (!state_) return no_batch();
  const TimePoint deadline = blocking::deadline_of(timeout);
  Lock lock(engine_->progress());
  if (!lock) return lock.refusal();
  if (Result<> allowed = state_->check_wait(); !allowed) return allowed;
  progress::Waiter waiter;
  state_->set_waiter(&waiter);
  const Errc outcome =
      engine_->progress().wait(lock, waiter, deadline, [this] { return state_->finished(); });
  state_->set_waiter(nullptr);
  return outcome == Errc::kOk ? state_->report() : still_going(outcome);
}

template <typename Handle>
Result<std::size_t> Batch::wait_any_of(std::span<Handle> batches, Timeout timeout) try {
  const TimePoint deadline = blocking::deadline_of(timeout);
  blocking::EngineState* engine = nullptr;
  std::vector<std::pair<BatchState*, std::size_t>> open;  // With its index.
  for (std::size_t i = 0; i < batches.size(); ++i) {
    const Batch* batch = pointer_to(batches[i]);
    if (batch == nullptr || !batch->state_) continue;
    if (engine != nullptr && engine != batch->engine_.get()) {
      return Error{Errc::kInvalidArgument, "wait_any: the batches are of different engines"};
    }
    engine = batch->engine_.get();
    open.emplace_back(batch->state_.get(), i);
  }
  if (engine == nullptr) return none_left();
  Lock lock(engine->progress());
  if (!lock) return lock.refusal();
  std::erase_if(open, [](const auto& each) { return each.first->is_reported(); });
  if (open.empty()) return none_left();
  for (const auto& [state, index] : open) {
    if (const Result<> allowed = state->check_wait(); !allowed) return allowed.error();
  }

  progress::Waiter waiter;
  for (const auto& [state, index] : open) state->set_waiter(&waiter);
  auto found = open.end();
  const Errc outcome = engine->progress().wait(lock, waiter, deadline, [&] {
    found = std::ranges::find_if(open, [](const auto& each) { return each.first->finished(); });
    return found != open.end();
  });
  for (const auto& [state, index] : open) state->set_waiter(nullptr);
  if (outcome != Errc::kOk) return make_error(outcome, to_string(outcome), "; the batches go on");
  return found->second;
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

Result<std::size_t> Batch::wait_any(std::span<Batch> batches, Timeout timeout) {
  return wait_any_of(batches, timeout);
}

Result<std::size_t> Batch::wait_any(std::span<Batch* const> batches, Timeout timeout) {
  return wait_any_of(batches, timeout);
}

Result<int> Batch::fd() {
  if (!state_) return no_batch();
  return blocking::locked(*engine_, [this] { return state_->fd(); });
}

void Batch::cancel() {
  if (!state_) return;
  if (Lock lock(engine_->progress()); lock) state_->cancel(lock);
}

std::span<const Event> Batch::results() const {
  return state_ && state_->finished() ? state_->results() : std::span<const Event>();
}

}  // namespace dts
