#include "dts/worker/admin/desk.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "base/interfaces.h"
#include "base/log.h"
#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

using Kind = control::Request::Kind;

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

Desk::Desk(Site& site)
    : site_(site), hold_(site.reactor(), [this] { pin({}, kNever, "the hold has ended"); }) {
  static std::atomic<bool> warned = false;
  if (const auto opened = open(); !opened && !warned.exchange(true)) {
    log::warning("dts stat, switch and drill cannot reach this process: {}",
                 opened.error().message);
  }
  auto lock = lock_process();
  const StandingPin standing = standing_pin();
  lock.unlock();
  if (!standing.path.empty() && site_.now() < standing.until)
    pin(standing.path, standing.until, {});
}

Result<> Desk::open() {
  auto writer = board::Writer::open();
  if (!writer) return writer.error();
  bulletin_.emplace(site_, std::move(*writer));
  auto server = control::Server::open(site_.reactor(), bulletin_->worker(), *this);
  if (!server) return server.error();
  server_ = std::move(*server);
  return {};
}

void Desk::on_tended(Connection& connection, bool news) try {
  if (connection.connected() && !connections_.contains(connection.id())) {
    apply_pin(connection);
    connections_.emplace(connection.id(), &connection);
  }
  if (bulletin_) bulletin_->on_tended(connection, news);
} catch (const std::bad_alloc&) {
  connection.remind();  // The operator's view may lag, but it must cost no connection.
}

void Desk::on_gone(Connection& connection) {
  connections_.erase(connection.id());
  if (bulletin_) bulletin_->on_gone(connection);
}

control::Reply Desk::on_request(control::CallerId caller, const control::Request& request) {
  control::Reply reply;
  if (auto answered = answer(caller, request, reply); !answered) reply.error = answered.error();
  return reply;
}

void Desk::on_hang_up(control::CallerId caller) {
  if (caller == driller_) drill_.reset();
}

Result<> Desk::answer(control::CallerId caller, const control::Request& request,
                      control::Reply& reply) {
  if (request.kind == Kind::kList) {
    reply.listing = list();
  } else if (request.kind == Kind::kCheck && request.path.empty()) {
    reply.paths = path_names();
  } else if (request.kind == Kind::kPin) {
    const std::string path = request.path == "auto" ? "" : request.path;
    const TimePoint until =
        path.empty() ? kNever : after(site_.now(), std::max(request.hold, Duration()));
    reply.count = pin(path, until, "an operator asked");
    const auto lock = lock_process();
    standing_pin().path = path;
    standing_pin().until = until;
  } else if (request.kind == Kind::kEnlist) {
    if (caller == driller_) drill_.reset();
    auto drill = Drill::begin(site_, bulletin_->worker(), connections_, request);
    if (!drill) return drill.error();
    drill_ = std::move(*drill);
    driller_ = caller;
  } else if (caller == driller_ && drill_ && !drill_->has_lapsed()) {
    return answer_drill(request, reply);
  } else {
    return Error{Errc::kAborted, "the drill has no lease on it, so any faults have been healed"};
  }
  return {};
}

Result<> Desk::answer_drill(const control::Request& request, control::Reply& reply) {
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

control::Listing Desk::list() const {
  control::Listing listing{.drills_allowed = site_.config().drills == Permission::kAllow};
  Nics nics;
  for (const auto& [id, connection] : connections_) {
    if (!connection->connected()) continue;
    const Agreement& agreement = connection->agreement();
    control::ConnectionView& view = listing.connections.emplace_back(
        control::ConnectionView{{bulletin_->worker(), static_cast<std::uint64_t>(id)},
                                agreement.peer.to_string(),
                                connection->info().path});
    for (const Route& route : agreement.routes) {
      const bool healthy = is_healthy(connection->session(), view.paths.size(), site_.now());
      view.paths.push_back({route.name, nics.interface_of(route, site_.now()), healthy});
    }
  }
  return listing;
}

// An end with no paths in its config takes the names that its peers give them.
std::vector<std::string> Desk::path_names() const {
  std::set<std::string> names;
  for (const PathConfig& path : site_.shared().paths) names.insert(path.name);
  for (const auto& [id, connection] : connections_) {
    for (const Route& route : connection->agreement().routes) names.insert(route.name);
  }
  return {names.begin(), names.end()};
}

// An empty path ends the pin.
std::size_t Desk::pin(const std::string& path, TimePoint until, std::string_view why) {
  pin_ = path;
  hold_.arm(until);
  if (bulletin_) bulletin_->set_pin_until(until);
  std::size_t count = 0;
  for (const auto& [id, connection] : connections_) {
    if (!connection->connected()) continue;
    // Even with no pin of its own, since the peer's operator may have set one.
    const bool pinned = apply_pin(*connection);
    if (!pinned) connection->take_helm().value()->overrule(std::nullopt);
    count += pinned || path.empty() ? 1 : 0;
  }
  if (count != 0) {
    log::warning("{}: {} (connections: {})",
                 path.empty() ? "unpinned" : "pinned to " + log::printable(path), why, count);
  }
  return count;
}

bool Desk::apply_pin(Connection& connection) const {
  const auto path = pin_.empty() ? std::nullopt : find_route(connection.agreement().routes, pin_);
  if (path) connection.take_helm().value()->overrule(path);
  return path.has_value();
}

}  // namespace dts::runtime
