// The state behind a ConnectionId.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "dts/cm/connector.h"
#include "dts/cm/path_manager.h"
#include "dts/cm/paths.h"
#include "dts/cm/peer_groups.h"
#include "dts/connection_info.h"
#include "dts/core/session.h"
#include "dts/worker/admin/connection_drill.h"
#include "dts/worker/health_log.h"
#include "dts/worker/linger.h"
#include "dts/worker/path_override.h"
#include "dts/worker/switch_history.h"
#include "dts/worker/worker_regions.h"

namespace dts::runtime {

class ConnectionImpl;

// Is told of changes to a worker's connections, on the worker's thread. AdminHandler implements it.
class ConnectionObserver {
 public:
  // Called when the connection's state has changed. After request_update(), it is also called once
  // with `state_changed` false, the next time that the connection does more than move data.
  virtual void on_update(ConnectionImpl& connection, bool state_changed) = 0;
  // May be called more than once, and for a connection that never had an on_update().
  virtual void on_gone(ConnectionImpl& connection) = 0;

 protected:
  ~ConnectionObserver() = default;
};

// The state that a worker shares with its connections. The worker owns it.
struct ConnectionTable {
  WorkerResources& resources;
  ListenPorts& listen_ports;
  WorkerRegions& regions;
  ConnectionObserver& observer;
  core::EventQueue events;
  // The connections to run in the worker's next turn.
  std::vector<ConnectionImpl*> ready;
  std::unordered_map<std::uint64_t, PathManager*> sessions;  // By session id.
  PeerGroups peer_groups;
  PortChecks port_checks;
  std::size_t on_sockets = 0;  // Connections whose active path needs the reactor.
};

// Joins a core::Session, which does no I/O, to the worker. The connection runs the session when it
// is woken or its timer is due. It owns the parts around the session: the Connector and the
// PathManager that supply links, and those that log, report and drill.
//
// The worker owns its connections, and only the worker's thread calls them.
class ConnectionImpl final : private core::SessionOwner, private PathManager::Owner {
 public:
  // `listener` is the id of the listener that accepted it, or 0 after connect() or adopt().
  ConnectionImpl(ConnectionTable& table, ConnectionId id, bool leads, std::uint64_t listener);
  ~ConnectionImpl();

  // A connection from connect() or adopt() starts with open(), and its Connector calls begin(). For
  // an accepted connection, the worker calls begin() with the result of the Acceptor's handshake.
  Connector& open();
  void begin(Result<SessionParams> session_params, std::unique_ptr<transport::Link> handshake_link);

  ConnectionId id() const { return id_; }
  core::Session& session() { return session_; }
  const SessionParams& session_params() const { return session_params_; }
  bool connected() const { return history_.path() && !session_.ending(); }
  bool closed() const { return closed_; }
  // Until an accepted connection has had its kConnected, the application knows nothing of it.
  bool is_unreported() const { return from_listener_ && !history_.path(); }
  // One turn of the connection. The worker calls it for each entry of ConnectionTable::ready.
  void run();
  void abort(const char* why);
  // The application has dropped its handle. The connection ends as Linger says, and logs any sends
  // that remain unconfirmed.
  void linger(Duration limit, bool will_close);
  void mark_linger_awaited();
  // As linger(), when the application's buffers may be gone too.
  void abandon(Duration limit);
  bool has_sends_to_report() const { return !closed_ && session_.count_unconfirmed() != 0; }
  bool is_queued() const { return queued_; }

  // Call it when WorkerResources::drained() has changed.
  void apply_drains();
  Result<PathOverride*> make_path_override();
  // Null until make_path_override() has been called.
  const PathOverride* path_override() const { return path_override_.get(); }
  ConnectionInfo info() const;
  const Error& error() const { return session_.error(); }
  void request_update() { pending_update_ = std::max(pending_update_, Update::kActivity); }

  // Puts the connection under a drill. That lasts until the drill is detached and has unwrapped its
  // links.
  void begin_drill(control::DrillTarget target, control::Sample& sample);
  ConnectionDrill* drill() const { return drill_.get(); }

 private:
  void wake() override;
  void on_link_down(core::PathIndex index, const Error& why) override;
  void on_running(core::PathIndex index, core::Cause cause) override;
  void on_note(Bytes bytes) override;
  void on_link_up(core::PathIndex index) override;
  void schedule_maintenance() override;

  // The slow path: everything that a turn does besides running the session.
  void maintain();
  void on_ending();
  void maintain_drill();
  void review_start();
  void review_by(TimePoint time) { review_timer_.arm(std::min(review_timer_.due(), time)); }
  void set_on_socket(bool on_socket);

  ConnectionTable& table_;
  ConnectionId id_;
  bool leads_;
  bool from_listener_;
  bool queued_ = false;
  bool maintenance_due_ = false;
  bool has_new_link_ = false;  // Its interface is not known yet.
  enum class Update : std::uint8_t { kNone, kActivity, kStateChange };
  Update pending_update_ = Update::kActivity;  // What the observer has yet to be told.
  bool on_socket_ = false;
  bool closed_ = false;
  core::Session session_;
  Timer timer_;

  SessionParams session_params_;
  std::optional<std::uint64_t> session_id_;
  SwitchHistory history_;
  std::optional<PeerGroupEntry> peer_group_entry_;
  std::unique_ptr<PathOverride> path_override_;
  std::unique_ptr<ConnectionDrill> drill_;
  policy::PathSet drained_;  // As the observer was last told.
  Protection protection_;
  HealthLog health_log_;
  std::optional<Linger> linger_;
  WaitLimit start_limit_;
  Timer review_timer_;  // For the health log, the linger and the start.
  std::unique_ptr<Connector> connector_;
  PathManager path_manager_;
};

}  // namespace dts::runtime
