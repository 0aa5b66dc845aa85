// One connection's receiving side.
#pragma once

#include "dts/engine.h"
#include "frontends/blocking/calls.h"

namespace dts::blocking {

// Gives a connection's messages to the callers of receive(), in order. It takes a message from the
// worker only while a caller waits, and holds one at most, so a peer that sends too much meets the
// connection's own backpressure. PendingCalls owns it, and only the engine's thread calls it.
class ReceiveWaiters {
 public:
  struct ReceiveOptions {
    std::size_t bytes_max = 0;
    bool skip_empty = false;  // Drops notices and messages of no bytes.
  };

  ReceiveWaiters(Worker& worker, ConnectionId connection, Timers& timers)
      : worker_(worker), connection_(connection), waiters_(timers) {}

  void receive(ReceiveOptions options, Deadline deadline, Callback<Message> done);
  void on_event(const Event& event);  // kMessage or kNotice.
  // What callers get from now on, once they have had the message that is held.
  void end(Error why);
  void drop_held() { held_.reset(); }

 private:
  // A message up to this size needs no second receive.
  static constexpr std::size_t kGuessBytes = 1024;

  void serve();
  Result<> post();

  Worker& worker_;
  ConnectionId connection_;
  Waiters<Message, ReceiveOptions> waiters_;
  std::shared_ptr<std::byte[]> receive_buffer_;  // Set while a receive is posted.
  std::optional<Message> held_;
  std::optional<std::size_t> next_size_;  // Of the message that is held or was too long.
  bool exhausted_ = false;                // Nothing more will come; end() will say why.
  std::optional<Error> end_;
};

}  // namespace dts::blocking
