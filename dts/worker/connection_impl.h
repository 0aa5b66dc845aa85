// One connection: a session, and the dialling, asking and timers that keep it supplied.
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

// Follows a worker's connections for its operator.
class ConnectionObserver {
 public:
  // Comes when the connection's state has changed, which `news` says, and once after each
  // request_update(), when it has next done more than move data.
  virtual void on_update(ConnectionImpl& connection, bool state_changed) = 0;
  // It may come more than once, and for one that was never tended.
  virtual void on_gone(ConnectionImpl& connection) = 0;

 protected:
  ~ConnectionObserver() = default;
};

// What a worker's connections share with its loop.
struct ConnectionTable {
  WorkerResources& resources;
  ListenPorts& listen_ports;
  WorkerRegions& regions;
  ConnectionObserver& observer;
  core::EventQueue events;
  std::vector<ConnectionImpl*> ready;
  std::unordered_map<std::uint64_t, PathManager*> sessions;  // By session id.
  PeerGroups peer_groups;
  PortChecks port_checks;
  NicLookup nics;
  std::size_t on_sockets = 0;  // Connections whose active path needs the reactor.
};

class ConnectionImpl final : private core::SessionOwner, private PathManager::Owner {
 public:
  // `listener` is 0 for a connection that the application opened, and so already knows of.
  ConnectionImpl(ConnectionTable& table, ConnectionId id, bool leads, std::uint64_t listener);
  ~ConnectionImpl();

  // Begins either with open(), or with the agreement of a handshake at a listener.
  Connector& open();
  void begin(Result<SessionParams> session_params, std::unique_ptr<transport::Link> handshake_link);

  ConnectionId id() const { return id_; }
  core::Session& session() { return session_; }
  const SessionParams& session_params() const { return session_params_; }
  bool connected() const { return history_.path() && !session_.ending(); }
  bool closed() const { return closed_; }
  void run();
  void abort(const char* why);
  // The application has left it. It ends as Linger says, and logs what it leaves unconfirmed.
  void linger(Duration limit, bool will_close);
  void mark_linger_awaited();
  // The same, for an application that has left its buffers too.
  void abandon(Duration limit);
  bool has_sends_to_report() const { return !closed_ && session_.count_unconfirmed() != 0; }
  bool is_queued() const { return queued_; }

  Result<PathOverride*> make_path_override();
  const PathOverride* path_override() const {
    return path_override_.get();
  }  // Null until it has been taken.
  ConnectionInfo info() const;
  void request_update() { pending_update_ = std::max(pending_update_, Update::kActivity); }

  // Puts it under a drill, until the trial is dismissed and has cleared up after itself.
  void begin_drill(control::DrillTarget target, control::Sample& sample);
  ConnectionDrill* drill() const { return drill_.get(); }

 private:
  void wake() override;
  void on_link_down(core::PathIndex index, const Error& why) override;
  void on_running(core::PathIndex index, core::Cause cause) override;
  void on_note(Bytes bytes) override;
  void on_link_up(core::PathIndex index) override;
  void schedule_maintenance() override;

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
  enum class Update : std::uint8_t {
    kNone,
    kActivity,
    kStateChange
  } pending_update_ = Update::kActivity;  // The observer.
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
  Protection protection_;
  HealthLog health_log_;
  std::optional<Linger> linger_;
  WaitLimit start_limit_;
  Timer review_timer_;  // For the health log, the linger and the start.
  std::unique_ptr<Connector> connector_;
  PathManager path_manager_;
};

}  // namespace dts::runtime
