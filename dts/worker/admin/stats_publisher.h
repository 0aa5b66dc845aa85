// Keeps a worker's rows on the stats file up to date, with no work per operation.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "dts/admin/stats/writer.h"
#include "dts/worker/connection_impl.h"

namespace dts::runtime {

// Publishes a connection at once when its state changes, and on a timer while it moves data. Idle
// connections are left out of the timer's work until they next do something. The AdminHandler owns
// it, and only the worker's thread calls it.
class StatsPublisher {
 public:
  StatsPublisher(WorkerResources& resources, std::unique_ptr<stats::Writer> writer);

  std::uint32_t worker() const { return writer_->worker(); }
  const std::string& directory() const { return writer_->directory(); }
  // When the operator's pin ends.
  void set_pin_until(TimePoint until) { pin_until_ = until; }

  // As in ConnectionObserver.
  void on_update(ConnectionImpl& connection, bool state_changed);
  void on_gone(ConnectionImpl& connection);

 private:
  struct Entry {
    std::optional<stats::Writer::Row> row;  // Empty if adding the row ran out of memory.
    TimePoint published_at;
    std::uint64_t activity = 0;
    Condition condition = Condition::kHealthy;
    bool moving = false;  // Its row shows a rate, which must be seen to fall to zero.
  };

  void publish(ConnectionImpl& connection, Entry& entry);
  void publish_keys();
  void on_timer();

  WorkerResources& resources_;
  std::unique_ptr<stats::Writer> writer_;
  std::unordered_map<ConnectionImpl*, Entry> entries_;
  std::unordered_set<ConnectionImpl*> maybe_changed_;  // The connections that the timer checks.
  std::shared_ptr<const KeyRing::State> published_keys_;
  TimePoint pin_until_ = kNever;
  Timer timer_;
};

}  // namespace dts::runtime
