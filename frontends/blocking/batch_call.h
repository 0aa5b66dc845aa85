// Several operations of any kind as one call.
#pragma once

#include <optional>
#include <vector>

#include "frontends/blocking/connection_calls.h"

namespace dts::blocking {

// Keeps its own copy of the operations. Receives are ordered apart from the others, so it is made
// of two calls. Its error is that of the first operation that failed.
class BatchCall final : public Call, private Call::Observer {
 public:
  // Names the first misuse.
  static Result<> check(std::span<const Operation> operations);

  // The operations must have passed check(). It needs no lock.
  BatchCall(ConnectionCalls& connection, std::span<const Operation> operations);

  bool has_only_receives() const { return !others_; }
  // Only once it has finished. Then it needs no lock.
  std::vector<Event>& results() { return results_; }

 private:
  void begin() override;
  void withdraw(progress::Lock& lock, Errc why) override;
  void on_finished() override;
  Error first_failure() const;

  std::vector<Operation> operations_;  // The receives come last.
  std::vector<Buffer> lists_;
  std::vector<Event> results_;
  std::optional<OperationCall> others_;
  std::optional<ReceiveCall> receives_;
  std::size_t unfinished_ = 0;
  Errc given_up_for_ = Errc::kOk;
};

}  // namespace dts::blocking
