// The threads that make one device's control verbs.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/out_of_memory.h"
#include "base/time.h"
#include "dts/error.h"

namespace dts::transport::verbs {

// A control verb creates, changes, queries or destroys an object of a device. On a NIC it is a
// firmware command, which takes about a millisecond, or a minute if the firmware hangs. So no
// worker makes one. Each device has a pool of its own, so that a sick NIC holds up no other.
//
// Any thread may call it. Tasks run in parallel, so an object must hold those that have to outlive
// it.
class ControlPool : public std::enable_shared_from_this<ControlPool> {
 public:
  // Queueing one needs no memory. It must last until run() is called.
  class Task {
   public:
    virtual void run() noexcept = 0;

   protected:
    ~Task() = default;

   private:
    friend class ControlPool;
    Task* next_ = nullptr;
    TimePoint queued_at_{};
    bool is_urgent_ = false;
  };

  static Result<std::shared_ptr<ControlPool>> start();
  ~ControlPool() { stop(); }
  // Runs what was posted, and ends the threads. Later tasks run on the thread that posts them.
  void stop();

  void post(Task& task) { enqueue(task, false); }
  template <typename Work>
    requires std::is_invocable_v<Work>
  void post(Work work) {
    enqueue(*new OneShot<Work>(std::move(work)), false);
  }

  // For a Result that the caller wants at once, with await(). It goes ahead of what was posted.
  template <typename Work>
  std::future<std::invoke_result_t<Work>> submit(Work work) {
    // The future is taken after the last allocation. Once there is one, destroying its promise
    // needs memory, and ends the process if there is none.
    auto* const task = new Awaited<Work>(std::move(work));
    auto future = task->future();
    enqueue(*task, true);
    return future;
  }
  // How long a caller waits: until `until`, and then for as long as a worker may stall. That time
  // is in slices, so that a pause of the whole host uses up only one.
  struct WaitBudget {
    TimePoint until{};
    int slices = 7;
  };
  // Returns whether the result has come. Once a wait has been in vain, none is tried until the
  // device has answered.
  template <typename T>
  bool await(const std::future<T>& future, TimePoint patient_until = {}) {
    WaitBudget budget{patient_until};
    return await(future, budget);
  }
  // For a caller that waits for several devices, which share the budget.
  template <typename T>
  bool await(const std::future<T>& future, WaitBudget& budget) {
    const bool was_late = is_late();
    if (future.wait_until(was_late ? TimePoint() : budget.until) == std::future_status::ready)
      return true;
    if (was_late) return false;
    for (; budget.slices > 0; --budget.slices) {
      if (future.wait_for(kWaitSlice) == std::future_status::ready) return true;
    }
    note_late();
    return false;
  }
  // Whether the device has answered nothing for so long that it should be given no new work.
  bool is_stuck() const;

  // Shares an object whose destructor makes control verbs. If a worker is the last to drop it, it
  // is destroyed in the pool.
  template <typename T, typename Deleter>
  std::shared_ptr<T> own(std::unique_ptr<T, Deleter> object) {
    return share(std::move(object), &ControlPool::dispose);
  }
  // The same for an rdma_cm id. Destroying one waits until the port has sent its last message,
  // which a paused port may never do. So that has threads of its own, and holds up no fence.
  template <typename T, typename Deleter>
  std::shared_ptr<T> own_id(std::unique_ptr<T, Deleter> id) {
    return share(std::move(id), &ControlPool::dispose_of_id);
  }
  template <typename T>
  std::shared_ptr<T> own(T object) {
    return own(std::make_unique<T>(std::move(object)));
  }
  // From now on, the calling thread destroys such objects itself.
  static void let_this_thread_block();

 private:
  static constexpr std::size_t kThreadsMax = 8;
  static constexpr Duration kWaitSlice = std::chrono::milliseconds(4);

  template <typename Work>
  class OneShot final : public Task {
   public:
    explicit OneShot(Work work) : work_(std::move(work)) {}
    void run() noexcept override {
      if_memory_allows(work_);
      delete this;
    }

   private:
    Work work_;
  };

  template <typename Work>
  class Awaited final : public Task {
   public:
    explicit Awaited(Work work) : work_(std::move(work)) {}
    auto future() { return promise_.get_future(); }
    void run() noexcept override {
      promise_.set_value(catch_out_of_memory(work_));
      delete this;
    }

   private:
    Work work_;
    std::promise<std::invoke_result_t<Work>> promise_;
  };

  template <typename T, typename Deleter>
  std::shared_ptr<T> share(std::unique_ptr<T, Deleter> object, void (ControlPool::*end)(Task&)) {
    T* const pointer = object.get();
    auto drop = [object = std::move(object)] {};
    Task* const task = new OneShot<decltype(drop)>(std::move(drop));
    return {pointer, [pool = shared_from_this(), task, end](T*) { ((*pool).*end)(*task); }};
  }

  ControlPool() { threads_.reserve(kThreadsMax); }
  Result<> add_thread();
  void enqueue(Task& task, bool is_urgent);
  void dispose(Task& task);
  void dispose_of_id(Task& task);
  void serve();
  bool is_late() const;
  void note_late();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Task* first_ = nullptr;
  Task* last_ = nullptr;
  std::size_t unfinished_ = 0;
  std::size_t urgent_unfinished_ = 0;
  TimePoint late_since_ = kNever;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
  std::shared_ptr<ControlPool> id_pool_;  // Started on first use.
};

}  // namespace dts::transport::verbs
