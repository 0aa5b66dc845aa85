// Keeps one connection's session supplied with links.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "dts/cm/liveness_query.h"
#include "dts/cm/path_dialler.h"
#include "dts/cm/paths.h"
#include "dts/cm/port_check.h"
#include "dts/core/session.h"

namespace dts::runtime {

// Does a connection's connection management once the handshake is done. On the leader it dials
// every path that has no link, and chooses the path to start on. On the follower it checks the
// leader's JOIN requests. On both it handles path updates, and runs a LivenessQuery while no link
// reaches the peer.
//
// The connection owns it, and only the worker's thread calls it.
class PathManager {
 public:
  class Owner {
   public:
    // The session has just been given a link for this path.
    virtual void on_link_up(core::PathIndex index) = 0;
    // The owner must call maintain() later in this poll, or in the next one.
    virtual void schedule_maintenance() = 0;

   protected:
    ~Owner() = default;
  };

  // `params` may be empty until start().
  PathManager(WorkerResources& resources, ListenPorts& listen_ports, SessionParams& params,
              core::Session& session, bool leads, Owner& owner);

  // Call it after Session::on_handshake(). `time_left` is what remains of connect_timeout. If the
  // session cannot take `handshake_link` for lack of memory, the caller keeps the link.
  void start(std::unique_ptr<transport::Link>&& handshake_link, Duration time_left);
  // For a peer whose listen port this end has not dialled. See PortCheck for the reason.
  void check_peer_port(PortChecks& checks);
  // Stops dialling and querying, because the session is ending.
  void stop();

  // Does the work that may not run inside a callback of the session. It may start or end the
  // session. Returns when to call it again even if nothing happens, or kNever.
  TimePoint maintain();

  void on_link_down(core::PathIndex index, Duration redial_delay);
  // A drill has changed Path::cut on some paths.
  void on_faults_changed();
  // The update comes from the peer, and is untrusted.
  void on_path_update(PathUpdate update);

  // Answers a JOIN or ASK that names this session. `bytes` is the request as it arrived, with its
  // proof, and `transport` is that of the port where it arrived.
  transport::ConnectReply on_request(const SessionRequest& request, ByteView bytes,
                                     TransportKind transport);
  // A JOIN that on_request() accepted has become a link.
  void on_join(const SessionRequest& request, std::unique_ptr<transport::Link> link,
               const AddressPair& ends);

 private:
  void add_link(core::PathIndex index, std::unique_ptr<transport::Link>&& link);
  void apply_path_updates();
  TimePoint choose_first_path();
  void on_peer_status(LivenessQuery::PeerStatus status);
  bool has_links() const;

  WorkerResources& resources_;
  ListenPorts& listen_ports_;
  SessionParams& params_;
  core::Session& session_;
  bool leads_;
  Owner& owner_;

  TimePoint started_at_{};
  TimePoint fall_back_at_ = kNever;  // When the leader stops waiting for a preferred path.
  std::map<core::PathIndex, PathParams> path_updates_;  // The latest by path, until maintain().
  std::shared_ptr<const PortCheck> port_check_;
  std::vector<std::unique_ptr<PathDialler>> diallers_;  // By path. Empty on the follower.
  std::unique_ptr<LivenessQuery> liveness_query_;
};

}  // namespace dts::runtime
