#include "tools/cli/drill/engine/crew.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "dts/admin/stats/reader.h"
#include "base/text.h"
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

std::string Crew::Hand::label() const { return label_of(pid, name); }

Error Crew::Hand::blame(const Error& error) const {
  return {error.code, config::excerpt(name) + ": " + error.message};
}

Result<> Crew::add(pid_t pid, const std::string& name, Duration patience,
                   const std::function<bool(const Address& peer)>& chosen) {
  Result<control::Client> client = control::Client::open(pid, patience);
  if (!client) return client.error();
  Hand hand{pid, name, std::move(*client)};
  const Result<control::Listing> listing = hand.client.list();
  if (!listing) return hand.blame(listing.error());
  for (const control::ConnectionView& view : listing->connections) {
    const Result<Address> peer = Address::parse(view.peer);
    if (chosen(peer ? *peer : Address())) hand.subjects.insert(view.subject);
  }
  if (hand.subjects.empty()) return {};
  if (!listing->drills_allowed) {
    return Error{Errc::kNoPermission,
                 "drills are off in " + hand.label() + ": its config needs `drills: allow`"};
  }
  hands_.push_back(std::move(hand));
  return {};
}

Result<Crew> Crew::of_own_load(const Address& peer, Duration patience) {
  Crew crew;
  // The other ends may be in this process too, but their peers have other ports.
  const Result<> added =
      crew.add(::getpid(), "the drill's own load", patience,
               [&](const Address& other) { return other.port() == peer.port(); });
  if (!added) return added.error();
  if (crew.hands_.empty()) return Error{Errc::kClosed, "the load's connections have ended"};
  return crew;
}

Result<Crew> Crew::of_target(const LiveTarget& target, Duration patience) {
  if (target.process.empty() && !target.pid && target.peer.empty()) {
    return target.place.blame("needs `process`, `pid` or `peer`, or the flag --pid");
  }
  if (target.pid == ::getpid()) return target.place.blame("a drill cannot be its own target");
  const Result<std::vector<board::Process>> processes = board::find_processes();
  if (!processes) return processes.error();
  const auto chosen = [&](const Address& peer) {
    return target.peer.empty() || (target.peer.same_host(peer) &&
                                   (target.peer.port() == 0 || target.peer.port() == peer.port()));
  };

  Crew crew;
  std::vector<std::string> passed_over;
  for (const auto& [pid, name] : *processes) {
    if (pid == ::getpid()) continue;
    const std::size_t before = crew.hands_.size();
    std::string why = "has no such connection";
    if (target.pid.value_or(pid) != pid || (!target.process.empty() && target.process != name)) {
      why = "is another process";
    } else if (is_drill(pid)) {
      why = "is a drill";
    } else if (const Result<> added = crew.add(pid, name, patience, chosen); !added) {
      // One that has no worker, or has just ended, has no connections either.
      if (added.code() != Errc::kPeerLost) return added.error();
    }
    if (crew.hands_.size() == before) passed_over.push_back(label_of(pid, name) + ' ' + why);
  }

  std::size_t count = 0;
  for (const Hand& hand : crew.hands_) count += hand.subjects.size();
  if (count == 0) {
    return target.place.blame(fmt::format("no connection matches {}: {}", describe(target),
                                          passed_over.empty()
                                              ? "no process of this user is using dts"
                                              : list_some(passed_over, "; ")));
  }
  if (count > target.connections_max) {
    return target.place.blame(
        fmt::format("{} connections match {}, but connections_max is {}; raise it, or narrow the "
                    "target",
                    count, describe(target), target.connections_max));
  }
  return crew;
}

std::string Crew::description() const {
  std::vector<std::string> labels;
  for (const Hand& hand : hands_) labels.push_back(hand.label());
  return list_some(labels, ", ");
}

Result<std::vector<Member>> Crew::members() {
  std::vector<Member> members;
  for (Hand& hand : hands_) {
    Result<control::Listing> listing = hand.client.list();
    if (!listing) return hand.blame(listing.error());
    for (control::ConnectionView& view : listing->connections) {
      if (hand.subjects.contains(view.subject)) members.push_back({hand.pid, std::move(view)});
    }
  }
  return members;
}

Result<> Crew::enlist(std::string_view drill) {
  for (Hand& hand : hands_) {
    const std::vector<control::Subject> subjects(hand.subjects.begin(), hand.subjects.end());
    const Result<> enlisted = hand.client.enlist(config::excerpt(drill), subjects);
    if (!enlisted) return hand.blame(enlisted.error());
  }
  return {};
}

Result<> Crew::inject(const std::string& path, const transport::Fault& fault,
                      const std::vector<Member>& members) {
  for (Hand& hand : hands_) {
    const auto is_struck = [&](const Member& one) {
      return one.pid == hand.pid && one.has_path(path);
    };
    if (std::ranges::none_of(members, is_struck)) continue;
    if (const Result<> done = hand.client.inject(path, fault); !done)
      return hand.blame(done.error());
  }
  return {};
}

Result<> Crew::heal() {
  Result<> all;
  for (Hand& hand : hands_) {
    if (const Result<> done = hand.client.heal(); !done && all) all = hand.blame(done.error());
  }
  return all;
}

Result<> Crew::sample(const SampleHandler& handler) {
  for (Hand& hand : hands_) {
    const Result<control::Sample> sample = hand.client.sample();
    if (!sample) return hand.blame(sample.error());
    handler(hand.pid, *sample);
  }
  return {};
}

}  // namespace dts::drill
