// The server's end of one load: events in, operations out, and no I/O of its own.
#pragma once

#include <vector>

#include "dts/event.h"
#include "tools/cli/load/arena.h"
#include "tools/cli/load/outbox.h"
#include "tools/cli/load/protocol.h"

namespace dts::load {

// Receives, verifies and echoes the items of one connection, and answers Finish with a Tally. The
// server owns one for each client, along with the arena and the outbox that it borrows, and calls
// it on the worker's thread.
class Target {
 public:
  static std::size_t arena_bytes(const Workload& workload);

  Target(const Workload& workload, const Arena& arena, Outbox& outbox);
  Target(const Target&) = delete;

  // Takes kDone, kMessage and kNotice. An error means that the connection is of no more use.
  Result<> on_event(const Event& event);
  // Tells the client which notice slots it may reuse. Call it after each batch of events.
  void release();

  const Faults& faults() const { return faults_; }

 private:
  enum class Phase { kLoaded, kFinishing, kFinished };

  Result<> on_message(std::size_t slot, std::size_t size);
  Result<> on_notice(std::uint32_t notice);
  void check_marker(std::uint64_t item);
  void send_tally(const Finish& finish);
  void post_receive(std::size_t slot);
  std::size_t slot_at(std::size_t slot) const;

  const Workload workload_;
  const Arena& arena_;
  Outbox& outbox_;
  Phase phase_ = Phase::kLoaded;
  Faults faults_;
  SequenceCheck items_{faults_};
  std::vector<std::size_t> marked_;  // For each notice slot, the length of its marker.
  Release last_release_;             // Its number is the count of those sent.
  bool release_pending_ = false;
};

}  // namespace dts::load
