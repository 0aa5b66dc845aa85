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

// Its users bound it: each has a fixed number of buffers, and one operation on each at most.
struct Outbox {
  // Apart, because either queue can be full without the other.
  std::vector<Operation> receives;
  std::vector<Operation> operations;

  // Keeps what finds the connection full. Drops what finds it ended, since kClosed will say so.
  void post(Worker& worker, ConnectionId connection) {
    for (std::vector<Operation>* batch : {&receives, &operations}) {
      if (batch->empty()) continue;
      const Result<std::size_t> taken = worker.post(connection, *batch);
      batch->erase(batch->begin(), taken ? batch->begin() + *taken : batch->end());
    }
  }
};

}  // namespace dts::load
