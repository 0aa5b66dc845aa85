// What comes in at a worker's doors: handshakes of new connections, and claims on existing ones.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "base/unproven.h"
#include "dts/worker/connection.h"
#include "dts/cm/doors.h"
#include "dts/cm/meeting.h"

namespace dts::runtime {

class Lobby final : public Porter {
 public:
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
  TimePoint busy_until() const override;

 private:
  // A handshake lasts for connect_timeout at most. When there are too many, new ones wait in the
  // kernel until the oldest has had kUnprovenWaitMin, and then that one gives way.
  struct Visit;
  using Share = UnprovenSocket<Visit, 4>;
  struct Visit {
    Share share;
    std::unique_ptr<Meeting> meeting;
    TimePoint began_at;
  };

  std::shared_ptr<Door> listener_for(const Door& door, ByteView ticket) const;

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
