// Calls in progress. Below the public handles everything is a callback, run on the engine's thread.
// A call may throw std::bad_alloc only before it has had any effect, and an event never does.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "base/out_of_memory.h"
#include "base/time.h"
#include "dts/error.h"

namespace dts::blocking {

// Runs exactly once, and must not call back into what ran it.
template <typename T = void>
using Callback = std::function<void(Result<T>)>;

// With too little memory the message is cut short.
template <typename... Words>
Error make_error(Errc code, const Words&... words) {
  Error error{code};
  if_memory_allows([&] { (error.message.append(words), ...); });
  return error;
}
inline Error copy_error(const Error& error) { return make_error(error.code, error.message); }

// The pages are not touched, so that a long message cannot hold up the engine's thread.
inline Result<std::shared_ptr<std::byte[]>> allocate(std::size_t size) {
  std::shared_ptr<std::byte[]> bytes;
  if (std::byte* raw = new (std::nothrow) std::byte[size]) {
    if_memory_allows([&] { bytes.reset(raw); });
  }
  if (!bytes) return make_error(Errc::kExhausted, "no memory for ", std::to_string(size), " bytes");
  return bytes;
}

// When one call times out. It also identifies the call, so that the call can be cancelled early.
struct Deadline {
  static Deadline in(Duration wait) {
    static std::atomic<std::uint64_t> calls = 0;
    return {after(Clock::now(), std::max(wait, Duration::zero())), ++calls};
  }
  auto operator<=>(const Deadline&) const = default;

  TimePoint at = kNever;
  std::uint64_t call = 0;  // 0 for one that never gives up.
};

// The timeout action of each pending call. A call has one action at a time, and replacing it needs
// no memory. The EngineThread owns this, and only its thread calls it.
class Timers {
 public:
  void add(Deadline deadline, std::function<void()> action) {
    if (deadline.call != 0) actions_.insert_or_assign(deadline, std::move(action));
  }
  void cancel(Deadline deadline) { actions_.erase(deadline); }
  void expire_early(Deadline deadline) {
    if (const auto action = actions_.extract(deadline)) action.mapped()();
  }
  TimePoint next() const { return actions_.empty() ? kNever : actions_.begin()->first.at; }
  void expire(TimePoint now) {
    while (next() <= now) actions_.extract(actions_.begin()).mapped()();
  }

 private:
  std::map<Deadline, std::function<void()>> actions_;
};

// A queue of waiting calls, each of which leaves at its deadline. Only local callers add to it, so
// a peer cannot make it grow. Only the engine's thread calls it.
template <typename T, typename Options = std::nullptr_t>
class Waiters {
 public:
  struct Waiter {
    Callback<T> done;
    Options options;
    Deadline deadline;
  };

  explicit Waiters(Timers& timers) : timers_(timers) {}
  Waiters(const Waiters&) = delete;
  Waiters& operator=(const Waiters&) = delete;

  bool empty() const { return waiters_.empty(); }
  const Waiter& front() const { return waiters_.front(); }

  // At the deadline the caller leaves the queue with kTimedOut and `if_late`.
  void push(Callback<T> done, Deadline deadline, const char* if_late, Options options = {}) {
    std::list<Waiter> added;
    const bool ready = if_memory_allows([&] {
      timers_.add(deadline, [this, at = added.emplace(added.end()), if_late] {
        const Callback<T> late = std::move(at->done);
        waiters_.erase(at);
        late(make_error(Errc::kTimedOut, if_late));
      });
    });
    if (!ready) return done(out_of_memory());
    added.front() = {std::move(done), std::move(options), deadline};
    waiters_.splice(waiters_.end(), added);
  }
  Waiter pop() {
    timers_.cancel(front().deadline);
    return pass_on();
  }
  // The caller must replace the action of its deadline.
  Waiter pass_on() {
    Waiter first = std::move(waiters_.front());
    waiters_.pop_front();
    return first;
  }
  void succeed_all() {
    while (!empty()) pop().done({});
  }
  void fail_all(const Error& error) {
    while (!empty()) pop().done(copy_error(error));
  }

 private:
  Timers& timers_;
  std::list<Waiter> waiters_;
};

}  // namespace dts::blocking
