#include "dts/worker/admin/drill.h"

#include <mutex>
#include <utility>

#include "base/log.h"

namespace dts::runtime {
namespace {

// The one drill that a process may be under, whichever contexts its workers belong to.
class Holder {
 public:
  Result<> claim(std::uint64_t token, const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (workers_ != 0 && token != token_) {
      return Error{Errc::kRefused, "the drill \"" + name_ + "\" is running on it already"};
    }
    name_ = name;
    token_ = token;
    ++workers_;
    return {};
  }
  void release() {
    const std::lock_guard lock(mutex_);
    --workers_;
  }

 private:
  std::mutex mutex_;
  std::size_t workers_ = 0;
  std::uint64_t token_ = 0;
  std::string name_;
};

// Never destroyed, because workers may outlive main().
Holder& holder() {
  static auto* const kHolder = new Holder;
  return *kHolder;
}

}  // namespace

Result<std::unique_ptr<Drill>> Drill::begin(Site& site, std::uint32_t worker,
                                            const Connections& connections,
                                            const control::Request& request) {
  Connections chosen;
  for (const control::Subject& subject : request.subjects) {
    const auto found = connections.find(ConnectionId{subject.id});
    if (subject.worker != worker || found == connections.end()) continue;
    if (site.config().drills != Permission::kAllow) {
      return Error{Errc::kNoPermission, "its config does not say `drills: allow`"};
    }
    if (found->second->connected()) chosen.insert(*found);
  }
  const std::string name = log::printable(request.drill);
  std::unique_ptr<Drill> drill(new Drill(site, connections, name));
  if (auto claimed = holder().claim(request.token, name); !claimed) return claimed.error();
  drill->holds_ = true;

  for (const auto& [id, connection] : chosen) {
    drill->enlisted_.push_back(id);
    connection->begin_trial({worker, static_cast<std::uint64_t>(id)}, drill->tally_);
  }
  if (!chosen.empty()) log::info("drill \"{}\": watching (connections: {})", name, chosen.size());
  return drill;
}

Drill::Drill(Site& site, const Connections& connections, std::string name)
    : site_(site),
      connections_(connections),
      name_(std::move(name)),
      lease_(site.reactor(), [this] { end("its lease has lapsed"); }) {
  lease_.arm(site_.now() + control::kLease);
}

Drill::~Drill() { end("the drill has gone"); }

template <typename Visit>
void Drill::for_each_trial(Visit visit) const {
  for (const ConnectionId id : enlisted_) {
    const auto found = connections_.find(id);
    if (found == connections_.end() || found->second->trial() == nullptr) continue;
    visit(*found->second, *found->second->trial());
  }
}

Result<std::size_t> Drill::check(std::string_view path) const {
  Result<std::size_t> count = 0;
  for_each_trial([&](const Connection& connection, const Trial& trial) {
    const auto index = find_route(connection.agreement().routes, path);
    if (!count || !index || !connection.connected()) return;
    ++*count;
    if (trial.can_spare(*index)) return;
    count = Error{Errc::kNoPath, fmt::format("{} is the last healthy path of its connection to {}",
                                             path, connection.agreement().peer.to_string())};
  });
  return count;
}

Result<std::size_t> Drill::inject(std::string_view path, const transport::Fault& fault) {
  if (auto valid = fault.validate(); !valid) return valid.error();
  auto count = check(path);
  if (!count || *count == 0) return count;
  log::warning("drill \"{}\": {} on {} (connections: {})", name_, fault.name(), path, *count);
  faulted_ = true;
  for_each_trial([&](const Connection& connection, Trial& trial) {
    const auto index = find_route(connection.agreement().routes, path);
    if (index && connection.connected()) trial.inject(*index, fault);
  });
  return count;
}

void Drill::heal(std::string_view why) {
  if (!std::exchange(faulted_, false)) return;
  log::warning("drill \"{}\": faults healed: {}", name_, why);
  for_each_trial([](const Connection&, Trial& trial) { trial.heal(); });
}

control::Sample Drill::sample() {
  lease_.arm(site_.now() + control::kLease);
  for_each_trial([](const Connection&, Trial& trial) { trial.observe(); });
  if (!tally_.rescue.empty()) heal(tally_.rescue);
  return std::exchange(tally_, {});
}

void Drill::end(std::string_view why) {
  if (!std::exchange(holds_, false)) return;
  heal(why);
  for_each_trial([](const Connection&, Trial& trial) { trial.dismiss(); });
  enlisted_.clear();
  holder().release();
}

}  // namespace dts::runtime
