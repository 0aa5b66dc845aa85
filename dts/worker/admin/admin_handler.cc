#include "dts/worker/admin/admin_handler.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "base/interfaces.h"
#include "base/log.h"
#include "base/out_of_memory.h"
#include "dts/admin/stats/drains.h"

namespace dts::runtime {
namespace {

using Kind = control::Request::Kind;

constexpr Duration kDrainCheckInterval = std::chrono::milliseconds(500);

// The operator's latest pin, so that a worker that is made later keeps to it.
struct StandingPin {
  std::string path;
  TimePoint until{};
};

// Never destroyed, because workers may outlive main(). The caller holds lock_process().
StandingPin& standing_pin() {
  static auto* const kPin = new StandingPin;
  return *kPin;
}

}  // namespace

AdminHandler::AdminHandler(WorkerResources& resources)
    : resources_(resources),
      hold_(resources.reactor(), [this] { pin({}, kNever, "the hold has ended"); }),
      drain_check_(resources.reactor(), [this] { check_drains(); }) {
  static std::atomic<bool> warned = false;
  if (const auto opened = open(); !opened && !warned.exchange(true)) {
    log::warning("dts stat, switch and drill cannot reach this process: {}",
                 opened.error().message);
  }
  check_drains();
  auto lock = lock_process();
  const StandingPin standing = standing_pin();
  lock.unlock();
  if (!standing.path.empty() && resources_.now() < standing.until)
    pin(standing.path, standing.until, {});
}

Result<> AdminHandler::open() {
  auto writer = stats::Writer::open();
  if (!writer) return writer.error();
  stats_publisher_.emplace(resources_, std::move(*writer));
  auto server = control::Server::open(resources_.reactor(), stats_publisher_->worker(), *this);
  if (!server) return server.error();
  server_ = std::move(*server);
  return {};
}

void AdminHandler::on_update(ConnectionImpl& connection, bool state_changed) {
  const bool done = if_memory_allows([&] {
    if (connection.connected() && !connections_.contains(connection.id())) {
      apply_pin(connection);
      connection.apply_drains();
      connections_.emplace(connection.id(), &connection);
    }
    if (stats_publisher_) stats_publisher_->on_update(connection, state_changed);
  });
  // The operator's view may lag for lack of memory, but that must not end the connection.
  if (!done) connection.request_update();
}

void AdminHandler::on_gone(ConnectionImpl& connection) {
  connections_.erase(connection.id());
  if (stats_publisher_) stats_publisher_->on_gone(connection);
}

control::Reply AdminHandler::on_request(control::CallerId caller, const control::Request& request) {
  control::Reply reply;
  if (auto answered = answer(caller, request, reply); !answered) reply.error = answered.error();
  return reply;
}

void AdminHandler::on_hang_up(control::CallerId caller) {
  if (caller == drill_caller_) drill_.reset();
}

Result<> AdminHandler::answer(control::CallerId caller, const control::Request& request,
                              control::Reply& reply) {
  if (request.kind == Kind::kList) {
    reply.listing = list();
  } else if (request.kind == Kind::kCheck && request.path.empty()) {
    reply.paths = path_names();
  } else if (request.kind == Kind::kPin) {
    const std::string path = request.path == "auto" ? "" : request.path;
    const TimePoint until =
        path.empty() ? kNever : after(resources_.now(), std::max(request.hold, Duration()));
    reply.count = pin(path, until, "an operator asked");
    const auto lock = lock_process();
    standing_pin().path = path;
    standing_pin().until = until;
  } else if (request.kind == Kind::kEnlist) {
    if (caller == drill_caller_) drill_.reset();
    auto drill = WorkerDrill::begin(resources_, stats_publisher_->worker(), connections_, request);
    if (!drill) return drill.error();
    drill_ = std::move(*drill);
    drill_caller_ = caller;
  } else if (caller == drill_caller_ && drill_ && !drill_->has_lapsed()) {
    return answer_drill(request, reply);
  } else {
    return Error{Errc::kAborted, "the drill has no lease on it, so any faults have been healed"};
  }
  return {};
}

Result<> AdminHandler::answer_drill(const control::Request& request, control::Reply& reply) {
  if (request.kind == Kind::kSample) {
    reply.sample = drill_->sample();
  } else if (request.kind == Kind::kHeal) {
    drill_->heal("their time is up");
  } else {
    const auto count = request.kind == Kind::kCheck ? drill_->check(request.path)
                                                    : drill_->inject(request.path, request.fault);
    if (!count) return count.error();
    reply.count = *count;
  }
  return {};
}

control::Listing AdminHandler::list() const {
  control::Listing listing{.drills_allowed = resources_.config().drills == Permission::kAllow};
  NicLookup nics;
  for (const auto& [id, connection] : connections_) {
    if (!connection->connected()) continue;
    const SessionParams& session_params = connection->session_params();
    control::ConnectionView& view = listing.connections.emplace_back(
        control::ConnectionView{{stats_publisher_->worker(), static_cast<std::uint64_t>(id)},
                                session_params.peer.to_string(),
                                connection->info().path});
    for (const Path& path : session_params.paths) {
      const bool healthy = is_healthy(connection->session(), view.paths.size(), resources_.now());
      view.paths.push_back({path.name, nics.interface_of(path, resources_.now()), healthy});
    }
  }
  return listing;
}

// An end with no paths in its config takes the names that its peers give them.
std::vector<std::string> AdminHandler::path_names() const {
  std::set<std::string> names;
  for (const PathConfig& path : resources_.context().paths) names.insert(path.name);
  for (const auto& [id, connection] : connections_) {
    for (const Path& path : connection->session_params().paths) names.insert(path.name);
  }
  return {names.begin(), names.end()};
}

// An empty path ends the pin.
std::size_t AdminHandler::pin(const std::string& path, TimePoint until, std::string_view why) {
  pin_ = path;
  hold_.arm(until);
  if (stats_publisher_) stats_publisher_->set_pin_until(until);
  std::size_t count = 0;
  for (const auto& [id, connection] : connections_) {
    if (!connection->connected()) continue;
    // A connection that this pin does not apply to is unpinned even if this end never pinned it,
    // because the peer's operator may have.
    const bool pinned = apply_pin(*connection);
    if (!pinned) connection->make_path_override().value()->set_operator_pin(std::nullopt);
    count += pinned || path.empty() ? 1 : 0;
  }
  if (count != 0) {
    log::warning("{}: {} (connections: {})",
                 path.empty() ? "unpinned" : "pinned to " + log::printable(path), why, count);
  }
  return count;
}

// The worker looks for itself, so that a drain also reaches processes that root cannot see.
void AdminHandler::check_drains() {
  drain_check_.arm(resources_.now() + kDrainCheckInterval);
  if_memory_allows([this] {
    const auto drained = stats::read_drains(stats_publisher_ ? stats_publisher_->directory() : "");
    if (!drained || *drained == resources_.drained()) return;
    const std::string names = fmt::format("{}", fmt::join(*drained, ", "));
    log::warning("drained: {}", names.empty() ? "none" : log::printable(names));
    resources_.set_drained(*drained);
    for (const auto& [id, connection] : connections_) connection->apply_drains();
  });
}

bool AdminHandler::apply_pin(ConnectionImpl& connection) const {
  const auto path =
      pin_.empty() ? std::nullopt : find_path(connection.session_params().paths, pin_);
  if (path) connection.make_path_override().value()->set_operator_pin(path);
  return path.has_value();
}

}  // namespace dts::runtime
