// Operations on their way to Worker::post(), gathered so that each poll posts one batch.
#pragma once

#include <vector>

#include "dts/worker.h"

namespace dts::load {

inline bool is_completion(const Event& event) {
  return event.kind == Event::Kind::kDone || event.kind == Event::Kind::kMessage ||
         event.kind == Event::Kind::kNotice;
}

inline Error error_of(const Event& event) {
  return {event.status, std::string(to_string(event.status))};
}

// The operations that one connection has yet to post, used on the worker's thread. It needs no
// limit of its own: each user has a fixed number of buffers, with at most one operation on each.
struct Outbox {
  // Kept separately, because either of the connection's queues can be full while the other is not.
  std::vector<Operation> receives;
  std::vector<Operation> operations;

  // Operations that do not fit stay for the next call. If the connection has ended they are
  // dropped, and its kClosed event reports that.
  void post(Worker& worker, ConnectionId connection) {
    for (std::vector<Operation>* batch : {&receives, &operations}) {
      if (batch->empty()) continue;
      const Result<std::size_t> taken = worker.post(connection, *batch);
      batch->erase(batch->begin(), taken ? batch->begin() + *taken : batch->end());
    }
  }
};

}  // namespace dts::load
