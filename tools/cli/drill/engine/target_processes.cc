#include "tools/cli/drill/engine/target_processes.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "dts/admin/stats/reader.h"
#include "tools/cli/drill/engine/own_load.h"

namespace dts::drill {
namespace {

constexpr std::size_t kNamedMax = 4;  // Processes in one message.

std::string label_of(pid_t pid, std::string_view name) {
  return fmt::format("{} (pid {})", config::excerpt(name), pid);
}

std::string list_some(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < std::min(items.size(), kNamedMax); ++i) {
    text.append(i == 0 ? "" : separator).append(items[i]);
  }
  return items.size() > kNamedMax ? fmt::format("{} and {} more", text, items.size() - kNamedMax)
                                  : text;
}

std::string describe(const LiveTarget& target) {
  std::string text;
  if (!target.process.empty()) text += ", process " + config::quote(target.process);
  if (target.pid) text += fmt::format(", pid {}", *target.pid);
  if (!target.peer.empty()) {
    text += ", peer " + (target.peer.port() == 0 ? target.peer.host() : target.peer.to_string());
  }
  return text.erase(0, 2);
}

}  // namespace

std::string TargetProcesses::TargetProcess::label() const { return label_of(pid, name); }

Error TargetProcesses::TargetProcess::with_name(const Error& error) const {
  return {error.code, config::excerpt(name) + ": " + error.message};
}

Result<> TargetProcesses::add(pid_t pid, const std::string& name, Duration timeout,
                              const std::function<bool(const Address& peer)>& chosen) {
  Result<control::Client> client = control::Client::open(pid, timeout);
  if (!client) return client.error();
  TargetProcess process{pid, name, std::move(*client)};
  const Result<control::Listing> listing = process.client.list();
  if (!listing) return process.with_name(listing.error());
  for (const control::ConnectionView& view : listing->connections) {
    const Result<Address> peer = Address::parse(view.peer);
    if (chosen(peer ? *peer : Address())) process.subjects.insert(view.subject);
  }
  if (process.subjects.empty()) return {};
  if (!listing->drills_allowed) {
    return Error{Errc::kNoPermission,
                 "drills are off in " + process.label() + ": its config needs `drills: allow`"};
  }
  processes_.push_back(std::move(process));
  return {};
}

Result<TargetProcesses> TargetProcesses::of_own_load(const Address& peer, Duration timeout) {
  TargetProcesses targets;
  // The server's ends may be in this process too, but their peers have other ports.
  const Result<> added =
      targets.add(::getpid(), "the drill's own load", timeout,
                  [&](const Address& other) { return other.port() == peer.port(); });
  if (!added) return added.error();
  if (targets.processes_.empty()) return Error{Errc::kClosed, "the load's connections have ended"};
  return targets;
}

Result<TargetProcesses> TargetProcesses::of_target(const LiveTarget& target, Duration timeout) {
  if (target.process.empty() && !target.pid && target.peer.empty()) {
    return target.place.error("needs `process`, `pid` or `peer`, or the flag --pid");
  }
  if (target.pid == ::getpid()) return target.place.error("a drill cannot be its own target");
  const Result<std::vector<stats::Process>> running = stats::find_processes();
  if (!running) return running.error();
  std::optional<pid_t> wanted = target.pid;
  if (wanted) {
    const auto found = stats::read_stats_files(wanted);
    if (found && !found->empty())
      wanted = found->front().process.pid;  // Under the shim, its helper.
  }
  const auto chosen = [&](const Address& peer) {
    return target.peer.empty() || (target.peer.same_host(peer) &&
                                   (target.peer.port() == 0 || target.peer.port() == peer.port()));
  };

  TargetProcesses targets;
  std::vector<std::string> passed_over;
  for (const auto& [pid, name, program, user, directory] : *running) {
    if (pid == ::getpid()) continue;
    const std::size_t before = targets.processes_.size();
    std::string why = "has no such connection";
    if (wanted.value_or(pid) != pid || (!target.process.empty() && target.process != name)) {
      why = "is another process";
    } else if (!wanted && user != ::geteuid()) {  // Any user can give a process any name.
      why = "is another user's, and so must be named by its pid";
    } else if (is_drill(pid)) {
      why = "is a drill";
    } else if (const Result<> added = targets.add(pid, name, timeout, chosen); !added) {
      // A process that has no worker, or has just exited, has no connections and is skipped.
      if (added.code() != Errc::kPeerLost) return added.error();
    }
    if (targets.processes_.size() == before) passed_over.push_back(label_of(pid, name) + ' ' + why);
  }

  std::size_t count = 0;
  for (const TargetProcess& process : targets.processes_) count += process.subjects.size();
  if (count == 0) {
    return target.place.error(fmt::format("no connection matches {}: {}", describe(target),
                                          passed_over.empty()
                                              ? "no process of this user is using dts"
                                              : list_some(passed_over, "; ")));
  }
  if (count > target.connections_max) {
    return target.place.error(
        fmt::format("{} connections match {}, but connections_max is {}; raise it, or narrow the "
                    "target",
                    count, describe(target), target.connections_max));
  }
  return targets;
}

std::string TargetProcesses::description() const {
  std::vector<std::string> labels;
  for (const TargetProcess& process : processes_) labels.push_back(process.label());
  return list_some(labels, ", ");
}

Result<std::vector<TargetConnection>> TargetProcesses::connections() {
  std::vector<TargetConnection> connections;
  for (TargetProcess& process : processes_) {
    Result<control::Listing> listing = process.client.list();
    if (!listing) return process.with_name(listing.error());
    for (control::ConnectionView& view : listing->connections) {
      if (process.subjects.contains(view.subject)) {
        connections.push_back({process.pid, std::move(view)});
      }
    }
  }
  return connections;
}

Result<> TargetProcesses::enlist(std::string_view drill) {
  for (TargetProcess& process : processes_) {
    const std::vector<control::DrillTarget> subjects(process.subjects.begin(),
                                                     process.subjects.end());
    const Result<> enlisted = process.client.enlist(config::excerpt(drill), subjects);
    if (!enlisted) return process.with_name(enlisted.error());
  }
  return {};
}

Result<> TargetProcesses::inject(const std::string& path, const transport::Fault& fault,
                                 const std::vector<TargetConnection>& connections) {
  for (TargetProcess& process : processes_) {
    const auto is_affected = [&](const TargetConnection& one) {
      return one.pid == process.pid && one.has_path(path);
    };
    if (std::ranges::none_of(connections, is_affected)) continue;
    if (const Result<> done = process.client.inject(path, fault); !done) {
      return process.with_name(done.error());
    }
  }
  return {};
}

Result<> TargetProcesses::heal() {
  Result<> all;
  for (TargetProcess& process : processes_) {
    if (const Result<> done = process.client.heal(); !done && all) {
      all = process.with_name(done.error());
    }
  }
  return all;
}

Result<> TargetProcesses::sample(const SampleHandler& handler) {
  for (TargetProcess& process : processes_) {
    const Result<control::Sample> sample = process.client.sample();
    if (!sample) return process.with_name(sample.error());
    handler(process.pid, *sample);
  }
  return {};
}

}  // namespace dts::drill
