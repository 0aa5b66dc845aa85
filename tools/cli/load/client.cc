#include "tools/cli/load/client.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>

#include "base/units.h"
#include "tools/cli/load/flow.h"
#include "tools/cli/load/stall_meter.h"

namespace dts::load {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTick = 50ms;  // How soon a sleeping client sees `stop`.
constexpr Duration kProgressInterval = 250ms;
constexpr std::size_t kSetUpsMax = 32;  // At once, so that they do not flood the server's port.
// The wait for the close is short: the results are already in, and the server's process may be
// stopped.
constexpr Duration kCloseWait = 1s;

// One connection, and the measurements that Run keeps for it.
struct MeteredFlow {
  MeteredFlow(const Flow::Shared& shared, ConnectionId id, const Workload& workload,
              std::size_t position)
      : flow(shared, id, workload), index(position) {}

  Flow flow;
  std::size_t index;
  StallMeter stalls;
  std::uint64_t completed_seen = 0;
  std::uint64_t switches_seen = 0;
  std::uint64_t direct_bytes_before = 0;
  std::vector<std::size_t> unmeasured;  // Switches in the report that await a completion.
  bool touched = false;
  bool ended = false;
};

// One run of a load: it owns the worker and the flows, polls them, and builds the Report. It lives
// for one call of run_load(), on the caller's thread.
class Run {
 public:
  Run(const Context& context, const ClientOptions& options, const std::atomic<bool>& stop,
      Worker worker)
      : context_(context),
        options_(options),
        stop_(stop),
        // Longer than any of the library's timeouts, whose errors say more than ours.
        timeout_(context.config().connect_timeout + context.config().first_path_wait +
                 context.config().session_timeout),
        worker_(std::move(worker)) {}

  Result<> set_up() {
    std::size_t ready = 0;
    TimePoint deadline = now_ + timeout_;
    while (ready < options_.connections) {
      while (flows_.size() < std::min(options_.connections, ready + kSetUpsMax)) {
        if (Result<> added = add_flow(); !added) return added;
      }
      poll(kNever);
      for (; ready < flows_.size() && flows_[ready].flow.phase() >= Flow::Phase::kReady; ++ready) {
        deadline = now_ + timeout_;
      }
      if (first_error_) return *first_error_;
      if (stop_) return Error{Errc::kAborted, "interrupted before the load began"};
      if (now_ >= deadline) return Error{Errc::kTimedOut, "no answer; is the peer `dts serve`?"};
    }
    return {};
  }

  Report run() {
    start_ = now_ = Clock::now();
    for (MeteredFlow& each : flows_) {
      each.stalls = StallMeter(start_);
      each.switches_seen = each.flow.info().switch_count;
      each.direct_bytes_before = each.flow.info().direct_bytes;
      each.flow.start();
      post_and_account(each);
    }
    const TimePoint end = after(start_, options_.duration);
    while (ended_ < flows_.size() && now_ < end && !stop_.load(std::memory_order_relaxed)) {
      turn(end);
    }
    for (MeteredFlow& each : flows_) {
      each.flow.stop();
      post_and_account(each);
    }
    while (ended_ < flows_.size()) turn(kNever);
    summarise();
    close();
    return std::move(report_);
  }

 private:
  Result<> add_flow() {
    const Result<ConnectionId> id = worker_.connect(options_.addresses);
    if (!id) return id.error();
    Workload workload = options_.workload;
    workload.seed = scramble(workload.seed, flows_.size());
    MeteredFlow& added = flows_.emplace_back(Flow::Shared{context_, worker_, *totals_}, *id,
                                             workload, flows_.size());
    by_id_[*id] = &added;
    added.flow.post(now_);
    return {};
  }

  void poll(TimePoint until) {
    const Duration wait = options_.busy_poll ? 0s : std::clamp<Duration>(until - now_, 0s, kTick);
    const std::span<const Event> events = worker_.poll(wait);
    now_ = Clock::now();
    for (const Event& event : events) {
      MeteredFlow& each = *by_id_.at(event.connection);
      each.flow.on_event(event, now_);
      if (event.kind == Event::Kind::kPathChanged && !each.ended) note_switches(each);
      if (!std::exchange(each.touched, true)) touched_.push_back(&each);
    }
    for (MeteredFlow* each : touched_) post_and_account(*each);
    touched_.clear();
  }

  // Posts a flow's next batch, and takes note of what it has done since the last.
  void post_and_account(MeteredFlow& each) {
    each.touched = false;
    each.flow.post(now_);
    if (each.ended) return;
    each.ended = each.flow.phase() == Flow::Phase::kEnded;
    const bool completed =
        std::exchange(each.completed_seen, each.flow.completed()) != each.flow.completed();
    // The end of a flow also ends a stall, if the flow failed or a switch delayed its end.
    if (completed || (each.ended && (each.flow.error() || !each.unmeasured.empty()))) {
      each.stalls.on_completion(now_);
      for (const std::size_t index : each.unmeasured) {
        report_.switches[index].stall = each.stalls.recent();
      }
      each.unmeasured.clear();
    }
    if (!each.ended) return;
    ++ended_;
    if (each.flow.error()) {
      ++report_.errors;
      if (!first_error_) first_error_ = each.flow.error();
    }
  }

  void note_switches(MeteredFlow& each) {
    if (each.flow.phase() != Flow::Phase::kLoaded) return;
    const ConnectionInfo& info = each.flow.info();
    const std::uint64_t fresh =
        info.switch_count - std::exchange(each.switches_seen, info.switch_count);
    report_.switch_count += fresh;
    for (const SwitchRecord& record :
         std::span(info.switches).last(std::min(fresh, info.switches.size()))) {
      if (report_.switches.size() == kSwitchesListedMax) break;
      each.unmeasured.push_back(report_.switches.size());
      report_.switches.push_back(
          {record.at - start_, each.index, record.from, record.to, record.reason, totals_->ops});
    }
  }

  void turn(TimePoint until) {
    if (!timed_ && *options_.timed) {
      timed_ = true;
      for (MeteredFlow& each : flows_) each.stalls = StallMeter(each.stalls.last());
    }
    poll(until);
    if (now_ < progress_at_) return;
    if (totals_->ops != 0) {
      progress_at_ = now_ + kProgressInterval;
      if (options_.on_progress) {
        options_.on_progress({now_ - start_, totals_->ops, typical_connection().path});
      }
    }
    for (MeteredFlow& each : flows_) {
      if (each.ended || now_ - each.stalls.last() < timeout_) continue;
      each.flow.fail(
          {Errc::kTimedOut, "nothing completed for " + config::format_duration(timeout_)});
      post_and_account(each);
    }
  }

  // A connection on the path that most of them use. A sample is enough while the load runs.
  const ConnectionInfo& typical_connection() {
    const std::size_t step = ended_ == flows_.size() ? 1 : flows_.size() / 64 + 1;
    std::map<std::string, std::size_t> users;
    const ConnectionInfo* best = nullptr;
    for (std::size_t i = 0; i < flows_.size(); i += step) {
      const ConnectionInfo& info = flows_[i].flow.info();
      const std::size_t count = ++users[info.path];
      if (best == nullptr || count > users[best->path]) best = &info;
    }
    return *best;
  }

  void summarise() {
    report_.began_at = start_;
    report_.elapsed = now_ - start_;
    report_.ops = totals_->ops;
    report_.bytes = totals_->bytes;
    report_.latency_p50 = totals_->latency.quantile(0.5);
    report_.latency_p99 = totals_->latency.quantile(0.99);
    report_.latency_max = totals_->latency.max();
    report_.faults = totals_->faults;
    if (first_error_) report_.first_error = first_error_->message;
    const ConnectionInfo& info = typical_connection();
    report_.path = info.path;
    report_.reason = info.reason;
    for (MeteredFlow& each : flows_) {
      report_.stall_max = std::max(report_.stall_max, each.stalls.longest());
      report_.direct_bytes += each.flow.info().direct_bytes - each.direct_bytes_before;
    }
  }

  void close() {
    for (MeteredFlow& each : flows_) {
      each.flow.close();
      post_and_account(each);
    }
    const TimePoint deadline = now_ + kCloseWait;
    for (const MeteredFlow& each : flows_) {
      while (!each.flow.closed() && now_ < deadline) poll(deadline);
    }
  }

  const Context& context_;
  const ClientOptions& options_;
  const std::atomic<bool>& stop_;
  const Duration timeout_;
  const std::unique_ptr<Totals> totals_ = std::make_unique<Totals>();
  std::deque<MeteredFlow> flows_;
  std::unordered_map<ConnectionId, MeteredFlow*> by_id_;
  std::vector<MeteredFlow*> touched_;
  std::size_t ended_ = 0;
  bool timed_ = options_.timed == nullptr;
  std::optional<Error> first_error_;
  TimePoint now_ = Clock::now();
  TimePoint start_;
  TimePoint progress_at_;
  Report report_;
  Worker worker_;  // Dies before the flows, whose buffers it may hold.
};

}  // namespace

Result<Report> run_load(const Context& context, const ClientOptions& options,
                        const std::atomic<bool>& stop) {
  if (const Result<> valid = options.workload.validate(); !valid) return valid.error();
  if (options.connections == 0) return Error{Errc::kInvalidArgument, "a load needs a connection"};
  Result<Worker> worker = Worker::create(context);
  if (!worker) return worker.error();
  Run run(context, options, stop, std::move(*worker));
  if (const Result<> ready = run.set_up(); !ready) return ready.error();
  return run.run();
}

}  // namespace dts::load
