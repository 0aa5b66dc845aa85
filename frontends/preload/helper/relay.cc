#include "frontends/preload/helper/relay.h"

#include <array>

#include "frontends/preload/helper/socket_options.h"
#include "frontends/preload/helper/sockets.h"

namespace dts::preload {
namespace {

using namespace std::chrono_literals;
using Kind = Frame::Kind;

// A reset discards what its socket has not sent, so it waits while the reader is taking bytes. It
// cannot wait for a reader that has paused, since the program may be waiting to learn of the reset.
constexpr Duration kResetPatience = 200ms;
// The kernel too gives up on a closed socket's bytes after about this long with no answer.
constexpr Duration kOrphanTimeout = 2min;
constexpr Duration kNetworkCheckInterval = 1s;
constexpr const char* kBrokenProtocol = "the peer's helper has broken the protocol";
constexpr const char* kClosedByPeer = "the peer has closed it";

ByteSpan scratch() {
  static std::array<std::byte, kMessageBytesMax> bytes;
  return bytes;
}

}  // namespace

Relay::Relay(Loop& loop, StreamId id, Fd local, Fd network, TimePoint hold_until, Task& owner)
    : loop_(loop),
      id_(id),
      owner_(owner),
      task_(loop, [this] { run(); }),
      local_(loop, std::move(local), task_),
      hold_until_(hold_until),
      network_checked_at_(loop.now()) {
  if (network) {
    take_over_options(network);
    network_.emplace(loop, std::move(network), task_);
  }
  task_.schedule();
}

Relay::~Relay() {
  if (peer_ != nullptr) peer_->detach(id_);
}

void Relay::attach(Peer& peer) {
  peer_ = &peer;
  peer.attach(id_, *this);
}

void Relay::offer(Peer& peer) {
  attach(peer);
  send(Kind::kOffer);
}

void Relay::accept_offer(Peer& peer) {
  attach(peer);
  start();
}

// What the peer's kernel has acknowledged, its helper can read even if the network fails now.
void Relay::start() {
  if (network_) {
    outbound_.note_unacknowledged(network_->count_unacknowledged());
    set_option(network_->socket(), SOL_SOCKET, SO_KEEPALIVE, 0);
  }
  send(Kind::kStart, outbound_.start());
  task_.schedule();
  owner_.schedule();
}

void Relay::send(Kind kind, std::uint64_t value, ByteView payload) {
  if (peer_ != nullptr) peer_->send({kind, id_, value, payload});
}

void Relay::on_frame(const Frame& frame) {
  task_.schedule();
  if (is_reset()) return;
  switch (frame.kind) {
    case Kind::kStart:
      return on_start(frame.value);
    case Kind::kCredit:
      return outbound_.raise_limit(frame.value);
    case Kind::kFin:
      if (!inbound_.has_started()) return reset(kBrokenProtocol);
      inbound_.ended = true;
      return;
    case Kind::kReset:
      drain_network();
      return reset("the peer has reset it");
    case Kind::kDetach:
      peer_->detach(id_);
      on_lost();
      // Bytes that were on their way when the peer's program closed have found no reader.
      if (remote_gone_ && outbound_.count_sent() > frame.value) reset(kClosedByPeer);
      return;
    default:
      return on_data(frame);
  }
}

void Relay::on_start(std::uint64_t offset) {
  drain_network();
  if (!inbound_.start(offset)) return reset("bytes that plain TCP had acknowledged never arrived");
  // The network socket stays open only to keep its ports taken, so it needs no TIME_WAIT.
  if (network_) reset_on_close(network_->socket(), true);
  if (!outbound_.has_started()) start();
}

void Relay::on_data(const Frame& frame) {
  const std::optional<ByteView> fresh = inbound_.admit(frame.payload);
  if (!fresh) return reset(kBrokenProtocol);
  deliver({*fresh, frame.kind == Kind::kUrgent && fresh->size() == 1});
}

void Relay::reset(const char* why) {
  if (!is_reset()) why_reset_ = why;
}

void Relay::on_room() {
  waits_for_room_ = false;
  task_.schedule();
}

void Relay::set_unreachable(bool unreachable) {
  unreachable_since_ = unreachable ? std::min(unreachable_since_, loop_.now()) : kNever;
  task_.schedule();
}

void Relay::on_lost() {
  peer_ = nullptr;
  waits_for_room_ = false;
  set_unreachable(false);
  owner_.schedule();
  if (network_ && !outbound_.has_started()) return;  // The offer has lapsed, and plain TCP goes on.
  drain_network();
  network_.reset();
  // A reader may take as long as it likes over a stream that has arrived whole.
  remote_gone_ = true;
  if (!inbound_.ended) reset("the peer's helper has gone");
}

void Relay::on_program_closed() {
  program_closed_ = true;
  task_.schedule();
}

Delivery Relay::delivery() const {
  // After its FIN, the kernel delivers a plain stream by itself.
  if (!program_closed_ || ended_ || (!has_started() && outbound_.fin_sent)) return std::nullopt;
  return sent_at_;
}

void Relay::run() {
  if (ended_) return;
  deliver_backlog();
  if (network_) receive_plain();
  if (remote_gone_ || is_reset()) {
    // As from a closed socket, the answer to any byte is a reset.
    if (!is_reset() && !(outbound_.unsent().bytes.empty() && local_.read(scratch()).bytes.empty()))
      reset(kClosedByPeer);
    outbound_.fin_sent = local_.got_fin();
  } else if (outbound_.has_started()) {
    send_over_dts();
  } else if (loop_.now() < hold_until_) {
    task_.schedule_by(hold_until_);
  } else if (network_) {
    send_plain();
  }
  if (network_ && !outbound_.has_started()) watch_network();
  mirror_outage();
  check_end();
}

void Relay::receive_plain() {
  const bool is_needed = !inbound_.has_started();
  // Once the peer has started, this only discards bytes that it has sent again over dts.
  if (!is_needed || inbound_.backlog.empty()) {
    const Piece piece = network_->read(scratch());
    if (is_needed) deliver(piece);
    if (network_->may_have_input()) task_.schedule();
  }
  if (!is_needed) return;
  inbound_.ended |= network_->got_fin();
  // The peer's helper resets the network socket when it has finished with the stream, and that can
  // overtake its frames. So while there is a peer, the frames say how the stream ends.
  if (network_->has_failed() && peer_ == nullptr) {
    drain_network();
    reset("its plain TCP connection has failed");
  }
  deliver_backlog();
}

// Takes all that the network socket holds, which the kernel's receive buffer bounds.
void Relay::drain_network() {
  if (!network_ || inbound_.has_started()) return;
  std::size_t left = get_option(network_->socket(), SOL_SOCKET, SO_RCVBUF) + kMessageBytesMax;
  while (left != 0) {
    network_->look_again();
    const Piece piece = network_->read(scratch().first(std::min(left, kMessageBytesMax)));
    if (piece.bytes.empty()) break;
    deliver(piece);
    left -= piece.bytes.size();
  }
  inbound_.ended |= network_->got_fin();
}

void Relay::deliver(Piece piece) {
  if (inbound_.backlog.empty()) {
    const std::size_t written = local_.write(piece);
    inbound_.backlog.skip(written);
    piece.bytes = piece.bytes.subspan(written);
  }
  inbound_.backlog.append(piece);
}

void Relay::deliver_backlog() {
  Backlog& backlog = inbound_.backlog;
  while (const std::size_t written = local_.write(backlog.piece_at(backlog.begin()))) {
    backlog.drop_before(backlog.begin() + written);
  }
  if (inbound_.ended && backlog.empty() && !std::exchange(fin_delivered_, true)) local_.send_fin();
  if (const auto limit = inbound_.grant()) send(Kind::kCredit, *limit);
}

void Relay::note_sent(std::size_t count) {
  outbound_.note_sent(count);
  sent_at_ = loop_.now();
}

void Relay::send_plain() {
  if (outbound_.unsent().bytes.empty()) outbound_.append(local_.read(scratch()));
  while (const std::size_t written = network_->write(outbound_.unsent())) {
    note_sent(written);
  }
  if (!outbound_.unsent().bytes.empty()) return;
  if (local_.may_have_input()) task_.schedule();
  if (local_.got_fin() && !std::exchange(outbound_.fin_sent, true)) {
    network_->send_fin();
    reset_on_close(network_->socket(), false);
  }
}

// It sends one frame in each turn, so that the streams share the connection.
void Relay::send_over_dts() {
  const auto has_more = [this] {
    return !outbound_.unsent().bytes.empty() || local_.may_have_input();
  };
  // A FIN needs no credit, but is found only by a read, and that could yield a byte instead.
  const std::uint64_t credit = outbound_.credit(program_closed_ || local_.has_failed());
  if (credit == 0 && outbound_.unsent().bytes.empty()) {
    outbound_.append(local_.read(scratch().first(1)));
  }
  if (credit != 0 && has_more() && !waits_for_room_) {
    ByteSpan room = peer_->room_for_data(id_);
    waits_for_room_ = room.empty();
    room = room.first(std::min<std::uint64_t>(room.size(), credit));
    Piece piece = outbound_.unsent();
    if (piece.bytes.empty()) piece = local_.read(room);
    piece.bytes = piece.bytes.first(std::min(piece.bytes.size(), room.size()));
    if (!piece.bytes.empty()) {
      send(piece.urgent ? Kind::kUrgent : Kind::kData, 0, piece.bytes);
      note_sent(piece.bytes.size());
    }
    if (has_more() && !waits_for_room_) task_.schedule();
  }
  if (!has_more() && local_.got_fin() && !std::exchange(outbound_.fin_sent, true)) send(Kind::kFin);
}

void Relay::watch_network() {
  if (outbound_.awaits_acknowledgement()) {
    outbound_.note_unacknowledged(network_->count_unacknowledged());
  }
  if (peer_ == nullptr && loop_.now() - network_checked_at_ >= kNetworkCheckInterval) {
    const auto info = get_option<tcp_info>(network_->socket(), IPPROTO_TCP, TCP_INFO);
    set_unreachable(info.tcpi_retransmits > 2 || info.tcpi_probes > 1);
    network_checked_at_ = loop_.now();
  }
  task_.schedule_by(loop_.now() + kNetworkCheckInterval);
}

// While the other host is unreachable, the local socket gets no answers either. So the program's
// own keepalive and TCP_USER_TIMEOUT end the connection just when they would on kernel TCP.
void Relay::mirror_outage() {
  const bool mutes = unreachable_since_ != kNever && inbound_.backlog.empty() &&
                     (muted_ || local_.count_unacknowledged() == 0);
  if (unreachable_since_ != kNever) task_.schedule_by(loop_.now() + kNetworkCheckInterval);
  if (std::exchange(muted_, mutes) == mutes) return;
  set_muted(local_.socket(), mutes);
  // The program's socket may time out unheard. After the outage, a probe then gets a reset.
  set_option(local_.socket(), IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(local_.socket(), SOL_SOCKET, SO_KEEPALIVE, mutes ? 0 : 1);
}

bool Relay::is_outbound_done() const {
  return outbound_.fin_sent &&
         (has_started() || !network_ || network_->count_unacknowledged() == 0);
}

// A closed socket answers late bytes with a reset, which the peer must hear of.
bool Relay::is_inbound_done() const {
  return (fin_delivered_ && local_.count_unsent() == 0) ||
         (program_closed_ && local_.count_unacknowledged() == 0);
}

bool Relay::has_stalled(std::size_t left) {
  if (progress_at_ == kNever || left != left_at_progress_) progress_at_ = loop_.now();
  left_at_progress_ = left;
  return loop_.now() - progress_at_ >= kResetPatience;
}

void Relay::check_end() {
  if (is_reset()) {
    const std::size_t left = inbound_.backlog.size() + local_.count_unsent();
    if (left == 0 || local_.has_failed() || has_stalled(left)) return end(Kind::kReset);
  } else if (local_.has_failed()) {
    const bool is_read = local_.input_ended() && outbound_.unsent().bytes.empty();
    if (has_started()) {
      if (is_read) return end(Kind::kReset);
    } else {
      const std::size_t left = network_ ? network_->count_unsent() : 0;
      if ((is_read && left == 0) || has_stalled(left + outbound_.count_sent())) {
        return end(Kind::kReset);
      }
    }
  } else if (is_outbound_done() && is_inbound_done()) {
    reset_on_close(local_.socket(), false);
    return end(Kind::kDetach);
  }
  if (program_closed_ && unreachable_since_ != kNever &&
      loop_.now() - unreachable_since_ >= kOrphanTimeout) {
    return end(Kind::kReset);
  }
  // The kernel has no event for a send queue that has become empty.
  const bool awaits_kernel = is_reset() || local_.has_failed() ||
                             (outbound_.fin_sent && (program_closed_ || fin_delivered_));
  if (!awaits_kernel) return;
  recheck_ = std::clamp<Duration>(2 * recheck_, 1ms, kResetPatience / 2);
  task_.schedule_by(loop_.now() + recheck_);
}

void Relay::end(Kind farewell) {
  ended_ = true;
  send(farewell, farewell == Kind::kDetach ? inbound_.backlog.begin() : 0);
  if (peer_ != nullptr) std::exchange(peer_, nullptr)->detach(id_);
  // Not by closing it, since a child that the program forked during the connect has it too.
  if (network_ && farewell == Kind::kReset) disconnect(network_->socket());
  owner_.schedule();
}

}  // namespace dts::preload
