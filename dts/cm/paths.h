// Matches the two ends' paths, and picks the pair of addresses for each.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dts/cm/address_pairs.h"
#include "dts/cm/handshake_params.h"
#include "dts/cm/listen_ports.h"
#include "dts/cm/peer_cache.h"
#include "dts/cm/worker_resources.h"
#include "policy/path_index.h"

namespace dts::runtime {

// One path of one connection. Both ends hold the paths in the leader's order.
struct Path {
  std::string name;
  TransportKind transport = TransportKind::kTcp;
  const PathConfig* config = nullptr;  // Null if this end has no such path.
  transport::PathSpec spec;
  // The address pairs that the leader can dial, best first. Empty if the path is not possible.
  std::vector<AddressPair> pairs;
  std::vector<InterfaceAddress> offered;                  // The addresses that the leader offered.
  std::vector<std::shared_ptr<ListenPort>> listen_ports;  // The follower's listeners.
  bool at_handshake = false;     // The follower's side is the address of the handshake.
  AddressPair last_pair;         // The addresses of the latest link, if there has been one.
  std::string interface;         // The local one of that link, once note_interfaces() has run.
  Error problem;                 // Why it has no link.
  std::uint64_t generation = 0;  // Of the newest dial.
  bool cut = false;              // A drill has cut the path, so no dial over it may succeed.
  std::string selection_note;    // Names the configured GID, if any, and the other choices.
  // It was matched by its transport alone, behind another RoCE path. So it must find ports that no
  // other path of the connection has.
  bool needs_own_ports = false;
  RankedPair best_pair{};  // On the follower: the addresses that it chose.

  Encryption encrypt = Encryption::kFalse;  // What this end's config asks for.
  bool is_encrypted = false;
  bool is_found_standby = false;  // Its interface is chosen by the handshake, not by the config.

  bool lacks_encryption() const { return encrypt != Encryption::kFalse && !is_encrypted; }
  bool possible() const { return !pairs.empty() || !listen_ports.empty() || at_handshake; }
  // A wrong `gid_index` looks just like an unreachable peer, so such an error must name the GID.
  Error with_selection_note(const Error& error) const {
    return {error.code, error.message + selection_note};
  }
};

// The result of a handshake. The connection keeps it, and updates the paths as links come and go.
struct SessionParams {
  Key secret{};
  core::Limits peer_limits;
  Address local;
  Address peer;
  Address peer_listen_port;                 // Empty if the peer cannot be asked.
  std::shared_ptr<ListenPort> listen_port;  // Where this end answers the peer's ASK.
  std::shared_ptr<ListenPort> listener;     // The follower's, unless the socket was adopted.
  std::vector<std::unique_ptr<SessionRoute>> routes;  // One for each port that is shared.
  Address named;  // The address that the application gave, if the handshake used an alternate.
  Alternates alternates;  // On the leader: the listener's other addresses.
  std::optional<TransportKind> require;
  std::vector<Path> paths;
  policy::PathSet stripe;                     // Empty, or several paths.
  policy::PathSet drained_at_peer;            // On the leader, as of the handshake.
  std::optional<std::size_t> handshake_path;  // The handshake's socket becomes this path's link.
};

std::optional<std::size_t> find_path(const std::vector<Path>& paths, std::string_view name);
void note_interfaces(const WorkerResources& resources, std::vector<Path>& paths);
// Those that are drained on this host, by their own name or by that of an interface under them.
policy::PathSet drained_paths(const WorkerResources& resources, const SessionParams& params);
core::Limits limits_of(const Config& config);

// The three steps of the negotiation: the leader offers, the follower answers, and the leader
// accepts. Each fills in `params`, whose `local` and `peer` must be set. On a follower that was
// dialled, `listen_port` and `listener` must be set too.
HandshakeParams make_offer(WorkerResources& resources, ListenPorts& listen_ports,
                           SessionParams& params);
Result<HandshakeParams> answer_offer(WorkerResources& resources, ListenPorts& listen_ports,
                                     const HandshakeParams& offer, SessionParams& params);
Result<> accept_welcome(const HandshakeParams& offer, const HandshakeParams& welcome,
                        SessionParams& params);

// The same three steps for one path. They can be repeated while the connection lives.
PathParams offer_path(const WorkerResources& resources, const SessionParams& params, Path& path);
enum class Offer : std::uint8_t { kFirst, kRepeated };
PathParams answer_path(WorkerResources& resources, ListenPorts& listen_ports,
                       const SessionParams& params, const PathParams& offered, Offer which,
                       Path& path);
void accept_answer(const PathParams& offered, const PathParams& answer, const SessionParams& params,
                   Path& path);

// Claims the follower's session at each shared port that the leader may dial. Such a port answers
// on another thread, so call this before the leader is told of the port.
void route_session(SessionParams& params);

// "a: why; b: why", for the paths that `include` picks.
template <typename Include>
std::string list_problems(const std::vector<Path>& paths, Include include) {
  std::string text;
  for (const Path& path : paths) {
    if (!include(path)) continue;
    text += (text.empty() ? "" : "; ") + path.name + ": " + path.problem.message;
  }
  return text;
}

// The error of a connection that has no path to start on.
Error no_path_error(const SessionParams& params);
bool may_start_on(const SessionParams& params, const Path& path);

}  // namespace dts::runtime
