// Opens a connection that the application asked for with connect() or adopt().
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>

#include "base/fd.h"
#include "dts/cm/dial_race.h"
#include "dts/cm/handshake.h"
#include "dts/worker.h"

namespace dts::runtime {

// The reply to a HELLO for which there is room: yes, unless it is malformed or has no common
// version.
transport::ConnectReply answer_hello(ByteView request);
transport::ConnectReply refusal(Reply reply);

// Gets a TCP link to the peer, through a DialRace or over an adopted socket, and runs the handshake
// on it. If a handshake fails, the race goes on with the remaining addresses. The connection owns
// its connector until is_closed(), and only the worker's thread calls it.
class Connector final : private transport::AcceptHandler, private DialRace::Owner {
 public:
  // `done` and `on_closed` follow the rules of Handshake::Done and Handshake::on_closed.
  Connector(WorkerResources& resources, ListenPorts& listen_ports, Handshake::Done done,
            std::function<void()> on_closed);

  Result<> connect(std::span<const Address> addresses);
  Result<> adopt(Fd socket, Role role);

  // These two are as in Handshake.
  void discard(std::unique_ptr<transport::Link> link) {
    handshakes_.back().discard(std::move(link));
  }
  bool is_closed() const { return finished_ && handshakes_.back().is_closed(); }
  const Address& peer() const { return peer_; }
  // Whether the peer's listener has answered at the address of the handshake.
  bool has_dialled() const { return race_.has_value(); }

 private:
  transport::ConnectReply on_request(ByteView request, const Address& from) override;
  void on_link(ByteView request, std::unique_ptr<transport::Link> link, const Address& local,
               const Address& remote) override;
  Bytes hello(const Handshake::Target& target) override;
  void on_answer(transport::DialResult dialled, const Handshake::Target& target) override;
  void on_all_failed(const Error& why) override;

  void add_handshake();
  void on_handshake_done(Result<SessionParams> params, std::unique_ptr<transport::Link> link);
  Result<> hold_dial(Result<std::unique_ptr<transport::Dial>> dial);

  WorkerResources& resources_;
  ListenPorts& listen_ports_;
  Handshake::Done done_;
  std::function<void()> on_closed_;
  std::list<Handshake> handshakes_;  // All but the last have failed.
  bool handshake_used_ = false;
  bool finished_ = false;
  Address peer_;
  std::optional<DialRace> race_;
  std::unique_ptr<transport::Dial> dial_;  // Over an adopted socket.
};

}  // namespace dts::runtime
