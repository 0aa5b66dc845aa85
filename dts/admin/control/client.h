// Talks to the workers of one process, over their control sockets.
#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <string_view>

#include "dts/admin/control/messages.h"
#include "dts/error.h"
#include "transports/fault/fault.h"

namespace dts::control {

// The tools' end of the control sockets. Its creator owns it, and one thread at a time may call it.
//
// Each call blocks until every worker has answered. It fails with kTimedOut if a worker does not
// poll within `patience`, and with kPeerLost if the process's last worker has gone. After either
// error the client is of no more use. Destroying the client ends its drill, and heals the faults.
class Client {
 public:
  // `pid` may be the caller's own, if the workers run on other threads.
  static Result<Client> open(pid_t pid, Duration patience = std::chrono::seconds(2));
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  ~Client();

  // Changes nothing.
  Result<Listing> list();

  // Pins to `path` every connection that has it, including new ones, for `hold` (kForever for no
  // limit). "auto" removes the pin. Returns how many connections it applies to now. Refuses a name
  // that none of the process's paths has.
  Result<std::size_t> pin(std::string_view path, Duration hold);

  // Begins a drill on these connections. Refuses unless the config allows drills (kNoPermission),
  // and while another drill holds the process (kRefused).
  Result<> enlist(std::string_view drill, std::span<const DrillTarget> subjects);
  // Puts `fault` on `path` of every enlisted connection that has the path, in place of any earlier
  // fault there. Refuses, with nothing changed, if that would leave a connection without a healthy
  // path (kNoPath), or if none has the path (kInvalidArgument).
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
