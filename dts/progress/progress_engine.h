// Shares one worker among threads, and keeps it going while none of them calls.
#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "dts/progress/callback_queue.h"
#include "dts/progress/signal_hold.h"
#include "dts/progress/takeover_timer.h"
#include "dts/progress/waiter.h"
#include "dts/worker/owned_worker.h"

namespace dts::progress {

class ProgressEngine;

// Holds an engine's lock for one call. Only if it is true may the call use the engine, its worker
// or its client. On release it polls if that is overdue, and makes sure that somebody will go on.
// With Signals::kHold, a caller's signals wait for as long as it holds the lock.
class Lock {
 public:
  explicit Lock(ProgressEngine& engine) : Lock(engine, Holder::kCaller) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

  explicit operator bool() const { return held_; }
  Error refusal() const;
  // If the background thread's timer is set, the release leaves it so, and saves reading the clock.
  // The thread then takes over too soon, unless a later call puts the timer off.
  void keep_timer() { keeps_timer_ = true; }

  // For slow work, and for the application's code. `work` must not throw.
  template <typename Work>
  void unlocked(Work work) {
    leave();
    work();
    acquire();
  }

 private:
  friend class ProgressEngine;
  // Only a caller hands over to the background thread when it leaves.
  enum class Holder : std::uint8_t { kCaller, kStopper, kBackground };
  Lock(ProgressEngine& engine, Holder holder);
  void acquire();
  void release();
  void leave();
  // These two leave the signals as they are.
  void lock();
  void unlock();

  ProgressEngine& engine_;
  Lock* outer_;  // This thread's Lock before it, on any engine.
  Holder holder_;
  bool held_ = false;
  bool keeps_timer_ = false;
  SignalHold signals_;
};

// The calling thread does the work. It posts and polls under the lock, and sleeps without it.
//
// Of the callers that wait, one is the *poller*: it sleeps on the worker's descriptor, polls, and
// wakes the others when their calls complete. While it sleeps no other caller polls, so none can
// consume its wake-up. A thread that has used the worker meanwhile arms it again before it unlocks.
//
// The background thread polls only while there is no poller: at once if asynchronous calls are
// pending, and otherwise after an interval with no call. The rest of the time it sleeps on a timer
// alone, so that a packet wakes one thread and not two.
//
// A front end owns it. All members but start(), the destructor and wake_reactor() need a Lock.
class ProgressEngine {
 public:
  // The front end. Its calls come under the lock, and must not throw.
  class Client {
   public:
    // The worker may have events, after a poll or a post.
    virtual void on_progress() = 0;
    // The process is exiting, and has ended every connection with no events.
    virtual void on_exit() = 0;

   protected:
    ~Client() = default;
  };
  // Which thread runs the callbacks. For kCaller, the client calls run_callbacks().
  enum class CallbackThread : bool { kCaller, kBackground };

  // The background thread takes over after a quarter of `detect_floor`, or `interval_max` if that
  // is less.
  ProgressEngine(runtime::OwnedWorker worker, Client& client, CallbackThread callback_thread,
                 Signals signals = Signals::kHold,
                 Duration interval_max = std::chrono::milliseconds(1));
  ~ProgressEngine() { stop(); }
  Result<> start();
  // Joins the background thread, and then destroys the worker. Callbacks that are queued never run.
  void stop();
  // False in a forked child, and in a logger or a fault's handler inside this engine's work.
  bool can_lock() const;
  // Ends the poller's sleep. It needs no lock.
  void wake_reactor() const { worker_->reactor().wake(); }

  runtime::WorkerImpl& worker() const { return *worker_; }
  bool has_exited() const { return exited_; }

  // Polls once, unless there is a poller.
  void poll();
  // Returns kOk once `is_done()`, or else kTimedOut or kInterrupted. Whoever makes it true must
  // call wake(). Unless it is true already or there is a poller, the worker is polled at least
  // once.
  template <typename IsDone>
  Errc wait(Lock& lock, Waiter& waiter, TimePoint deadline, IsDone is_done) {
    if (is_done()) return Errc::kOk;
    begin_wait(waiter);
    Errc outcome = Errc::kOk;
    for (unsigned turns = 1; outcome == Errc::kOk; ++turns) {
      take_turn(lock, waiter, deadline);
      if (turns % kTurnsBetweenSignals == 0) let_signals_in(lock);
      if (is_done()) break;
      outcome = check_limits(waiter, deadline);
    }
    end_wait(waiter);
    return outcome;
  }
  void wake(Waiter& waiter);

  // While an asynchronous call is pending, the background thread takes over with no delay.
  void begin_async() { ++async_calls_; }
  void end_async() { --async_calls_; }

  // The last time that a caller left the engine with nobody polling, and how many have done so.
  struct Handover {
    TimePoint at;
    std::uint64_t count = 0;
  };
  const Handover& last_handover() const { return last_handover_; }
  // If no call follows this one, the background thread takes over within `delay`.
  void take_over_within(Duration delay) { takeover_delay_ = delay; }
  // Makes sure that the background thread polls once the calls stop, even if the worker is quiet.
  void take_over_by_timer() {
    if (background_watches_) timer_.fire();
  }

  void queue(std::shared_ptr<Callback> callback);
  bool has_callbacks() const { return !callbacks_.empty() || running_callback_; }
  // Runs some of them, with the lock released.
  void run_callbacks(Lock& lock);

 private:
  friend class Lock;

  // A call that always finds work never sleeps, and so must stop for its signals.
  static constexpr unsigned kTurnsBetweenSignals = 8;

  void lock();
  void unlock();
  void on_alert();
  void let_others_in(Lock& lock);
  static void let_signals_in(Lock& lock);

  void begin_wait(Waiter& waiter);
  void take_turn(Lock& lock, Waiter& waiter, TimePoint deadline);
  void sleep_as_poller(Lock& lock, TimePoint deadline);
  static Errc check_limits(Waiter& waiter, TimePoint deadline);
  void end_wait(Waiter& waiter);
  void progress();
  void rearm_poller();
  void wake_poller();

  void put_timer_off_for_sleep();
  void hand_over(Lock& lock);
  void run_in_background();
  bool background_may_poll() const;
  void stand_in_for_poller();

  runtime::OwnedWorker worker_;
  Client& client_;
  const CallbackThread callback_thread_;
  const Signals signals_;
  const Duration interval_;

  std::mutex mutex_;
  std::atomic<int> contenders_ = 0;  // Threads that are blocked on the mutex.
  bool exited_ = false;

  List<Waiter> waiters_;  // Oldest first, the poller among them.
  Waiter* poller_ = nullptr;
  bool poller_asleep_ = false;
  bool poller_woken_ = false;
  Duration last_sleep_{};  // The poller's. The next is likely to be about as long.

  TakeoverTimer timer_;
  Handover last_handover_;
  Duration takeover_delay_ = kForever;  // For the next hand-over alone.
  std::size_t async_calls_ = 0;
  bool background_watches_ = false;  // The thread sleeps on the worker's descriptor too.
  // A caller has left while the thread watched or was being woken, so the thread sets its own
  // timer.
  bool callers_active_ = false;
  CallbackQueue callbacks_;
  bool running_callback_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace dts::progress
