// The thread behind an Engine.
#pragma once

#include <mutex>
#include <thread>
#include <unordered_map>

#include "base/fork.h"
#include "frontends/blocking/accept_queue.h"
#include "frontends/blocking/pending_calls.h"

namespace dts::blocking {

// Owns a Worker and the one thread that uses it. Other threads queue tasks with run(). The thread
// runs those, polls the worker, and passes each event to a PendingCalls or an AcceptQueue. Every
// Engine, Listener and Connection handle shares ownership.
class EngineThread : public std::enable_shared_from_this<EngineThread> {
 public:
  // Queuing a task needs no memory, so that a connection can always be ended.
  struct Task {
    virtual void run() = 0;  // The task may be gone before this returns.
    Task* next = nullptr;

   protected:
    ~Task() = default;
  };

  static Result<std::shared_ptr<EngineThread>> start(const Context& context);
  EngineThread(Context context, Worker worker)
      : context_(std::move(context)), worker_(std::move(worker)) {}
  // Joins the thread, so no task or callback may own the EngineThread. Connections that linger get
  // the rest of their time.
  ~EngineThread();

  const Context& context() const { return context_; }
  ProcessTag process;
  // Runs `task` on the thread. Thread-safe; the members below are for tasks only.
  void run(Task& task);

  Result<std::shared_ptr<AcceptQueue>> listen(const Address& address);
  void stop_listening(AcceptQueue& accept_queue);
  void connect(std::span<const Address> addresses, Deadline deadline,
               Callback<std::shared_ptr<PendingCalls>> done);
  void adopt(int socket, Role role, Deadline deadline,
             Callback<std::shared_ptr<PendingCalls>> done);
  // Closes a connection that has no handle any more. `done`, if any, runs when it has ended, or
  // sooner if that takes long.
  void linger(PendingCalls& calls, Callback<> done);
  void give_up(Deadline call) { timers_.expire_early(call); }

 private:
  void loop();
  void on_accepted(const Event& event);
  void poll(Duration timeout);
  std::shared_ptr<PendingCalls> add_connection(ConnectionId id);
  void open(const Result<ConnectionId>& id, Deadline deadline,
            Callback<std::shared_ptr<PendingCalls>> done);

  Context context_;
  Timers timers_;
  std::unordered_map<ConnectionId, std::shared_ptr<PendingCalls>> connections_;
  std::unordered_map<std::uint64_t, std::shared_ptr<AcceptQueue>> accept_queues_;
  Worker worker_;  // Destroyed before `connections_`, whose buffers it may hold.
  std::size_t lingering_ = 0;
  // Set when a destructor's wait times out. Until then, other destructors return at once.
  TimePoint slow_peer_until_{};

  std::mutex mutex_;
  Task* first_ = nullptr;  // Only local callers can lengthen the queue.
  Task** last_ = &first_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace dts::blocking
