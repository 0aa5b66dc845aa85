// What sends, one-sided operations and receives have in common: they use the caller's buffers.
#pragma once

#include <span>

#include "frontends/blocking/call.h"

namespace dts::blocking {

// The call posts `operations` in order. Each one's `id` is the index of its event in `results`,
// where the call fills in all but the id. The call's error is that of the first that failed.
class TransferCall : public Call {
 public:
  TransferCall(ConnectionId connection, std::span<const Operation> operations,
               std::span<Event> results)
      : connection_(connection), operations_(operations), results_(results) {}

  ConnectionId connection() const { return connection_; }
  std::span<const Operation> unposted() const { return operations_.subspan(posted_); }
  std::span<const Operation> pending() const {
    return operations_.subspan(completed_, posted_ - completed_);
  }
  bool is_complete() const { return completed_ == operations_.size(); }

  void on_posted(std::size_t count) { posted_ += count; }
  // For the oldest pending operation.
  void record(const Event& event) {
    Event& result = results_[operations_[completed_++].id];
    result = {event.kind, event.status, connection_, result.id, event.size, event.value};
  }
  // These give operations a status of the engine's own, and forget them.
  void drop_unposted() { drop_from(posted_, Errc::kNotApplied); }
  void drop_pending(Errc status) { drop_from(posted_ = completed_, status); }
  void keep_pending(std::size_t count) {
    drop_from(posted_ = completed_ + count, Errc::kNotApplied);
  }

 private:
  void drop_from(std::size_t first, Errc status) {
    for (const Operation& operation : operations_.subspan(first)) {
      results_[operation.id].status = status;
    }
    operations_ = operations_.first(first);
  }

  ConnectionId connection_;
  std::span<const Operation> operations_;
  std::span<Event> results_;
  std::size_t posted_ = 0;
  std::size_t completed_ = 0;
};

// A call that has been given up waits here until no NIC can reach its buffers any more. The
// EngineState owns it.
class BufferReleases {
 public:
  explicit BufferReleases(runtime::WorkerImpl& worker) : worker_(worker) {}

  void finish_when_free(TransferCall& call) {
    call.unlink();
    is_free(call) ? call.finish() : calls_.push_back(call);
  }
  // After each poll.
  void review() {
    for (auto next = calls_.begin(); next != calls_.end();) {
      if (TransferCall& call = *next++; is_free(call)) call.finish();
    }
  }
  void finish_every_call() { finish_all(calls_, {}); }

 private:
  bool is_free(const TransferCall& call) const {
    runtime::ConnectionImpl* connection = worker_.find(call.connection());
    return connection == nullptr || !connection->session().holds_replaced_buffers();
  }

  runtime::WorkerImpl& worker_;
  progress::List<TransferCall> calls_;
};

}  // namespace dts::blocking
