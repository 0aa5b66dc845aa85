#include "dts/worker/admin/worker_drill.h"

#include <mutex>
#include <utility>

#include "base/log.h"

namespace dts::runtime {
namespace {

// Allows one drill at a time in a process, whichever contexts its workers belong to. All workers of
// that drill hold the lock with the same token. Any thread may call.
class DrillLock {
 public:
  Result<> acquire(std::uint64_t token, const std::string& name) {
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
DrillLock& drill_lock() {
  static auto* const kLock = new DrillLock;
  return *kLock;
}

}  // namespace

Result<std::unique_ptr<WorkerDrill>> WorkerDrill::begin(WorkerResources& resources,
                                                        std::uint32_t worker,
                                                        const Connections& connections,
                                                        const control::Request& request) {
  Connections chosen;
  for (const control::DrillTarget& target : request.subjects) {
    const auto found = connections.find(ConnectionId{target.id});
    if (target.worker != worker || found == connections.end()) continue;
    if (resources.config().drills != Permission::kAllow) {
      return Error{Errc::kNoPermission, "its config does not say `drills: allow`"};
    }
    if (found->second->connected()) chosen.insert(*found);
  }
  const std::string name = log::printable(request.drill);
  std::unique_ptr<WorkerDrill> drill(new WorkerDrill(resources, connections, name));
  if (auto acquired = drill_lock().acquire(request.token, name); !acquired) return acquired.error();
  drill->holds_lock_ = true;

  for (const auto& [id, connection] : chosen) {
    drill->enlisted_.push_back(id);
    connection->begin_drill({worker, static_cast<std::uint64_t>(id)}, drill->sample_);
  }
  if (!chosen.empty()) log::info("drill \"{}\": watching (connections: {})", name, chosen.size());
  return drill;
}

WorkerDrill::WorkerDrill(WorkerResources& resources, const Connections& connections,
                         std::string name)
    : resources_(resources),
      connections_(connections),
      name_(std::move(name)),
      lease_(resources.reactor(), [this] { end("its lease has lapsed"); }) {
  lease_.arm(resources_.now() + control::kLease);
}

WorkerDrill::~WorkerDrill() { end("the drill has gone"); }

template <typename Visitor>
void WorkerDrill::for_each_drill(Visitor visitor) const {
  for (const ConnectionId id : enlisted_) {
    const auto found = connections_.find(id);
    if (found == connections_.end() || found->second->drill() == nullptr) continue;
    visitor(*found->second, *found->second->drill());
  }
}

Result<std::size_t> WorkerDrill::check(std::string_view path) const {
  Result<std::size_t> count = 0;
  for_each_drill([&](const ConnectionImpl& connection, const ConnectionDrill& drill) {
    const auto index = find_path(connection.session_params().paths, path);
    if (!count || !index || !connection.connected()) return;
    ++*count;
    if (drill.has_other_healthy_path(*index)) return;
    count = Error{Errc::kNoPath, fmt::format("{} is the last healthy path of its connection to {}",
                                             path, connection.session_params().peer.to_string())};
  });
  return count;
}

Result<std::size_t> WorkerDrill::inject(std::string_view path, const transport::Fault& fault) {
  if (auto valid = fault.validate(); !valid) return valid.error();
  auto count = check(path);
  if (!count || *count == 0) return count;
  log::warning("drill \"{}\": {} on {} (connections: {})", name_, fault.name(), path, *count);
  faulted_ = true;
  for_each_drill([&](const ConnectionImpl& connection, ConnectionDrill& drill) {
    const auto index = find_path(connection.session_params().paths, path);
    if (index && connection.connected()) drill.inject(*index, fault);
  });
  return count;
}

void WorkerDrill::heal(std::string_view why) {
  if (!std::exchange(faulted_, false)) return;
  log::warning("drill \"{}\": faults healed: {}", name_, why);
  for_each_drill([](const ConnectionImpl&, ConnectionDrill& drill) { drill.heal(); });
}

control::Sample WorkerDrill::sample() {
  lease_.arm(resources_.now() + control::kLease);
  for_each_drill([](const ConnectionImpl&, ConnectionDrill& drill) { drill.observe(); });
  if (!sample_.rescue.empty()) heal(sample_.rescue);
  return std::exchange(sample_, {});
}

void WorkerDrill::end(std::string_view why) {
  if (!std::exchange(holds_lock_, false)) return;
  heal(why);
  for_each_drill([](const ConnectionImpl&, ConnectionDrill& drill) { drill.detach(); });
  enlisted_.clear();
  drill_lock().release();
}

}  // namespace dts::runtime
