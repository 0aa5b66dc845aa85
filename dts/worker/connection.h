// One connection: a session, and the dialling, asking and timers that keep it supplied.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "dts/connection_info.h"
#include "dts/core/session.h"
#include "dts/worker/alarms.h"
#include "dts/cm/dialler.h"
#include "dts/worker/helm.h"
#include "dts/worker/history.h"
#include "dts/cm/inquiry.h"
#include "dts/worker/linger.h"
#include "dts/cm/neighbours.h"
#include "dts/cm/opening.h"
#include "dts/worker/admin/trial.h"
#include "dts/cm/routes.h"
#include "dts/worker/worker_regions.h"

namespace dts::runtime {

class Connection;

// Follows a worker's connections for its operator.
class Onlooker {
 public:
  // Comes when the connection's state has changed, which `news` says, and once after each remind(),
  // when it has next done more than move data.
  virtual void on_tended(Connection& connection, bool news) = 0;
  // It may come more than once, and for one that was never tended.
  virtual void on_gone(Connection& connection) = 0;

 protected:
  ~Onlooker() = default;
};

// What a worker's connections share with its loop.
struct Hub {
  Site& site;
  Doors& doors;
  WorkerRegions& regions;
  Onlooker& onlooker;
  core::EventQueue events;
  std::vector<Connection*> ready;
  std::unordered_map<std::uint64_t, Connection*> sessions;  // By session id.
  Neighbourhoods neighbourhoods;
  PortChecks port_checks;
  Nics nics;
  std::size_t on_sockets = 0;  // Connections whose active path needs the reactor.
};

class Connection final : private core::SessionOwner {
 public:
  // `listener` is 0 for a connection that the application opened, and so already knows of.
  Connection(Hub& hub, ConnectionId id, bool leads, std::uint64_t listener);
  ~Connection();

  // Begins either with open(), or with the agreement of a meeting at a listener.
  Opening& open();
  void begin(Result<Agreement> agreement, std::unique_ptr<transport::Path> meeting_link);

  ConnectionId id() const { return id_; }
  core::Session& session() { return session_; }
  const Agreement& agreement() const { return agreement_; }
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

  // A JOIN or ASK that names this session.
  transport::Answer on_claim(const Claim& claim, ByteView ticket, TransportKind door);
  void on_join(const Claim& claim, std::unique_ptr<transport::Path> link, const AddressPair& ends);

  Result<Helm*> take_helm();
  const Helm* helm() const { return helm_.get(); }  // Null until it has been taken.
  ConnectionInfo info() const;
  void remind() { tell_ = std::max(tell_, Tell::kLife); }

  // Puts it under a drill, until the trial is dismissed and has cleared up after itself.
  void begin_trial(control::Subject subject, control::Sample& tally);
  Trial* trial() const { return trial_.get(); }

 private:
  void wake() override;
  void on_link_down(core::PathIndex path, const Error& why) override;
  void on_running(core::PathIndex path, core::Cause cause) override;
  void on_note(Bytes bytes) override;

  void on_dialled(core::PathIndex path, std::unique_ptr<transport::Path>&& link);
  void needs_tending();
  void tend();
  void on_ending();
  void take_notes();
  void attend_trial();
  void check_peer_door();
  void try_to_start();
  void review_start();
  void review_by(TimePoint time) { review_timer_.arm(std::min(review_timer_.due(), time)); }
  void on_finding(Inquiry::Finding finding);
  bool has_links() const;
  void set_on_socket(bool on_socket);

  Hub& hub_;
  ConnectionId id_;
  bool leads_;
  bool from_listener_;
  bool queued_ = false;
  bool needs_tending_ = false;
  enum class Tell : std::uint8_t { kNothing, kLife, kNews } tell_ = Tell::kLife;  // The onlooker.
  bool on_socket_ = false;
  bool closed_ = false;
  core::Session session_;
  Timer timer_;

  Agreement agreement_;
  std::optional<std::uint64_t> session_id_;
  History history_;
  std::optional<Membership> membership_;
  std::unique_ptr<Helm> helm_;
  std::unique_ptr<Trial> trial_;
  std::map<core::PathIndex, PathTerms> notes_;  // The latest for each path, until tend().
  Protection protection_;
  Alarms alarms_;
  std::optional<Linger> linger_;
  WaitLimit start_limit_;
  TimePoint met_at_{};
  TimePoint settle_at_ = kNever;  // When a lesser path will do for the start.
  Timer review_timer_;            // For the alarms, the linger and the start.
  std::shared_ptr<const PortCheck> door_check_;
  std::unique_ptr<Opening> opening_;
  std::vector<std::unique_ptr<Dialler>> diallers_;  // The leader's, by path.
  std::unique_ptr<Inquiry> inquiry_;
};

}  // namespace dts::runtime
