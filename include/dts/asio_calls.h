// How dts/asio.h carries a result from the engine's thread to a handler. Nothing here is for
// applications, except the error category.
#pragma once

#include <unistd.h>

#include <atomic>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/system/error_code.hpp>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "dts/callbacks.h"

template <>
struct boost::system::is_error_code_enum<dts::Errc> : std::true_type {};

namespace dts {

// Its values are those of Errc.
inline const boost::system::error_category& error_category() {
  class Category final : public boost::system::error_category {
   public:
    // The id makes the copies in different shared objects equal.
    Category() : error_category(0x6474'73c1'9b5e'27a4) {}
    const char* name() const noexcept override { return "dts"; }
    std::string message(int value) const override {
      return std::string(to_string(static_cast<Errc>(value)));
    }
  };
  static const Category kCategory;
  return kCategory;
}

inline boost::system::error_code make_error_code(Errc code) {
  return {static_cast<int>(code), error_category()};
}

namespace asio_detail {

using boost::system::error_code;
using Executor = boost::asio::any_io_executor;
using Cancellation = boost::asio::cancellation_type;

inline error_code to_error_code(Errc code) {
  return code == Errc::kOk ? error_code() : make_error_code(code);
}

// One operation, from its start until its handler runs.
struct Call {
  explicit Call(const Executor& executor) : work(executor) {}
  virtual ~Call() = default;
  // `self` is this call, which is freed before the handler runs.
  virtual void complete(std::unique_ptr<Call> self) = 0;

  boost::asio::executor_work_guard<Executor> work;
  Callbacks::Cancel cancel;
  bool cancelled = false;
  bool finished = false;
  pid_t process = getpid();  // A forked child lacks the thread that would finish it.
};

// The calls of one execution context. They stay here until they complete or the context ends, so
// the engine's thread never runs, moves or destroys a handler.
class Calls : public std::enable_shared_from_this<Calls> {
 public:
  using Key =
      std::pair<std::uint64_t, std::uint64_t>;  // The object that owns a call, and the call.

  std::uint64_t new_id() { return ++ids_; }

  // So that no object's destructor is the one that waits for the engine's thread to end.
  void keep(const Engine& engine) {
    const std::lock_guard lock(mutex_);
    if (!shut_) engines_.emplace(&engine.context(), engine);
  }

  // `begin` must lead to one finish(), unless it throws.
  template <typename Begin>
  void start(Key key, std::unique_ptr<Call> call, Begin begin) {
    std::unique_lock lock(mutex_);
    if (shut_) return;
    calls_.emplace(key, std::move(call));
    lock.unlock();
    Callbacks::Cancel cancel;
    try {
      cancel = begin();
    } catch (...) {
      take(key);
      throw;
    }
    lock.lock();
    if (const auto at = calls_.find(key); at != calls_.end())
      at->second->cancel = std::move(cancel);
  }

  // From any thread, once the call has its result.
  void finish(Key key) {
    const std::lock_guard lock(mutex_);
    Call& call = *calls_.at(key);
    call.finished = true;
    if (shut_) return finished_.notify_all();
    boost::asio::post(call.work.get_executor(), [self = shared_from_this(), key] {
      std::unique_ptr<Call> ready = self->take(key);
      if (Call* const found = ready.get()) found->complete(std::move(ready));
    });
  }

  void cancel(Key first, Key last) {
    std::vector<Callbacks::Cancel> cancels;
    std::unique_lock lock(mutex_);
    // Latest first: cancelling one must not let those behind it start.
    const auto begin = calls_.lower_bound(first);
    for (auto at = calls_.upper_bound(last); at != begin;) {
      Call& call = *(--at)->second;
      if (!call.finished && call.cancel && !std::exchange(call.cancelled, true))
        cancels.push_back(call.cancel);
    }
    // Cancelling may copy a long buffer, and the engine's thread needs the lock meanwhile.
    lock.unlock();
    for (const Callbacks::Cancel& each : cancels) each();
  }

  // Destroys the handlers, once the engines have let go of their buffers.
  void shut() {
    std::map<Key, std::unique_ptr<Call>> abandoned;
    std::unique_lock lock(mutex_);
    shut_ = true;
    lock.unlock();
    cancel({0, 0}, {UINT64_MAX, UINT64_MAX});
    lock.lock();
    for (const auto& entry : calls_) {
      const Call& call = *entry.second;
      finished_.wait(lock, [&] { return call.finished || call.process != getpid(); });
    }
    abandoned.swap(calls_);
  }

  // An engine's thread must not hold the lock across a fork.
  void on_fork(bool before) { before ? mutex_.lock() : mutex_.unlock(); }

  // Only after shut().
  void drop_engines() { engines_.clear(); }

 private:
  std::unique_ptr<Call> take(Key key) {
    const std::lock_guard lock(mutex_);
    auto entry = calls_.extract(key);
    return entry ? std::move(entry.mapped()) : nullptr;
  }

  std::atomic<std::uint64_t> ids_ = 0;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::map<Key, std::unique_ptr<Call>> calls_;
  std::map<const Context*, Engine> engines_;  // Each engine has a Context handle of its own.
  bool shut_ = false;
};

// Ties the calls to the life of their execution context.
class Service final : public boost::asio::execution_context::service {
 public:
  using key_type = Service;
  static inline boost::asio::execution_context::id id;

  explicit Service(boost::asio::execution_context& owner) : service(owner) {}
  ~Service() override { calls->drop_engines(); }

  const std::shared_ptr<Calls> calls = std::make_shared<Calls>();

 private:
  void shutdown() override { calls->shut(); }
  void notify_fork(boost::asio::execution_context::fork_event event) override {
    calls->on_fork(event == boost::asio::execution_context::fork_prepare);
  }
};

// `Finish` turns an error code and a Result<T> into the handler's arguments.
template <typename T, typename Handler, typename Finish>
struct CallOf final : Call {
  using HandlerExecutor = boost::asio::associated_executor_t<Handler, Executor>;

  CallOf(const Executor& executor, Handler&& given_handler, Finish&& given_finish)
      : Call(executor),
        handler_work(boost::asio::get_associated_executor(given_handler, executor)),
        handler(std::move(given_handler)),
        finish(std::move(given_finish)) {}

  ~CallOf() override {
    if constexpr (std::is_same_v<T, Connection>) {
      if (result && *result) Callbacks::release(std::move(**result));
    }
  }

  void complete(std::unique_ptr<Call> self) override {
    const HandlerExecutor executor = handler_work.get_executor();
    boost::asio::dispatch(executor, [this, self = std::move(self)]() mutable {
      const error_code error = cancelled && !*result ? boost::asio::error::operation_aborted
                                                     : to_error_code(result->code());
      auto arguments = finish(error, *result);
      const auto busy = std::move(work);
      Handler ready = std::move(handler);
      self.reset();
      std::apply(std::move(ready), std::move(arguments));
    });
  }

  boost::asio::executor_work_guard<HandlerExecutor> handler_work;
  Handler handler;
  Finish finish;
  std::optional<Result<T>> result;
};

// What an I/O object needs to start calls and to cancel its own.
class Caller {
 public:
  Caller() = default;
  explicit Caller(Executor executor)
      : executor_(std::move(executor)),
        calls_(boost::asio::use_service<Service>(
                   boost::asio::query(executor_, boost::asio::execution::context))
                   .calls),
        id_(calls_->new_id()) {}
  Caller(Executor executor, const Engine& engine) : Caller(std::move(executor)) {
    calls_->keep(engine);
  }

  const Executor& executor() const { return executor_; }
  void cancel() const {
    if (calls_) calls_->cancel({id_, 0}, {id_, UINT64_MAX});
  }

  // `begin` takes a Callbacks::Done<T> and returns a Callbacks::Cancel.
  template <typename T, typename Signature, typename Token, typename Begin, typename Finish>
  auto initiate(Token&& token, Cancellation honoured, Begin begin, Finish finish) const {
    return boost::asio::async_initiate<Token, Signature>(
        [caller = *this, honoured](auto handler, Begin now, Finish then) {
          caller.start<T>(std::move(handler), honoured, now, std::move(then));
        },
        token, std::move(begin), std::move(finish));
  }

 private:
  template <typename T, typename Handler, typename Begin, typename Finish>
  void start(Handler handler, Cancellation honoured, Begin& begin, Finish finish) const {
    if (!calls_) throw boost::asio::execution::bad_executor();
    const Calls::Key key{id_, calls_->new_id()};
    if (auto slot = boost::asio::get_associated_cancellation_slot(handler); slot.is_connected()) {
      slot.assign([calls = calls_, key, honoured](Cancellation asked) {
        if ((asked & honoured) != Cancellation::none) calls->cancel(key, key);
      });
    }
    auto call = std::make_unique<CallOf<T, Handler, Finish>>(executor_, std::move(handler),
                                                             std::move(finish));
    Callbacks::Done<T> done = [calls = calls_, key, place = &call->result](Result<T> result) {
      place->emplace(std::move(result));
      calls->finish(key);
    };
    calls_->start(key, std::move(call), [&] { return begin(std::move(done)); });
  }

  Executor executor_;
  std::shared_ptr<Calls> calls_;
  std::uint64_t id_ = 0;
};

}  // namespace asio_detail
}  // namespace dts
