// Operations that go on while their caller does something else.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "dts/error.h"
#include "dts/event.h"

namespace dts {

namespace blocking {
class BatchState;
class EngineState;
}  // namespace blocking

// Without a timeout, a call waits until it is done or its connection has ended.
using Timeout = std::optional<std::chrono::nanoseconds>;

inline constexpr std::size_t kBatchOperationsMax = std::size_t{1} << 16;

// What Connection::submit() returns. A batch *finishes* when each of its operations has completed,
// or when it is cancelled. Until then dts uses the operations' buffers in place.
//
// Any thread may make any call, but only one at a time may wait for a batch. Moving or destroying
// the handle must not overlap a call on it.
class Batch {
 public:
  Batch();  // No batch, like one that was moved from.
  Batch(Batch&& other) noexcept;
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();  // Cancels.

  // Polls once, and says whether wait() would return at once.
  bool test();
  // Waits until the batch has finished, and reports its first operation that failed. That works
  // once; another wait fails with kInvalidArgument.
  //
  // After kTimedOut or kInterrupted the batch goes on, still with its buffers, and may be waited
  // for again.
  Result<> wait(Timeout timeout = {});
  // Returns the index of a batch that has finished, whose wait() then gives the result at once. It
  // skips empty handles, and batches that have been waited for. All must be of one engine.
  static Result<std::size_t> wait_any(std::span<Batch> batches, Timeout timeout = {});
  static Result<std::size_t> wait_any(std::span<Batch* const> batches, Timeout timeout = {});
  // For an event loop of your own: a descriptor that is readable once the batch has finished. It is
  // made on first use, and the handle closes it.
  Result<int> fd();

  // Finishes the batch now, with kCancelled, and returns once its buffers are free. The connection
  // lives on. Operations that had begun go on with copies and yield kOutcomeUnknown; the others
  // yield kNotApplied. A message that a receive had not completed goes to the next receive.
  void cancel();

  // One event for each operation, in the order of submit(). Empty until the batch has finished.
  std::span<const Event> results() const;

 private:
  friend class Connection;
  template <typename Handle>
  static Result<std::size_t> wait_any_of(std::span<Handle> batches, Timeout timeout);

  std::shared_ptr<blocking::EngineState> engine_;
  std::unique_ptr<blocking::BatchState> state_;
};

}  // namespace dts
