// A call in progress. Blocking calls, batches and Asio differ only in how they wait for one.
#pragma once

#include <utility>

#include "dts/progress/progress_engine.h"
#include "frontends/blocking/errors.h"

namespace dts::blocking {

// Its caller owns it, and keeps it until it has finished. Meanwhile it waits in one list at a time.
// All its members need the engine's lock.
class Call : public progress::ListHook<> {
 public:
  class Observer {
   public:
    // It must neither start a call, nor give one up, nor destroy this one while the lock is held.
    virtual void on_finished() = 0;

   protected:
    ~Observer() = default;
  };

  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  // Leads to one finish(). It may throw std::bad_alloc only before it has had any effect.
  void start(Observer& observer) {
    observer_ = &observer;
    begin();
  }
  // Makes it finish soon, without the peer. `why` is kTimedOut, kInterrupted or kCancelled. It may
  // release the lock meanwhile, and the call may still succeed.
  void give_up(progress::Lock& lock, Errc why) {
    if (!finished_ && !std::exchange(given_up_, true)) withdraw(lock, why);
  }

  // The first error holds.
  void set_error(Error error) {
    if (error_.code == Errc::kOk) error_ = std::move(error);
  }
  void finish(Error error = {}) {
    unlink();
    set_error(std::move(error));
    finished_ = true;
    observer_->on_finished();
  }

  bool finished() const { return finished_; }
  bool failed() const { return error_.code != Errc::kOk; }
  const Error& error() const { return error_; }

 protected:
  virtual void begin() = 0;
  virtual void withdraw(progress::Lock& /*lock*/, Errc why) {
    finish(make_error(why, to_string(why)));
  }

 private:
  Observer* observer_ = nullptr;
  Error error_;
  bool finished_ = false;
  bool given_up_ = false;
};

template <typename Member>
void finish_all(progress::List<Member>& calls, const Error& error) {
  while (!calls.empty()) calls.front().finish(copy_error(error));
}

}  // namespace dts::blocking
