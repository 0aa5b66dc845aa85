#include "frontends/preload/helper/served_socket.h"

#include "base/log.h"

namespace dts::preload {

ServedSocket::~ServedSocket() {
  if (relay_ && relay_->why_reset() != nullptr) {
    log::info("{}: reset: {}", row_->shown.peer.to_string(), relay_->why_reset());
  }
  if (row_ != nullptr) services_.table.release(*row_);
}

bool ServedSocket::replace(Caller& caller, Side side, const Fd& original, const Address& local,
                           const stats::Socket& shown) {
  const bool is_pending = side == Side::kConnecting && !preload::is_connected(tcp_state(original));
  pair_ = LocalPair::make(services_.networks, side, is_pending, original, local, shown.peer);
  if (!pair_ || (!is_pending && !complete())) return false;
  const int family = family_of(original);
  const control::Reply reply{.yes = 1,
                             .local = to_sockaddr(local, family),
                             .peer = to_sockaddr(shown.peer, family),
                             .alias = pair_->alias()};
  const Fd program_end = pair_->take_program_end();
  row_ = services_.table.add_local(program_end, shown, reply, *this);
  if (row_ != nullptr) caller.reply(reply, program_end);
  return row_ != nullptr;
}

bool ServedSocket::complete() {
  if (!helper_end_) helper_end_ = pair_->complete();
  return is_connected();
}

void ServedSocket::refuse(int error) {
  row_->description.error = error;
  pair_->refuse();
}

void ServedSocket::start_relay(Fd network) {
  pair_.reset();
  relay_.emplace(services_.loop, id_, std::move(helper_end_), std::move(network),
                 services_.loop.now() + services_.setup.hold(), task_);
  if (is_closed()) relay_->on_program_closed();
}

Delivery ServedSocket::delivery() const {
  if (relay_) return relay_->delivery();
  return is_closed() ? Delivery(TimePoint()) : std::nullopt;
}

void ServedSocket::show(std::string_view reason) {
  if (row_ == nullptr) return;
  if (!relay_ || !relay_->has_started()) {
    services_.table.show_plain(*row_, reason);
  } else if (relay_->peer() != nullptr) {
    services_.table.show_carried(*row_, relay_->peer()->id());
  } else if (row_->is_listed) {
    services_.table.unlist(*row_);  // The peer has finished, and the program is reading the rest.
  }
}

void ServedSocket::on_program_closed() { relay_ ? relay_->on_program_closed() : task_.schedule(); }

}  // namespace dts::preload
