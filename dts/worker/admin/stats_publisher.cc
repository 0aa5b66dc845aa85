#include "dts/worker/admin/stats_publisher.h"

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

// How stale an idle connection's round trips, and its standbys' problems, may be.
constexpr Duration kIdleInterval = std::chrono::seconds(2);

// Grows whenever the connection does anything for its application.
std::uint64_t activity_of(const core::Session& session) {
  return session.counters().operations + session.bytes_moved();
}

}  // namespace

StatsPublisher::StatsPublisher(WorkerResources& resources, std::unique_ptr<stats::Writer> writer)
    : resources_(resources),
      writer_(std::move(writer)),
      timer_(resources.reactor(), [this] { on_timer(); }) {
  on_timer();
}

void StatsPublisher::on_update(ConnectionImpl& connection, bool state_changed) {
  Entry& entry = entries_[&connection];
  const bool added = !entry.row;
  if (added) entry.row = writer_->add(static_cast<std::uint64_t>(connection.id()));
  // Publish at once, so that a process that then gets stuck shows its last state.
  if (added || state_changed) publish(connection, entry);
  maybe_changed_.insert(&connection);
}

void StatsPublisher::on_gone(ConnectionImpl& connection) {
  auto entry = entries_.extract(&connection);
  if (!entry || !entry.mapped().row) return;
  if_memory_allows([&] { publish(connection, entry.mapped()); });
  writer_->remove(*entry.mapped().row);
  maybe_changed_.erase(&connection);
}

void StatsPublisher::publish(ConnectionImpl& connection, Entry& entry) {
  const ConnectionInfo info = connection.info();
  stats::Extras extras{.bytes_moved = connection.session().bytes_moved()};
  if (const PathOverride* path_override = connection.path_override()) {
    extras.pin = path_override->pinned();
    if (path_override->has_operator_pin()) extras.pin_until = pin_until_;
  }
  if (const ConnectionDrill* drill = connection.drill()) extras.fault = drill->description();
  writer_->publish(*entry.row, info, extras, resources_.now());
  entry = {entry.row, resources_.now(), activity_of(connection.session()), info.condition,
           info.bytes_per_s != 0 || std::ranges::any_of(info.paths, &PathInfo::share)};
}

void StatsPublisher::publish_keys() {
  const KeyRing* const ring = resources_.context().keys.get();
  if (ring == nullptr || std::exchange(published_keys_, ring->state()) == published_keys_) return;
  stats::KeyStatus status{.is_stale = !published_keys_->problem.empty()};
  static_assert(kKeysMax <= std::tuple_size_v<decltype(status.ids)>);
  std::ranges::transform(published_keys_->keys, status.ids.begin(), key_id);
  writer_->set_keys(status);
}

void StatsPublisher::on_timer() {
  static_assert(stats::kPublishInterval <= stats::kBeatInterval);
  timer_.arm(resources_.now() + stats::kPublishInterval);
  writer_->beat(resources_.now());
  publish_keys();
  std::erase_if(maybe_changed_, [this](ConnectionImpl* connection) {
    Entry& entry = entries_.at(connection);
    const core::Session& session = connection->session();
    const bool active = entry.activity != activity_of(session);
    if (active || entry.moving || entry.condition != session.condition() ||
        resources_.now() - entry.published_at >= kIdleInterval) {
      publish(*connection, entry);
    }
    if (active || entry.moving) return false;
    connection->request_update();
    return true;
  });
}

}  // namespace dts::runtime
