#include "dts/cm/paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "dts/cm/encryption.h"
#include "dts/cm/found_standby.h"
#include "dts/cm/further_ports.h"
#include "dts/config/encrypt.h"
#include "dts/config/paths.h"
#include "dts/config/stripe.h"

namespace dts::runtime {
namespace {

bool is_at_handshake(const Path& path) {
  const PathConfig& configured = *path.config;
  return !path.is_found_standby && configured.transport == TransportKind::kTcp &&
         configured.interface.empty() && configured.address.empty() && configured.port == 0;
}

Path path_for(const PathConfig& configured, const ContextImpl& context) {
  const Config& config = context.config;
  transport::PathSpec spec = spec_of(configured);
  spec.inline_limit = static_cast<std::uint16_t>(config.inline_limit);
  spec.ack_timeout = config.ack_timeout;
  return {.name = configured.name,
          .transport = configured.transport,
          .config = &configured,
          .spec = std::move(spec),
          .problem = {Errc::kUnreachable, "not connected yet"},
          .encrypt = config::encryption_of(config, configured),
          .is_found_standby = context.found_standby && &configured == &*context.found_standby};
}

// The interface of the path that uses the dialled address.
std::string dialled_interface(const WorkerResources& resources, const SessionParams& params) {
  return params.named.empty()
             ? resources.nics().interface_towards(params.peer, params.local, resources.now())
             : resources.nics().interface_towards(params.named, {}, resources.now());
}

Result<std::vector<InterfaceAddress>> locate_standby(const WorkerResources& resources,
                                                     const SessionParams& params) {
  auto own =
      standby_candidates(resources.nics(), dialled_interface(resources, params), resources.now());
  if (own.empty()) return Error{Errc::kNoAddress, "this host has no address on another NIC"};
  return own;
}

Result<std::vector<InterfaceAddress>> locate(const WorkerResources& resources, Path& path,
                                             const Address& near) {
  path.spec.interface = current_interface_name(path.config->interface);
  transport::Transport& transport = *resources.context().transports.at(path.transport);
  auto own = transport.locate(path.spec, near.with_port(0));
  path.selection_note.clear();
  if (!own || !path.spec.gid_index) return own;
  path.selection_note =
      fmt::format("; tried GID {} ({})", *path.spec.gid_index, own->front().address.host());
  if (const auto all = transport.locate({.interface = path.spec.interface}, {})) {
    path.selection_note += ", of the GIDs for";
    for (const InterfaceAddress& candidate : *all)
      path.selection_note += " " + candidate.address.host();
  }
  return own;
}

Error at_peer(const Error& problem) { return {problem.code, "at the peer: " + problem.message}; }

HandshakeParams own_params(const WorkerResources& resources) {
  return {.limits = limits_of(resources.config()),
          .has_key = resources.context().keys != nullptr,
          .default_paths = resources.config().paths.empty(),
          .require = resources.config().require};
}

// Opens the port where this end answers ASK. A connection works without one, but the peer then
// learns of this end's death only by a timeout.
Address open_listen_port(ListenPorts& listen_ports, SessionParams& params) {
  auto listen_port = listen_ports.share(TransportKind::kTcp, {}, params.local.with_port(0));
  if (!listen_port) return {};
  params.listen_port = std::move(*listen_port);
  return params.listen_port->address();
}

bool matches_by_transport(const WorkerResources& resources, const HandshakeParams& offer) {
  return offer.default_paths || resources.config().paths.empty();
}

Result<const PathConfig*> match(const WorkerResources& resources, const HandshakeParams& offer,
                                const PathParams& offered,
                                std::vector<const PathConfig*>& unmatched) {
  const bool by_transport = matches_by_transport(resources, offer);
  const auto found = std::ranges::find_if(unmatched, [&](const PathConfig* configured) {
    return by_transport ? configured->transport == offered.transport
                        : configured->name == offered.name;
  });
  if (found == unmatched.end()) {
    return Error{Errc::kConfig, "the accepting end has no such path"};
  }
  const PathConfig* configured = *found;
  unmatched.erase(found);
  if (configured->transport != offered.transport) {
    return Error{Errc::kConfig, "the two ends give it different transports"};
  }
  return configured;
}

// Returns a TCP port on a path's address at which the listener also takes handshakes, or 0. Peers
// use it for new connections if the network of this handshake fails.
std::uint16_t open_alternate(ListenPorts& listen_ports, const SessionParams& params,
                             const Path& path, const Address& host,
                             std::shared_ptr<ListenPort> listen_port) {
  if (!params.listener || host.same_host(params.local)) return 0;
  const bool is_tcp = listen_port->kind() == TransportKind::kTcp;
  // The path's own port leads only to this worker. A shared listener uses it only if the config
  // gives its number, since a firewall may then block any other.
  SharedListener* const shared = params.listener->shared();
  if (!is_tcp || (shared != nullptr && path.config->port == 0)) {
    const Address& listening = params.listener->address();
    const bool covers = listening.family() == AF_INET6 || host.family() == AF_INET;
    if (listening.is_wildcard() && covers) return listening.port();
    if (shared != nullptr) {
      return shared->open_alternate(is_tcp ? path.spec : transport::PathSpec(), host);
    }
    auto opened = listen_ports.share(TransportKind::kTcp, {}, host);
    if (!opened) return 0;
    listen_port = std::move(*opened);
  }
  params.listener->keep_alternate(listen_port);
  return listen_port->address().port();
}

// The pairs of addresses that the follower could use for a path, best first; never none.
Result<std::vector<RankedPair>> find_pairs(const WorkerResources& resources,
                                           const PathParams& offered, const SessionParams& params,
                                           Path& path) {
  if (path.is_found_standby) {
    auto pairs = standby_pairs(resources.nics(), dialled_interface(resources, params),
                               offered.addresses, path.spec.interface, resources.now());
    if (pairs.empty())
      return Error{Errc::kNoAddress, "the two ends share no subnet on another NIC"};
    path.spec.interface = pairs.front().own.interface;
    return pairs;
  }
  const auto own = locate(resources, path, params.local);
  if (!own) return own.error();
  std::vector<RankedPair> pairs = pair_up(*own, offered.addresses);
  if (path.needs_own_ports) {
    remove_taken_ports(pairs, params.paths, path);
    if (pairs.empty())
      return Error{Errc::kConfig, "the accepting end has no further RoCE port for it"};
  }
  if (pairs.empty()) {
    return path.with_selection_note(
        {Errc::kNoAddress, "the two ends have no addresses of one kind for it"});
  }
  return pairs;
}

// Opens the follower's listen ports for a path, and puts their addresses in `answer`.
Result<> listen_for_path(WorkerResources& resources, ListenPorts& listen_ports,
                         const PathParams& offered, Offer which, const SessionParams& params,
                         Path& path, PathParams& answer) {
  const PathConfig& configured = *path.config;
  if (is_at_handshake(path)) {
    answer.at_handshake = path.at_handshake = true;
    return {};
  }
  answer.traffic_class = offered.traffic_class ? offered.traffic_class : configured.traffic_class;
  if (configured.traffic_class && configured.traffic_class != answer.traffic_class) {
    return Error{
        Errc::kConfig,
        fmt::format("traffic_class is {} at the connecting end but {} at the accepting end",
                    answer.traffic_class.value_or(0), *configured.traffic_class)};
  }
  const auto found = find_pairs(resources, offered, params, path);
  if (!found) return found.error();
  const std::vector<RankedPair>& pairs = *found;
  const RankedPair& best = pairs.front();
  auto first = listen_ports.share_for_path(configured, path.spec, best.own.address);
  if (!first) return first.error();
  std::vector<std::shared_ptr<ListenPort>> opened = {*first};
  answer.addresses = {best.own.address.with_port((*first)->address().port()), best.theirs};
  answer.alternate_port = open_alternate(listen_ports, params, path, best.own.address, *first);

  // Only a TCP listener is cheap. Other transports listen on further addresses only if the best
  // pair is routed or has failed before.
  const bool lists_all = configured.transport == TransportKind::kTcp || which == Offer::kRepeated ||
                         best.rank != RankedPair::Rank::kSameSubnet;
  std::vector<Address> hosts = {best.own.address};
  for (const RankedPair& pair : pairs) {
    if (!lists_all || answer.addresses.size() == kAddressesMax) break;
    const Address& host = pair.own.address;
    if (pair.own.interface != best.own.interface || std::ranges::count(hosts, host) != 0) continue;
    hosts.push_back(host);
    if (auto listen_port = listen_ports.share_for_path(configured, path.spec, host)) {
      answer.addresses.push_back(host.with_port((*listen_port)->address().port()));
      opened.push_back(std::move(*listen_port));
    }
  }
  path.listen_ports = std::move(opened);
  path.best_pair = best;
  return {};
}

bool is_drained(const WorkerResources& resources, const SessionParams& params, const Path& path) {
  if (resources.drained().empty()) return false;
  // Before a path's first link, only the follower knows which interface that will have.
  const std::string interface = !path.interface.empty() ? path.interface
                                : path.at_handshake     ? dialled_interface(resources, params)
                                                        : path.best_pair.own.interface;
  return std::ranges::any_of(resources.drained(), [&](const std::string& name) {
    return name == path.name || resources.nics().runs_over(interface, name, resources.now());
  });
}

// A transport's first look at its devices may wait seconds for them. So it must come before there
// is a connection to hold up, even if the first peer offers no path for that transport.
void open_devices_once(const ContextImpl& context, const Address& near) {
  if (context.has_answered_an_offer.test_and_set()) return;
  for (const PathConfig& path : context.paths) {
    if (path.transport == TransportKind::kTcp) continue;
    std::ignore = context.transports.at(path.transport)->locate(spec_of(path), near.with_port(0));
  }
}

// Nobody asked for the found standby, so it is not shown as down if the follower has no such path.
void drop_unmatched_standby(const HandshakeParams& offer, const HandshakeParams& welcome,
                            SessionParams& params) {
  if (offer.default_paths && offer.paths.size() > 1 &&
      offer.paths.back().name == config::kFoundStandbyName &&
      welcome.paths.back().problem.code == Errc::kConfig) {
    params.paths.pop_back();
  }
}

// Both ends run this on the same offer and welcome, and so reach the same result.
Result<> finish_negotiation(const HandshakeParams& offer, const HandshakeParams& welcome,
                            SessionParams& params) {
  params.require = offer.require ? offer.require : welcome.require;
  for (std::size_t i = offer.paths.size(); i-- > 0;) {
    if (offer.paths[i].at_handshake && welcome.paths[i].at_handshake) params.handshake_path = i;
    params.stripe[i] = offer.paths[i].in_stripe && welcome.paths[i].in_stripe;
  }
  if (params.stripe.count() < 2) params.stripe.reset();
  if (std::ranges::none_of(params.paths, [&](const Path& path) {
        return path.possible() && may_start_on(params, path);
      })) {
    return no_path_error(params);
  }
  return {};
}

}  // namespace

std::optional<std::size_t> find_path(const std::vector<Path>& paths, std::string_view name) {
  const auto path = std::ranges::find(paths, name, &Path::name);
  if (path == paths.end()) return std::nullopt;
  return path - paths.begin();
}

void note_interfaces(const WorkerResources& resources, std::vector<Path>& paths) {
  for (Path& path : paths) path.interface = resources.nics().interface_of(path, resources.now());
}

policy::PathSet drained_paths(const WorkerResources& resources, const SessionParams& params) {
  policy::PathSet drained;
  for (std::size_t i = 0; i < params.paths.size(); ++i) {
    drained[i] = is_drained(resources, params, params.paths[i]);
  }
  return drained;
}

core::Limits limits_of(const Config& config) {
  return {.depth = static_cast<std::uint32_t>(config.queue_depth),
          .message_buffer = static_cast<std::uint32_t>(config.message_buffer),
          .takes_closing = true,
          .takes_heads = true};
}

bool may_start_on(const SessionParams& params, const Path& path) {
  return params.require.value_or(path.transport) == path.transport;
}

Error no_path_error(const SessionParams& params) {
  const std::string problems =
      list_problems(params.paths, [&](const Path& path) { return may_start_on(params, path); });
  const std::string summary =
      params.require ? std::string(to_string(*params.require)) + " is required but not usable"
                     : "no usable path";
  return {Errc::kNoPath, summary + " (" + (problems.empty() ? "not offered" : problems) + ")"};
}

PathParams offer_path(const WorkerResources& resources, const SessionParams& params, Path& path) {
  PathParams offer{path.name, path.transport, is_at_handshake(path)};
  offer.traffic_class = path.config->traffic_class;
  if (offer.at_handshake) {
    path.offered = {{.address = params.local.with_port(0)}};
  } else if (auto own = path.is_found_standby ? locate_standby(resources, params)
                                              : locate(resources, path, params.local)) {
    path.offered = path.needs_own_ports ? one_for_each_port(std::move(*own)) : std::move(*own);
    path.offered.resize(std::min(path.offered.size(), kAddressesMax));
  } else {
    offer.problem = path.problem = own.error();
    return offer;
  }
  for (const InterfaceAddress& candidate : path.offered)
    offer.addresses.push_back(candidate.address);
  return offer;
}

PathParams answer_path(WorkerResources& resources, ListenPorts& listen_ports,
                       const SessionParams& params, const PathParams& offered, Offer which,
                       Path& path) {
  PathParams answer{path.name, path.transport};
  if (path.config == nullptr) {
    answer.problem = path.problem;
  } else if (offered.problem.code != Errc::kOk) {
    path.problem = at_peer(offered.problem);
  } else if (auto hosted =
                 listen_for_path(resources, listen_ports, offered, which, params, path, answer);
             !hosted) {
    answer.problem = path.problem = hosted.error();
  }
  return answer;
}

void accept_answer(const PathParams& offered, const PathParams& answer, const SessionParams& params,
                   Path& path) {
  if (offered.problem.code != Errc::kOk) return;
  if (answer.problem.code != Errc::kOk) {
    path.problem = answer.problem.code == Errc::kConfig
                       ? answer.problem
                       : path.with_selection_note(at_peer(answer.problem));
    return;
  }
  const auto source = std::ranges::find_if(path.offered, [&](const InterfaceAddress& own) {
    return answer.at_handshake
               ? own.address.family() == params.peer.family()
               : answer.addresses.size() >= 2 && own.address.same_host(answer.addresses[1]);
  });
  if (source == path.offered.end()) {
    path.problem = {Errc::kNoAddress, "the two ends have no addresses of one kind for it"};
    return;
  }
  path.spec.traffic_class = answer.traffic_class;
  if (path.is_found_standby) path.spec.interface = source->interface;
  const auto pair_of = [&](const Address& own, const Address& theirs) {
    return AddressPair{offered.at_handshake ? Address() : own, theirs.with_scope(own.scope())};
  };
  if (answer.at_handshake) {
    const Address& listen_port = params.named.empty() ? params.peer_listen_port : params.named;
    path.pairs = {{offered.at_handshake ? Address() : source->address, listen_port}};
    return;
  }
  std::vector<AddressPair> pairs = {pair_of(source->address, answer.addresses[0])};
  std::vector<Address> listeners = answer.addresses;
  listeners.erase(listeners.begin() + 1);
  for (const RankedPair& ranked : pair_up(path.offered, listeners)) {
    const AddressPair pair = pair_of(ranked.own.address, ranked.theirs);
    if (ranked.own.interface == source->interface && pair != pairs.front()) pairs.push_back(pair);
  }
  path.pairs = std::move(pairs);
}

void route_session(SessionParams& params) {
  const auto route = [&](const std::shared_ptr<ListenPort>& listen_port) {
    if (!listen_port || listen_port->shared() == nullptr) return;
    if (std::ranges::count(params.routes, listen_port, &SessionRoute::listen_port) != 0) return;
    params.routes.push_back(
        std::make_unique<SessionRoute>(listen_port, session_id(params.secret, false)));
  };
  route(params.listen_port);
  route(params.listener);
  for (const Path& path : params.paths) std::ranges::for_each(path.listen_ports, route);
}

HandshakeParams make_offer(WorkerResources& resources, ListenPorts& listen_ports,
                           SessionParams& params) {
  HandshakeParams offer = own_params(resources);
  offer.listen_port = open_listen_port(listen_ports, params);
  const ContextImpl& context = resources.context();
  const auto add = [&](const PathConfig& configured, bool needs_own_ports) {
    Path& path = params.paths.emplace_back(path_for(configured, context));
    path.needs_own_ports = needs_own_ports;
    offer.paths.push_back(offer_path(resources, params, path));
    offer.paths.back().in_stripe = config::is_in_stripe(context.config, configured);
    offer.paths.back().encrypts = path.encrypt != Encryption::kFalse;
  };
  for (const PathConfig& configured : context.paths) {
    add(configured, false);
    if (configured.transport != TransportKind::kRoce || context.further_roce_paths.empty())
      continue;
    const auto own = locate(resources, params.paths.back(), params.local);
    const std::size_t ports = own ? one_for_each_port(*own).size() : 0;
    for (std::size_t i = 0; i + 1 < ports && i < context.further_roce_paths.size(); ++i) {
      add(context.further_roce_paths[i], true);
    }
  }
  if (context.found_standby && params.paths.size() < kPathsMax &&
      locate_standby(resources, params)) {
    add(*context.found_standby, false);
  }
  return offer;
}

Result<HandshakeParams> answer_offer(WorkerResources& resources, ListenPorts& listen_ports,
                                     const HandshakeParams& offer, SessionParams& params) {
  open_devices_once(resources.context(), params.local);
  HandshakeParams welcome = own_params(resources);
  if (!params.listen_port) welcome.listen_port = open_listen_port(listen_ports, params);
  if (params.listener) welcome.listener = params.listener->token;
  params.peer_limits = offer.limits;
  // Use the peer's listen port only if it is on the host that the socket came from. Behind address
  // translation it is out of reach, and a peer must not be able to make this end dial a third host.
  if (offer.listen_port.same_host(params.peer)) {
    params.peer_listen_port = params.peer.with_port(offer.listen_port.port());
  }

  std::vector<const PathConfig*> unmatched;
  for (const PathConfig& configured : resources.context().paths) unmatched.push_back(&configured);
  for (const PathConfig& further : resources.context().further_roce_paths)
    unmatched.push_back(&further);
  if (const auto& standby = resources.context().found_standby) unmatched.push_back(&*standby);
  bool has_roce = false;
  for (const PathParams& offered : offer.paths) {
    const auto configured = match(resources, offer, offered, unmatched);
    Path& path = params.paths.emplace_back(configured ? path_for(**configured, resources.context())
                                                      : Path{offered.name, offered.transport});
    if (!configured) path.problem = configured.error();
    if (configured && offered.transport == TransportKind::kRoce) {
      path.needs_own_ports =
          std::exchange(has_roce, true) && matches_by_transport(resources, offer);
    }
    welcome.paths.push_back(
        answer_path(resources, listen_ports, params, offered, Offer::kFirst, path));
    welcome.paths.back().in_stripe = offered.in_stripe && configured &&
                                     path.problem.code != Errc::kConfig &&
                                     config::is_in_stripe(resources.config(), **configured);
    welcome.paths.back().encrypts = path.encrypt != Encryption::kFalse;
    welcome.paths.back().is_drained = is_drained(resources, params, path);
  }
  if (auto agreed = agree_on_encryption(offer, false, params); !agreed) return agreed.error();
  if (auto usable = finish_negotiation(offer, welcome, params); !usable) return usable.error();
  drop_unmatched_standby(offer, welcome, params);
  route_session(params);
  return welcome;
}

Result<> accept_welcome(const HandshakeParams& offer, const HandshakeParams& welcome,
                        SessionParams& params) {
  if (welcome.paths.size() != offer.paths.size()) {
    return Error{Errc::kProtocol, "the peer's handshake does not answer the paths offered"};
  }
  params.peer_limits = welcome.limits;
  params.peer_listen_port =
      welcome.listen_port.empty() ? params.peer : params.peer.with_port(welcome.listen_port.port());
  for (std::size_t i = 0; i < offer.paths.size(); ++i) {
    accept_answer(offer.paths[i], welcome.paths[i], params, params.paths[i]);
    params.drained_at_peer[i] = welcome.paths[i].is_drained;
    const Path& path = params.paths[i];
    if (const std::uint16_t port = welcome.paths[i].alternate_port; port != 0 && path.possible()) {
      const auto& [local, remote] = path.pairs.front();
      params.alternates.endpoints.push_back({path.spec.interface, {local, remote.with_port(port)}});
    }
  }
  params.alternates.listener = welcome.listener;
  if (auto agreed = agree_on_encryption(welcome, true, params); !agreed) return agreed;
  auto usable = finish_negotiation(offer, welcome, params);
  drop_unmatched_standby(offer, welcome, params);
  // A socket to an alternate address is on another network than the path that uses the dialled
  // address, so it cannot become that path's link.
  if (!params.named.empty()) params.handshake_path.reset();
  return usable;
}

}  // namespace dts::runtime
