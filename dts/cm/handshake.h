// The handshake: CHALLENGE, OFFER, then WELCOME or REFUSE, as frames on the handshake's socket.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "dts/cm/handshake_params.h"
#include "dts/cm/listen_ports.h"
#include "dts/cm/paths.h"
#include "dts/cm/worker_resources.h"
#include "transports/link.h"

namespace dts::runtime {

// One end of one handshake. It agrees on the session's secret, proves the shared key, and
// negotiates the paths. The leader is the end that connects, and the follower is the end that
// accepts.
//
// A Connector or the Acceptor owns it, and only the worker's thread calls it. It has no time limit
// of its own.
class Handshake final : private transport::LinkHandler {
 public:
  // Called once. The link is the handshake's socket if that becomes a path's link, and otherwise
  // null. The callback must give the link a new handler at once, and may not destroy the handshake.
  using Done = std::function<void(Result<SessionParams>, std::unique_ptr<transport::Link>)>;

  Handshake(WorkerResources& resources, ListenPorts& listen_ports, Done done);
  ~Handshake();

  // An address that the leader dials.
  struct Target {
    Address address;
    // For an alternate: the address that the application gave, and the listener that must answer.
    Address named;
    std::uint64_t listener = 0;
  };

  // The leader dials with hello() as its connect request, and passes the result to lead().
  Bytes hello(const Target& target) const;
  void lead(transport::DialResult dialled, const Target& target);
  // Begins the follower's side. `listen_port` is the port that the peer dialled, and `listener` is
  // the port of the application's listener that the peer wants. Both are null on an adopted socket.
  void follow(std::unique_ptr<transport::Link> link, ByteView hello, const AddressPair& ends,
              std::shared_ptr<ListenPort> listen_port, std::shared_ptr<ListenPort> listener);

  // Takes back the socket that Done was given, to close it.
  void discard(std::unique_ptr<transport::Link> link) {
    if (link) link_ = std::move(link);
  }

  // True once Done has been called.
  bool has_ended() const { return step_ >= Step::kClosing; }
  // True once the last frame is written and the socket is fenced or handed on. Destroying the
  // handshake then loses nothing.
  bool is_closed() const { return step_ == Step::kClosed; }
  // Called when is_closed() becomes true. It may not destroy the handshake.
  std::function<void()> on_closed;

 private:
  enum class Step : std::uint8_t {
    kNew,
    kAwaitChallenge,
    kAwaitOffer,
    kAwaitWelcome,
    kClosing,
    kClosed
  };
  enum class Type : std::uint8_t { kChallenge = 64, kOffer = 65, kWelcome = 66, kRefuse = 67 };

  void on_header(ByteView header, std::size_t payload_size) override;
  ByteSpan receive_buffer(std::size_t offset) override;
  void on_payload() override;
  void on_direct_done(std::size_t /*count*/) override {}
  void on_probe_answered() override {}
  void on_writable() override {}
  void on_failed(const Error& error) override;
  void on_fenced() override;

  template <typename Work>
  void guarded(Work work);
  void defer(std::function<void()> step);
  void send(Type type, const Key& tag, ByteView body = {});
  void send_params(Type type, const HandshakeParams& params);
  Key proof(Type type, ByteView body) const;
  void note_public_keys(const Key& peer, const Key& follower);
  bool derive_secret(const std::optional<Key>& key);
  bool proves_a_key();
  void send_offer();
  void take_offer();
  Result<HandshakeParams> check_offer();
  void take_welcome();
  void succeed();
  void fail(const Error& error);
  void close();

  WorkerResources& resources_;
  ListenPorts& listen_ports_;
  Done done_;
  KeyExchange keys_;
  Key peer_key_{};    // The public one.
  Bytes transcript_;  // The HELLO request, the agreed version and the follower's public key.
  Step step_ = Step::kNew;
  SessionParams session_params_;
  HandshakeParams offer_;
  std::uint64_t listener_ = 0;  // As in Target.

  Type type_{};  // The frame that is arriving.
  Key tag_{};
  Bytes body_;
  bool frame_deferred_ = false;  // That frame is complete, and waits for the timer to handle it.

  std::unique_ptr<transport::Link> link_;
  std::function<void()> next_;
  Timer timer_;
};

}  // namespace dts::runtime
