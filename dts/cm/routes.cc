#include "dts/cm/routes.h"

#include <fmt/core.h>

#include <algorithm>

namespace dts::runtime {
namespace {

bool is_at_meeting(const PathConfig& path) {
  return path.transport == TransportKind::kTcp && path.interface.empty() && path.address.empty() &&
         path.port == 0;
}

Route route_for(const PathConfig& path, const Config& config) {
  transport::PathSpec spec = spec_of(path);
  spec.inline_limit = static_cast<std::uint16_t>(config.inline_limit);
  return {.name = path.name,
          .transport = path.transport,
          .config = &path,
          .spec = std::move(spec),
          .problem = {Errc::kUnreachable, "not connected yet"}};
}

Result<std::vector<InterfaceAddress>> locate(const Site& site, Route& route, const Address& near) {
  route.spec.interface = current_interface_name(route.config->interface);
  transport::Transport& transport = *site.shared().transports.at(route.transport);
  auto own = transport.locate(route.spec, near.with_port(0));
  route.pin.clear();
  if (!own || !route.spec.gid_index) return own;
  route.pin =
      fmt::format("; tried GID {} ({})", *route.spec.gid_index, own->front().address.host());
  if (const auto all = transport.locate({.interface = route.spec.interface}, {})) {
    route.pin += ", of the GIDs for";
    for (const InterfaceAddress& candidate : *all) route.pin += " " + candidate.address.host();
  }
  return own;
}

Error at_peer(const Error& problem) { return {problem.code, "at the peer: " + problem.message}; }

Terms own_terms(const Site& site) {
  return {.limits = limits_of(site.config()),
          .has_key = site.shared().key.has_value(),
          .default_paths = site.config().paths.empty(),
          .require = site.config().require};
}

// A connection works without one: the peer then learns of this end's death only by timeout.
Address open_door(Doors& doors, Agreement& agreement) {
  auto door = doors.share(TransportKind::kTcp, {}, agreement.local.with_port(0));
  if (!door) return {};
  agreement.door = std::move(*door);
  return agreement.door->address();
}

Result<const PathConfig*> match(const Site& site, const Terms& offer, const PathTerms& offered,
                                std::vector<const PathConfig*>& unmatched) {
  const bool by_transport = offer.default_paths || site.config().paths.empty();
  const auto found = std::ranges::find_if(unmatched, [&](const PathConfig* path) {
    return by_transport ? path->transport == offered.transport : path->name == offered.name;
  });
  if (found == unmatched.end()) {
    return Error{Errc::kConfig, "the accepting end has no such path"};
  }
  const PathConfig* path = *found;
  unmatched.erase(found);
  if (path->transport != offered.transport) {
    return Error{Errc::kConfig, "the two ends give it different transports"};
  }
  return path;
}

// Where the listener can be met at a path's address, if the network of the meeting fails.
std::uint16_t open_alternate(Doors& doors, const Agreement& agreement, const Address& host,
                             std::shared_ptr<Door> door) {
  if (!agreement.listener || host.same_host(agreement.local)) return 0;
  if (door->kind() != TransportKind::kTcp) {
    const Address& listening = agreement.listener->address();
    const bool covers = listening.family() == AF_INET6 || host.family() == AF_INET;
    if (listening.is_wildcard() && covers) return listening.port();
    auto opened = doors.share(TransportKind::kTcp, {}, host);
    if (!opened) return 0;
    door = std::move(*opened);
  }
  agreement.listener->keep_alternate(door);
  return door->address().port();
}

// Listens for a path, and says where.
Result<> host_route(Site& site, Doors& doors, const PathTerms& offered, Offer which,
                    const Agreement& agreement, Route& route, PathTerms& answer) {
  const PathConfig& path = *route.config;
  if (is_at_meeting(path)) {
    answer.at_meeting = route.at_meeting = true;
    return {};
  }
  answer.traffic_class = offered.traffic_class ? offered.traffic_class : path.traffic_class;
  if (path.traffic_class && path.traffic_class != answer.traffic_class) {
    return Error{
        Errc::kConfig,
        fmt::format("traffic_class is {} at the connecting end but {} at the accepting end",
                    answer.traffic_class.value_or(0), *path.traffic_class)};
  }
  const auto own = locate(site, route, agreement.local);
  if (!own) return own.error();
  const std::vector<RankedPair> pairs = pair_up(*own, offered.addresses);
  if (pairs.empty()) {
    return route.with_pin({Errc::kNoAddress, "the two ends have no addresses of one kind for it"});
  }
  const RankedPair& best = pairs.front();
  auto first = doors.share_for_path(path, route.spec, best.own.address);
  if (!first) return first.error();
  std::vector<std::shared_ptr<Door>> opened = {*first};
  answer.addresses = {best.own.address.with_port((*first)->address().port()), best.theirs};
  answer.alternate_port = open_alternate(doors, agreement, best.own.address, *first);

  // Only a TCP listener is cheap, so the others wait until the best pair is in doubt.
  const bool lists_all = path.transport == TransportKind::kTcp || which == Offer::kRepeated ||
                         best.rank != RankedPair::Rank::kSameSubnet;
  std::vector<Address> hosts = {best.own.address};
  for (const RankedPair& pair : pairs) {
    if (!lists_all || answer.addresses.size() == kAddressesMax) break;
    const Address& host = pair.own.address;
    if (pair.own.interface != best.own.interface || std::ranges::count(hosts, host) != 0) continue;
    hosts.push_back(host);
    if (auto door = doors.share_for_path(path, route.spec, host)) {
      answer.addresses.push_back(host.with_port((*door)->address().port()));
      opened.push_back(std::move(*door));
    }
  }
  route.doors = std::move(opened);
  return {};
}

// Both ends reach the same result, from the same two terms.
Result<> conclude(const Terms& offer, const Terms& welcome, Agreement& agreement) {
  agreement.require = offer.require ? offer.require : welcome.require;
  for (std::size_t i = offer.paths.size(); i-- > 0;) {
    if (offer.paths[i].at_meeting && welcome.paths[i].at_meeting) agreement.meeting_route = i;
  }
  if (std::ranges::none_of(agreement.routes, [&](const Route& route) {
        return route.possible() && may_start_on(agreement, route);
      })) {
    return no_path_error(agreement);
  }
  return {};
}

}  // namespace

std::optional<std::size_t> find_route(const std::vector<Route>& routes, std::string_view name) {
  const auto route = std::ranges::find(routes, name, &Route::name);
  if (route == routes.end()) return std::nullopt;
  return route - routes.begin();
}

core::Limits limits_of(const Config& config) {
  return {static_cast<std::uint32_t>(config.queue_depth),
          static_cast<std::uint32_t>(config.message_buffer), true};
}

bool may_start_on(const Agreement& agreement, const Route& route) {
  return agreement.require.value_or(route.transport) == route.transport;
}

Error no_path_error(const Agreement& agreement) {
  const std::string problems = list_problems(
      agreement.routes, [&](const Route& route) { return may_start_on(agreement, route); });
  const std::string summary =
      agreement.require ? std::string(to_string(*agreement.require)) + " is required but not usable"
                        : "no usable path";
  return {Errc::kNoPath, summary + " (" + (problems.empty() ? "not offered" : problems) + ")"};
}

PathTerms offer_path(const Site& site, const Agreement& agreement, Route& route) {
  PathTerms terms{route.name, route.transport, is_at_meeting(*route.config)};
  terms.traffic_class = route.config->traffic_class;
  if (terms.at_meeting) {
    route.offered = {{.address = agreement.local.with_port(0)}};
  } else if (auto own = locate(site, route, agreement.local)) {
    route.offered = std::move(*own);
    route.offered.resize(std::min(route.offered.size(), kAddressesMax));
  } else {
    terms.problem = route.problem = own.error();
    return terms;
  }
  for (const InterfaceAddress& candidate : route.offered)
    terms.addresses.push_back(candidate.address);
  return terms;
}

PathTerms answer_path(Site& site, Doors& doors, const Agreement& agreement,
                      const PathTerms& offered, Offer which, Route& route) {
  PathTerms answer{route.name, route.transport};
  if (route.config == nullptr) {
    answer.problem = route.problem;
  } else if (offered.problem.code != Errc::kOk) {
    route.problem = at_peer(offered.problem);
  } else if (auto hosted = host_route(site, doors, offered, which, agreement, route, answer);
             !hosted) {
    answer.problem = route.problem = hosted.error();
  }
  return answer;
}

void settle_path(const PathTerms& offered, const PathTerms& answer, const Agreement& agreement,
                 Route& route) {
  if (offered.problem.code != Errc::kOk) return;
  if (answer.problem.code != Errc::kOk) {
    route.problem = answer.problem.code == Errc::kConfig ? answer.problem
                                                         : route.with_pin(at_peer(answer.problem));
    return;
  }
  const auto source = std::ranges::find_if(route.offered, [&](const InterfaceAddress& own) {
    return answer.at_meeting
               ? own.address.family() == agreement.peer.family()
               : answer.addresses.size() >= 2 && own.address.same_host(answer.addresses[1]);
  });
  if (source == route.offered.end()) {
    route.problem = {Errc::kNoAddress, "the two ends have no addresses of one kind for it"};
    return;
  }
  route.spec.traffic_class = answer.traffic_class;
  const auto pair_of = [&](const Address& own, const Address& theirs) {
    return AddressPair{offered.at_meeting ? Address() : own, theirs.with_scope(own.scope())};
  };
  if (answer.at_meeting) {
    const Address& door = agreement.named.empty() ? agreement.peer_door : agreement.named;
    route.pairs = {{offered.at_meeting ? Address() : source->address, door}};
    return;
  }
  std::vector<AddressPair> pairs = {pair_of(source->address, answer.addresses[0])};
  std::vector<Address> listeners = answer.addresses;
  listeners.erase(listeners.begin() + 1);
  for (const RankedPair& ranked : pair_up(route.offered, listeners)) {
    const AddressPair pair = pair_of(ranked.own.address, ranked.theirs);
    if (ranked.own.interface == source->interface && pair != pairs.front()) pairs.push_back(pair);
  }
  route.pairs = std::move(pairs);
}

Terms make_offer(Site& site, Doors& doors, Agreement& agreement) {
  Terms offer = own_terms(site);
  offer.door = open_door(doors, agreement);
  for (const PathConfig& path : site.shared().paths) {
    Route& route = agreement.routes.emplace_back(route_for(path, site.shared().config));
    offer.paths.push_back(offer_path(site, agreement, route));
  }
  return offer;
}

Result<Terms> answer_offer(Site& site, Doors& doors, const Terms& offer, Agreement& agreement) {
  Terms welcome = own_terms(site);
  if (!agreement.door) welcome.door = open_door(doors, agreement);
  if (agreement.listener) welcome.listener = agreement.listener->token;
  agreement.peer_limits = offer.limits;
  // Behind address translation the peer's door is out of reach, and no other host is ever dialled.
  if (offer.door.same_host(agreement.peer)) {
    agreement.peer_door = agreement.peer.with_port(offer.door.port());
  }

  std::vector<const PathConfig*> unmatched;
  for (const PathConfig& path : site.shared().paths) unmatched.push_back(&path);
  for (const PathTerms& offered : offer.paths) {
    const auto path = match(site, offer, offered, unmatched);
    Route& route = agreement.routes.emplace_back(path ? route_for(**path, site.shared().config)
                                                      : Route{offered.name, offered.transport});
    if (!path) route.problem = path.error();
    welcome.paths.push_back(answer_path(site, doors, agreement, offered, Offer::kFirst, route));
  }
  if (auto usable = conclude(offer, welcome, agreement); !usable) return usable.error();
  return welcome;
}

Result<> accept_welcome(const Terms& offer, const Terms& welcome, Agreement& agreement) {
  if (welcome.paths.size() != offer.paths.size()) {
    return Error{Errc::kProtocol, "the peer's handshake does not answer the paths offered"};
  }
  agreement.peer_limits = welcome.limits;
  agreement.peer_door =
      welcome.door.empty() ? agreement.peer : agreement.peer.with_port(welcome.door.port());
  for (std::size_t i = 0; i < offer.paths.size(); ++i) {
    settle_path(offer.paths[i], welcome.paths[i], agreement, agreement.routes[i]);
    const Route& route = agreement.routes[i];
    if (const std::uint16_t port = welcome.paths[i].alternate_port; port != 0 && route.possible()) {
      const auto& [local, remote] = route.pairs.front();
      agreement.alternates.ways.push_back({route.spec.interface, {local, remote.with_port(port)}});
    }
  }
  agreement.alternates.listener = welcome.listener;
  auto usable = conclude(offer, welcome, agreement);
  // The socket to an alternate address is not on the network that such a path stands for.
  if (!agreement.named.empty()) agreement.meeting_route.reset();
  return usable;
}

}  // namespace dts::runtime
