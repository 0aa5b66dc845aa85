// One connection's search for the helper at its other end.
#pragma once

#include <optional>
#include <string>

#include "frontends/preload/helper/dialler.h"

namespace dts::preload {

// Repeats the invite until the stream is offered. While the connect gets no answer, it also invites
// the server's host at its other addresses. It exists only until the stream has moved to dts.
class Search final : private Dialler::Seeker {
 public:
  // It sends the first invite. `task` is scheduled when there is news, and must call run().
  Search(Services& services, Dialler& dialler, StreamId id, const Tuple& tuple, Task& task);
  ~Search();

  void run(bool is_connected);

  // Whether the server is known to have a helper that is ready, or known to have none.
  bool has_found() const;
  bool has_failed() const { return !why_declined_.empty() && helper_ == 0; }
  // As has_failed(), for an owner that can wait no longer. A host limits how often it sends
  // refusals, so one is then enough for a server that had no helper before.
  bool seems_to_fail() const;
  // Notes that the server, which has taken the connection, is to get no invites for a while.
  void remember_failure();
  // Why the stream is not on dts yet.
  std::string reason() const;

  // The peer over which to open the stream, if only the server's other addresses answer.
  Peer* find_detour();
  // Asks that peer to open it. The result is 0 or an error number, once it is known.
  void open(Peer& peer);
  bool is_opening() const { return opening_; }
  std::optional<int> open_result() const { return open_result_; }

  // The peer that has offered the stream, if it is still there.
  Peer* find_offer() const;

 private:
  void on_answer(const Answer& answer, std::uint16_t port) override;
  void on_refusal(std::uint16_t port) override;
  void on_frame(Peer& peer, const Frame& frame) override;
  void on_peer_change(HelperId helper, std::string_view failure) override;
  void invite();
  void note_no_listener(std::uint16_t port);
  void decline(std::string_view reason);

  Services& services_;
  Dialler& dialler_;
  const StreamId id_;
  const Tuple tuple_;
  Task& task_;

  TimePoint invited_at_;
  Duration backoff_;
  TimePoint connected_at_ = kNever;
  // These two are about the latest invite.
  bool heard_directly_ = false;
  bool tried_alternates_ = false;

  bool first_port_refused_ = false;
  std::array<bool, 2> lacks_listener_{};  // By discovery port.
  bool remembered_ = false;
  std::string_view why_declined_;
  std::string dial_failure_;
  HelperId helper_ = 0;
  bool has_detour_ = false;
  bool opening_ = false;
  std::optional<int> open_result_;
  ConnectionId offered_by_{};
};

}  // namespace dts::preload
