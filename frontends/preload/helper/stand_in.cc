#include "frontends/preload/helper/stand_in.h"

#include "frontends/preload/control.h"

namespace dts::preload {

StandIn::StandIn(Loop& loop, const Address& listener, std::function<void(bool)> report)
    : socket_(make_socket(listener.family(), SOCK_STREAM)),
      report_(std::move(report)),
      task_(loop, [this] { run(); }),
      watch_(loop.reactor(), [this](std::uint32_t) { task_.schedule(); }) {
  const Address source = listener.family() == AF_INET ? ipv4_address(control::kStandInSource)
                                                      : *Address::parse_host("::1");
  reset_on_close(socket_, true);
  if (bind_to(socket_, source) == 0 && watch_.start(socket_.get(), EPOLLOUT | EPOLLET)) {
    connect_to(socket_, listener);
  }
  tuple_ = {local_address(socket_), listener};
  task_.schedule();
}

void StandIn::run() {
  const int state = tcp_state(socket_);
  if (state == TCP_CLOSE || state == 0) return std::exchange(report_, nullptr)(false);
  if (!is_connected(state) || std::exchange(is_open_, true)) return;
  shutdown(socket_.get(), SHUT_WR);  // A listener with TCP_DEFER_ACCEPT waits for this or for data.
  report_(true);
}

}  // namespace dts::preload
