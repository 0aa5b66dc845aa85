// Keeps a worker's rows on the board up to date, with no work per operation.
#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "dts/admin/stats/writer.h"
#include "dts/worker/connection.h"

namespace dts::runtime {

class Bulletin {
 public:
  Bulletin(Site& site, std::unique_ptr<board::Writer> writer);

  std::uint32_t worker() const { return writer_->worker(); }
  // When the operator's pin ends.
  void set_pin_until(TimePoint until) { pin_until_ = until; }

  // As in Onlooker.
  void on_tended(Connection& connection, bool news);
  void on_gone(Connection& connection);

 private:
  struct Entry {
    board::Writer::Row row;
    TimePoint published_at;
    std::uint64_t activity = 0;
    Condition condition = Condition::kHealthy;
    bool moving = false;  // Its row shows a rate, which must be seen to fall to zero.
  };

  void publish(Connection& connection, Entry& entry);
  void on_timer();

  Site& site_;
  std::unique_ptr<board::Writer> writer_;
  std::unordered_map<Connection*, Entry> entries_;
  std::unordered_set<Connection*> warm_;  // Those that may have changed since they were published.
  TimePoint pin_until_ = kNever;
  Timer timer_;
};

}  // namespace dts::runtime
