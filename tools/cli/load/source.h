// The client's end of one load: events in, operations out, and no I/O or clock of its own.
#pragma once

#include <vector>

#include "base/time.h"
#include "dts/event.h"
#include "tools/cli/load/arena.h"
#include "tools/cli/load/histogram.h"
#include "tools/cli/load/outbox.h"
#include "tools/cli/load/protocol.h"

namespace dts::load {

// What the sources of one run add up together.
struct Totals {
  std::uint64_t ops = 0;
  std::uint64_t bytes = 0;
  Histogram latency;
  Faults faults;
};

// Chooses the operations of one connection, puts them in the outbox, and verifies and times their
// completions. A Flow owns it, along with the arena and the outbox that it borrows, and calls it on
// the worker's thread.
class Source {
 public:
  static std::size_t arena_bytes(const Workload& workload);

  Source(const Workload& workload, const Arena& arena, const RemoteSlice& remote, Outbox& outbox,
         Totals& totals);
  Source(const Source&) = delete;

  // Takes kDone, kMessage and kNotice. An error means that the load cannot go on.
  Result<> on_event(const Event& event, TimePoint now);
  // Tops the load up to its depth, or winds it down. Call it after each batch of events.
  void refill(TimePoint now);
  void stop() { stopping_ = true; }

  std::uint64_t completed() const { return completed_; }
  // Everything has completed, and the server's tally is in the totals.
  bool finished() const { return phase_ == Phase::kFinished; }

 private:
  enum class Phase { kLoaded, kFinishing, kFinished };
  enum class Step { kSend, kNoticeWrite, kPlainWrite, kRead, kAdd, kSwap };

  // One operation in flight. Operation n has entry n % depth, since operations complete in order.
  struct InFlight {
    Step step = Step::kSend;
    TimePoint posted_at;
    std::size_t size = 0;
    std::size_t slot = 0;     // Of a read.
    std::uint64_t value = 0;  // The pattern that a read, or the word that a swap, expects.
  };
  struct PlainSlot {
    std::optional<std::uint64_t> pattern;  // Of the last write posted.
    bool unread = false;
    std::uint32_t reads_pending = 0;
  };

  std::optional<Step> choose(std::size_t& slot);
  void post(Step step, std::size_t slot, TimePoint now);
  Operation describe(InFlight& entry);
  void finish();
  void on_done(const Event& event, TimePoint now);
  Result<> on_message(ByteView bytes, TimePoint now);
  void complete(TimePoint now);
  void post_receive(std::size_t index);
  std::size_t buffer_at(std::uint64_t operation, Step step) const;

  const Workload workload_;
  const Arena& arena_;
  const RemoteSlice remote_;
  Outbox& outbox_;
  Totals& totals_;
  Phase phase_ = Phase::kLoaded;
  bool stopping_ = false;

  std::vector<InFlight> in_flight_;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t echoes_ = 0;
  int round_trip_halves_ = 0;  // A round trip is over when both its send and its echo are.

  std::uint64_t items_ = 0;
  std::uint64_t released_ = 0;
  std::vector<PlainSlot> plain_;
  std::size_t last_written_ = 0;
  std::uint64_t plain_writes_ = 0;
  std::uint64_t swaps_ = 0;

  SequenceCheck replies_{totals_.faults};  // Echoes or releases; no workload has both.
  WordCheck add_word_{totals_.faults};
  WordCheck swap_word_{totals_.faults};
};

}  // namespace dts::load
