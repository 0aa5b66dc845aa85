#include "dts/admin/stats/writer.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "base/out_of_memory.h"
#include "dts/admin/stats/record.h"
#include "dts/admin/stats/stats_file.h"

namespace dts::stats {
namespace {

// Raises `counted` to `now`, and returns by how much.
std::uint64_t advance(std::uint64_t& counted, std::uint64_t now) {
  return now > counted ? now - std::exchange(counted, now) : 0;
}

class StatsFileWriter final : public Writer {
 public:
  StatsFileWriter(std::shared_ptr<StatsFile> stats_file, std::uint32_t worker)
      : stats_file_(std::move(stats_file)), worker_(worker), own_row_(stats_file_->take_row()) {
    if (!own_row_) return;
    stats_file_->write(*own_row_, {.at = TimePoint(Clock::now()).time_since_epoch().count(),
                                   .worker = worker_,
                                   .kind = layout::Kind::kWorker});
  }

  ~StatsFileWriter() override {
    for (Row row = 0; row < entries_.size(); ++row) remove(row);
    if (own_row_) stats_file_->give_back(*own_row_);
  }

  std::uint32_t worker() const override { return worker_; }

  void beat(TimePoint now) override {
    if (own_row_) stats_file_->stamp(*own_row_, now.time_since_epoch().count());
  }

  void set_keys(const KeyStatus& keys) override { stats_file_->set_keys(keys); }
  const std::string& directory() const override { return stats_file_->directory(); }

  Row add(std::uint64_t connection) override {
    if (vacant_.empty()) {
      entries_.emplace_back();
      vacant_.reserve(entries_.capacity());  // So that remove() needs no memory.
      vacant_.push_back(static_cast<Row>(entries_.size() - 1));
    }
    const Row row = vacant_.back();
    entries_[row] = Entry{connection, stats_file_->take_row()};
    vacant_.pop_back();
    stats_file_->add({.opened = 1});
    if_memory_allows([&] { publish(row, {}, {}, Clock::now()); });
    return row;
  }

  void publish(Row row, const ConnectionInfo& info, const Extras& extras, TimePoint now) override {
    Entry& entry = entries_.at(row).value();
    Totals growth{.failed = advance(entry.failed, info.error.code != Errc::kOk),
                  .operations = advance(entry.operations, info.operations),
                  .bytes = advance(entry.bytes, extras.bytes_moved)};
    const std::uint64_t switches = advance(entry.switches, info.switch_count);
    const std::size_t known = std::min<std::uint64_t>(switches, info.switches.size());
    for (const SwitchRecord& record : std::span(info.switches).last(known)) {
      ++growth.switches[cause_of(record.reason)];
      stats_file_->add_stall(record.stall);
    }
    for (std::size_t i = 0; i < std::min(info.paths.size(), kPathsMax); ++i) {
      stats_file_->add_bytes(info.paths[i].name, advance(entry.path_bytes[i], info.paths[i].bytes));
    }
    growth.switches.back() += switches - known;
    stats_file_->add(growth);
    if (entry.shown) {
      stats_file_->write(*entry.shown, encode(worker_, entry.connection, info, extras, now));
    }
  }

  void remove(Row row) override {
    std::optional<Entry>& entry = entries_.at(row);
    if (!entry) return;
    stats_file_->add({.closed = 1});
    if (entry->shown) stats_file_->give_back(*entry->shown);
    entry.reset();
    vacant_.push_back(row);
  }

 private:
  struct Entry {
    std::uint64_t connection = 0;
    std::optional<std::uint32_t> shown;  // Its row of the stats file, if there was room.
    // What the totals already hold of it.
    std::uint64_t failed = 0;
    std::uint64_t operations = 0;
    std::uint64_t bytes = 0;
    std::uint64_t switches = 0;
    std::array<std::uint64_t, kPathsMax> path_bytes{};
  };

  const std::shared_ptr<StatsFile> stats_file_;
  const std::uint32_t worker_;
  const std::optional<std::uint32_t> own_row_;
  std::vector<std::optional<Entry>> entries_;  // By Row.
  std::vector<Row> vacant_;
};

}  // namespace

Result<std::unique_ptr<Writer>> Writer::open() {
  static std::atomic<std::uint32_t> workers{0};
  Result<std::shared_ptr<StatsFile>> stats_file = StatsFile::of_process();
  if (!stats_file) return stats_file.error();
  return std::unique_ptr<Writer>(
      std::make_unique<StatsFileWriter>(std::move(*stats_file), workers++));
}

}  // namespace dts::stats
