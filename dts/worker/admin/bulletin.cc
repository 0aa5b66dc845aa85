#include "dts/worker/admin/bulletin.h"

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

Bulletin::Bulletin(Site& site, std::unique_ptr<board::Writer> writer)
    : site_(site), writer_(std::move(writer)), timer_(site.reactor(), [this] { on_timer(); }) {
  on_timer();
}

void Bulletin::on_tended(Connection& connection, bool news) {
  const auto [entry, added] = entries_.try_emplace(&connection);
  if (added) {
    try {
      entry->second.row = writer_->add(static_cast<std::uint64_t>(connection.id()));
    } catch (const std::bad_alloc&) {
      entries_.erase(entry);
      throw;
    }
  }
  // At once, so that a process that then gets stuck shows its last state.
  if (added || news) publish(connection, entry->second);
  warm_.insert(&connection);
}

void Bulletin::on_gone(Connection& connection) {
  auto entry = entries_.extract(&connection);
  if (!entry) return;
  if_memory_allows([&] { publish(connection, entry.mapped()); });
  writer_->remove(entry.mapped().row);
  warm_.erase(&connection);
}

void Bulletin::publish(Connection& connection, Entry& entry) {
  const ConnectionInfo info = connection.info();
  board::Extras extras{.bytes_moved = connection.session().bytes_moved()};
  if (const Helm* helm = connection.helm()) {
    extras.pin = helm->pinned();
    if (helm->is_overruled()) extras.pin_until = pin_until_;
  }
  if (const Trial* trial = connection.trial()) extras.fault = trial->description();
  writer_->publish(entry.row, info, extras, site_.now());
  entry = {entry.row, site_.now(), activity_of(connection.session()), info.condition,
           info.bytes_per_s != 0};
}

void Bulletin::on_timer() {
  static_assert(board::kPublishInterval <= board::kBeatInterval);
  timer_.arm(site_.now() + board::kPublishInterval);
  writer_->beat(site_.now());
  std::erase_if(warm_, [this](Connection* connection) {
    Entry& entry = entries_.at(connection);
    const core::Session& session = connection->session();
    const bool active = entry.activity != activity_of(session);
    if (active || entry.moving || entry.condition != session.condition() ||
        site_.now() - entry.published_at >= kIdleInterval) {
      publish(*connection, entry);
    }
    if (active || entry.moving) return false;
    connection->remind();
    return true;
  });
}

}  // namespace dts::runtime
