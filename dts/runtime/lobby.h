// What comes in at a worker's doors: handshakes of new connections, and claims on existing ones.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "dts/runtime/connection.h"
#include "dts/runtime/doors.h"
#include "dts/runtime/meeting.h"

namespace dts::runtime {

class Lobby final : public Porter {
 public:
  // Unproven peers hold at most this many handshakes, each for connect_timeout.
  static constexpr std::size_t kMeetingsMax = 1024;

  class Host {
   public:
    virtual bool has_room() const = 0;
    virtual Connection& admit(std::uint64_t listener) = 0;

   protected:
    ~Host() = default;
  };

  Lobby(Site& site, Hub& hub, Host& host);

  transport::Answer on_ticket(const Door& door, ByteView ticket) override;
  void on_path(Door& door, ByteView ticket, std::unique_ptr<transport::Path> path,
               const Address& local, const Address& remote) override;

 private:
  struct Visit {
    std::unique_ptr<Meeting> meeting;
    TimePoint expires_at;
  };

  Connection* find(const Claim& claim) const;
  void log_refusal(const Address& peer, const Error& why);
  void sweep();

  Site& site_;
  Hub& hub_;
  Host& host_;
  std::list<Visit> visits_;  // Oldest first.
  TimePoint warned_at_{};
  Timer timer_;
};

}  // namespace dts::runtime
