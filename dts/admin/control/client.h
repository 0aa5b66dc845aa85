// Talks to the workers of one process of this user, over their control sockets.
#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <string_view>

#include "dts/admin/control/messages.h"
#include "dts/error.h"
#include "transports/fault/fault.h"

namespace dts::control {

// Each call blocks until every worker has answered. One that does not poll within `patience` gives
// kTimedOut, and one that has gone gives kPeerLost if it was the last. After either the client is
// of no more use. Destroying it ends its drill, and heals its faults.
class Client {
 public:
  // `pid` may be the caller's own, if the workers run on other threads.
  static Result<Client> open(pid_t pid, Duration patience = std::chrono::seconds(2));
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  ~Client();

  // Changes nothing.
  Result<Listing> list();

  // Keeps every connection that has `path` on it, new ones too, for `hold` (kForever for no limit).
  // "auto" ends that. Returns how many connections it applies to now, and refuses a name that none
  // of the process's paths has.
  Result<std::size_t> pin(std::string_view path, Duration hold);

  // Begins a drill on these connections. Refuses unless the config allows drills (kNoPermission),
  // and while another drill holds the process (kRefused).
  Result<> enlist(std::string_view drill, std::span<const DrillTarget> subjects);
  // For the enlisted connections that have the path. It replaces that path's fault. Refuses, with
  // nothing changed, if it would leave one of them without a healthy path (kNoPath), or if none
  // has the path (kInvalidArgument).
  Result<> inject(std::string_view path, const transport::Fault& fault);
  Result<> heal();
  // Also renews the lease. Fails with kAborted once the lease has lapsed.
  Result<Sample> sample();

 private:
  struct State;
  explicit Client(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace dts::control
