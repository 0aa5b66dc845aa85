#include "dts/worker/admin/connection_drill.h"

#include <algorithm>
#include <span>
#include <utility>

#include "transports/fault/faulty_link.h"

namespace dts::runtime {
namespace {

using transport::Fault;
using transport::FaultyLink;

// Traffic seen this recently counts as still flowing when a fault begins. A peer's pings report its
// direct transfers more often than this.
constexpr Duration kRecent = std::chrono::milliseconds(150);
constexpr Duration kSilenceMax = std::chrono::seconds(2);

bool cuts(const std::optional<Fault>& fault) {
  return fault && fault->kind != Fault::Kind::kDelay && fault->kind != Fault::Kind::kThrottle;
}

FaultyLink* injector_of(const core::Session& session, std::size_t index) {
  if (!session.has_link(index)) return nullptr;
  return dynamic_cast<FaultyLink*>(session.link(index)->wire.get());
}

}  // namespace

bool is_healthy(const core::Session& session, std::size_t index, TimePoint now) {
  if (!session.has_link(index) || session.suspended()) return false;
  return session.link(index) == session.active() || session.detector().ready(index, now);
}

ConnectionDrill::ConnectionDrill(Reactor& reactor, core::Session& session, std::vector<Path>& paths,
                                 const SwitchHistory& history, control::DrillTarget target,
                                 control::Sample& sample, std::function<void()> on_change)
    : reactor_(reactor),
      session_(session),
      paths_(paths),
      history_(history),
      target_(target),
      sample_(&sample),
      on_change_(std::move(on_change)),
      active_faults_(paths.size()),
      metrics_(reading()),
      switches_seen_(history.switch_count()),
      own_bytes_(session.counters().bytes_moved),
      flap_timer_(reactor, [this] { update_faults(); }) {
  for (std::size_t index = 0; index < paths.size(); ++index) {
    striped_bytes_[index] = session.striped_bytes(index);
  }
}

bool ConnectionDrill::has_other_healthy_path(std::size_t index) const {
  for (std::size_t other = 0; other < paths_.size(); ++other) {
    if (other != index && !active_faults_[other].fault &&
        is_healthy(session_, other, reactor_.now())) {
      return true;
    }
  }
  return false;
}

void ConnectionDrill::inject(std::size_t index, const Fault& fault) {
  active_faults_[index].fault = fault;
  active_faults_[index].since = reactor_.now();
  update_faults();
}

void ConnectionDrill::heal() {
  for (ActiveFault& active_fault : active_faults_) active_fault.fault.reset();
  update_faults();
}

void ConnectionDrill::detach() {
  sample_ = nullptr;
  heal();
}

bool ConnectionDrill::is_over() const {
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    if (injector_of(session_, index) != nullptr) return false;
  }
  return sample_ == nullptr;
}

void ConnectionDrill::update_faults() {
  const TimePoint now = reactor_.now();
  TimePoint next = kNever;
  description_.clear();
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    auto& [fault, since, present] = active_faults_[index];
    present = fault;
    if (fault) {
      description_.append(description_.empty() ? "" : ", ").append(fault->name());
      description_.append(" on ").append(paths_[index].name);
    }
    if (fault && fault->kind == Fault::Kind::kFlap) {
      const Duration phase = (now - since) % (fault->down + fault->up);
      const bool down = phase < fault->down;
      present = down ? std::optional(Fault{Fault::Kind::kBlackhole}) : std::nullopt;
      next = std::min(next, now - phase + fault->down + (down ? Duration() : fault->up));
    }
    paths_[index].cut = cuts(present);
    wrap_link(index, true);
  }
  flap_timer_.arm(next);
  if (sample_ != nullptr) count_hit();
  on_change_();
}

// A link is wrapped in a FaultyLink only while it has a fault or data held back by one, so at other
// times the drill costs it nothing.
void ConnectionDrill::wrap_link(std::size_t index, bool changed) {
  const std::optional<Fault>& fault = active_faults_[index].present;
  FaultyLink* injector = injector_of(session_, index);
  if (injector == nullptr && (!fault || !session_.has_link(index))) return;
  session_.wrap_link(index,
                     [&](std::unique_ptr<transport::Link>& link, transport::LinkHandler& handler) {
                       if (injector == nullptr) {
                         link = std::make_unique<FaultyLink>(reactor_, std::move(link), handler);
                         injector = static_cast<FaultyLink*>(link.get());
                         changed = true;
                       }
                       if (changed) injector->set_fault(fault ? &*fault : nullptr);
                       if (injector->is_finished()) link = injector->take_inner();
                     });
}

DrillMetrics::Reading ConnectionDrill::reading() const {
  const core::Counters counters = session_.counters();
  return {counters.posted, counters.retired, session_.bytes_moved(),
          session_.waiting() || (cut_off_ && session_.peer_busy())};
}

void ConnectionDrill::before_post() {
  reactor_.update_now();
  metrics_.before_post(reactor_.now(), session_.counters().posted);
}

void ConnectionDrill::observe() {
  for (std::size_t index = 0; index < paths_.size(); ++index) wrap_link(index, false);
  if (sample_ == nullptr) return;
  count_switches();
  count_striped_bytes();
  count_hit();
  metrics_.read(reactor_.now(), reading(), *sample_);
  if (!session_.ending()) return heal_if_no_path_left();
  if (sample_->ends.size() < control::kSampledEventsMax) {
    sample_->ends.push_back({target_, reactor_.now(), session_.error().message});
  }
  detach();
}

void ConnectionDrill::count_hit() {
  const TimePoint now = reactor_.now();
  // A fault on a path that is striping meets the traffic too.
  std::size_t path = history_.path().value_or(0);
  for (std::size_t index = 0; index < paths_.size() && !active_faults_[path].present; ++index) {
    if (session_.is_striping_over(index) && active_faults_[index].present) path = index;
  }
  const std::optional<Fault>& fault = active_faults_[path].present;
  const std::uint64_t own_bytes = session_.counters().bytes_moved;
  const bool moved_here = std::exchange(own_bytes_, own_bytes) != own_bytes;
  // The peer's direct transfers never pass this end's software, so only a cut reaches them.
  const bool has_traffic =
      session_.waiting() || moved_here || (cuts(fault) && metrics_.moved_since(now - kRecent));
  if (cuts(fault)) cut_at_ = now;
  // Work that the peer began during a cut becomes visible only afterwards, on the new path.
  if (has_traffic && (fault || now < cut_at_ + kRecent)) ++sample_->hits;
  cut_off_ = cuts(fault) && fault->kind != Fault::Kind::kDropAcks && (cut_off_ || has_traffic);
}

void ConnectionDrill::count_striped_bytes() {
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    const std::uint64_t total = session_.striped_bytes(index);
    const std::uint64_t fresh = total - std::exchange(striped_bytes_[index], total);
    if (fresh != 0) control::add_striped(sample_->striped, {paths_[index].name, fresh});
  }
}

void ConnectionDrill::count_switches() {
  const std::uint64_t fresh =
      history_.switch_count() - std::exchange(switches_seen_, history_.switch_count());
  sample_->switch_count += fresh;
  const std::span records(history_.switches());
  for (const SwitchRecord& record : records.last(std::min(fresh, records.size()))) {
    if (sample_->switches.size() == control::kSampledEventsMax) break;
    sample_->switches.push_back({target_, record.at, record.from, record.to, record.reason});
  }
}

// A real failure during a drill must not become an outage.
void ConnectionDrill::heal_if_no_path_left() {
  if (description_.empty() || !session_.suspended()) reached_at_ = reactor_.now();
  if (description_.empty()) return;
  // When no path answers, the failure detector drops no link. So a long silence also counts as
  // having lost the last path.
  const bool silent = reactor_.now() - reached_at_ >= kSilenceMax &&
                      session_.condition() == Condition::kUnreachable;
  for (std::size_t index = 0; index < paths_.size() && !silent; ++index) {
    if (!active_faults_[index].fault && session_.has_link(index)) return;
  }
  sample_->rescue = "a connection lost its last healthy path during " + description_;
  heal();
}

}  // namespace dts::runtime
