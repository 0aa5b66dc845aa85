// How connections begin, and who is kept out.
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <fstream>

#include "dts/cm/connect_requests.h"
#include "dts/cm/handshake_params.h"
#include "tests/host/relay.h"
#include "tests/host/rig.h"
#include "transports/tcp/tcp.h"

namespace dts::test {
namespace {

using testing::HasSubstr;

const std::string kTcp = "paths: [{name: tcp, transport: tcp}]\n";
// No host has this interface, so the tests never touch a real NIC.
const std::string kRoceAndTcp =
    "paths: [{name: fast, transport: roce, interface: absent0}, {name: tcp, transport: tcp}]\n";

std::string new_key(const std::string& name) {
  std::string file = testing::TempDir() + name + std::to_string(runtime::random_u64());
  generate_key_file(file).value();
  return file;
}

class Handshake : public Rig {
 protected:
  End& serve(const std::string& yaml, std::string_view at = "127.0.0.1:0") {
    End& server = add_end(config_of(yaml));
    listener = server.worker->listen(address_of(at)).value();
    return server;
  }
  End& join(const std::string& yaml, End& server) {
    End& client = add_end(config_of(yaml));
    connect(client, listener.address, server);
    return client;
  }
  Error failure(const std::string& yaml) {
    End& client = add_end(config_of(yaml));
    client.connection = client.worker->connect(listener.address).value();
    next(client, Kind::kClosed);
    EXPECT_EQ(client.count(Kind::kConnected), 0);
    return client.info().error;
  }
  // The listener's reply to a connect request.
  runtime::Reply reply_to(const runtime::Bytes& request) {
    const auto reactor = Reactor::create().value();
    transport::TcpWorker tcp_worker(*reactor);
    std::optional<runtime::Reply> reply;
    const auto dial = tcp_worker.dial({}, {}, listener.address, request, [&](auto dialled) {
      reply = runtime::reply_of(dialled.value().answer);
    });
    until([&] {
      reactor->run_descriptors(reactor->now());
      reactor->run_timers();
      return reply.has_value();
    });
    return reply.value_or(runtime::Reply::kYes);
  }

  ListenerInfo listener;
};

TEST_F(Handshake, OperationsPostedBeforeItRunAfterIt) {
  End& server = serve(kTcp);
  End& client = add_end(config_of(kTcp));
  client.connection = client.worker->connect(listener.address).value();
  client.post(Operation::send("early"));
  EXPECT_EQ(next(server, Kind::kConnected).id, listener.id);
  EXPECT_EQ(run(server, Operation::receive(keep(Bytes(8)))).size, 5);
  EXPECT_EQ(client.info().reason, "first choice");
  EXPECT_EQ(client.info().peer, listener.address);
  EXPECT_EQ(client.info().local, server.info().peer);
}

TEST_F(Handshake, WithNoRoceDeviceBothEndsUseTcpAndSayWhy) {
  End& server = serve(kRoceAndTcp);
  End& client = join(kRoceAndTcp, server);
  for (const End* end : {&client, &server}) {
    EXPECT_EQ(end->info().path, "tcp");
    EXPECT_THAT(end->info().reason, HasSubstr("fallback: fast: "));
    EXPECT_NE(end->info().paths[0].problem.code, Errc::kOk);
    EXPECT_EQ(end->info().switch_count, 0);
  }
  expect_message_passes(client, server);
}

TEST_F(Handshake, EitherEndCanRequireRoce) {
  serve(kRoceAndTcp);
  EXPECT_THAT(failure(kRoceAndTcp + "require: roce").message, HasSubstr("roce is required"));
  serve(kRoceAndTcp + "require: roce");
  EXPECT_EQ(failure(kRoceAndTcp).code, Errc::kNoPath);
}

TEST_F(Handshake, PathsMatchByNameOrByTransportWhenOneEndHasNoList) {
  End& server =
      serve("paths: [{name: b, transport: tcp}, {name: a, transport: tcp, address: 127.0.0.2}]");
  const std::string reversed = "paths: [{name: a, transport: tcp}, {name: b, transport: tcp}]";
  EXPECT_EQ(join(reversed, server).info().path, "a");
  EXPECT_EQ(server.info().path, "a");
  EXPECT_THAT(failure(kTcp).message, HasSubstr("tcp: the accepting end has no such path"));
  EXPECT_EQ(join("", server).info().path, "tcp");
}

TEST_F(Handshake, AWrongOrMissingKeyIsRefusedAndHarmsNobody) {
  const std::string right = kTcp + "key_file: " + new_key("right");
  End& server = serve(right);
  End& client = join(right, server);
  const Error wrong = failure(kTcp + "key_file: " + new_key("wrong"));
  EXPECT_EQ(wrong.code, Errc::kWrongKey);
  EXPECT_THAT(wrong.message, HasSubstr("keys differ"));
  EXPECT_THAT(failure(kTcp).message, HasSubstr("only the accepting end has a key_file"));
  EXPECT_EQ(server.count(Kind::kConnected) + server.count(Kind::kClosed), 0);
  expect_message_passes(client, server);

  serve(kTcp);
  EXPECT_THAT(failure(right).message, HasSubstr("only the connecting end has a key_file"));
}

TEST_F(Handshake, AKeyFileIsPrivateNeverReplacedAndChecked) {
  const std::string file = new_key("key");
  struct stat status {};
  ASSERT_EQ(::stat(file.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600);
  EXPECT_FALSE(generate_key_file(file));
  std::ofstream(file) << "secret\n";
  EXPECT_THAT(Context::create({.key_file = file}).error().message, HasSubstr("is not a key"));
  EXPECT_THAT(Context::create({.key_file = file + "x"}).error().message, HasSubstr("cannot read"));
}

TEST_F(Handshake, StrangersAreTurnedAway) {
  using runtime::Reply;
  End& server = serve(kTcp);
  End& client = join(kTcp, server);
  EXPECT_EQ(reply_to(pattern(20, 1)), Reply::kMalformed);
  EXPECT_EQ(reply_to(runtime::Hello{.version_min = 200, .version_max = 201}.encode()),
            Reply::kWrongVersion);
  EXPECT_EQ(reply_to(runtime::Hello{.version_max = 201}.encode()), Reply::kYes);
  EXPECT_EQ(reply_to(runtime::SessionRequest{.session = 5, .generation = 9}.encode({})),
            Reply::kUnknownSession);

  const Fd socket = connect_socket(listener.address);
  const std::string_view request = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
  ASSERT_EQ(::send(socket.get(), request.data(), request.size(), 0), request.size());
  until([&] {
    char byte = 0;
    return ::recv(socket.get(), &byte, 1, MSG_DONTWAIT) == 0 || errno == ECONNRESET;
  });
  EXPECT_EQ(server.count(Kind::kConnected) + server.count(Kind::kClosed), 0);
  expect_message_passes(client, server);
}

TEST_F(Handshake, AMalformedFrameEndsOnlyItsOwnConnection) {
  End& server = serve(kTcp);
  Relay relay(listener.address);
  also_poll_ = [&] { relay.poll(); };
  End& victim = add_end(config_of(kTcp));
  connect(victim, relay.address(), server);
  const ConnectionId victim_at_server = server.connection;
  End& bystander = join(kTcp, server);

  // A well-framed header of one byte, with a type that needs more.
  relay.inject({std::byte{1}, {}, {}, {}, std::byte{3}});
  const Event closed = next(server, Kind::kClosed);
  EXPECT_EQ(closed.connection, victim_at_server);
  EXPECT_EQ(closed.status, Errc::kProtocol);
  EXPECT_EQ(next(victim, Kind::kClosed).status, Errc::kPeerLost);
  expect_message_passes(bystander, server);
}

TEST_F(Handshake, ParamsThatAreCutOrOutOfRangeAreErrors) {
  runtime::HandshakeParams params{
      .listen_port = address_of("[::1]:7"),
      .paths = {{"a\n", TransportKind::kRoce, false, {address_of("127.0.0.1:9")}}}};
  const runtime::Bytes bytes = params.encode();
  const runtime::HandshakeParams back = runtime::HandshakeParams::decode(bytes).value();
  EXPECT_EQ(back.listen_port, params.listen_port);
  EXPECT_EQ(back.paths.at(0).name, "a?");
  EXPECT_EQ(back.paths.at(0).addresses, params.paths[0].addresses);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(runtime::HandshakeParams::decode(ByteView(bytes).first(size)).code(), Errc::kProtocol)
        << size;
  }
  params.limits.depth = 1 << 30;
  EXPECT_EQ(runtime::HandshakeParams::decode(params.encode()).code(), Errc::kProtocol);
}

TEST_F(Handshake, ADeadOrSilentAddressFailsTheConnect) {
  End& server = serve(kTcp);
  server.paused = true;
  EXPECT_EQ(failure(kTcp + "connect_timeout: 50ms").code, Errc::kTimedOut);
  server.worker.reset();
  EXPECT_EQ(failure(kTcp).code, Errc::kRefused);
}

TEST_F(Handshake, AFullOrStoppedListenerRefusesNewConnectionsAndKeepsOldOnes) {
  End& server = serve(kTcp + "connections_max: 1");
  End& client = join(kTcp + "connections_max: 1", server);
  EXPECT_THAT(failure(kTcp).message, HasSubstr("limit of connections"));
  EXPECT_EQ(client.worker->connect(listener.address).code(), Errc::kExhausted);
  server.worker->stop_listening(listener.id);
  EXPECT_THAT(failure(kTcp).message, HasSubstr("accepts no new connections"));
  expect_message_passes(client, server);
  EXPECT_TRUE(server.worker->listen(listener.address));
}

TEST_F(Handshake, BothEndsCanAdoptAConnectedSocket) {
  const std::string paths =
      "paths: [{name: own, transport: tcp, address: 127.0.0.2}, {name: adopted, transport: tcp}]";
  Address address = address_of("127.0.0.1:0");
  const Fd listening = listen_socket(address);
  End& client = add_end(config_of(paths));
  End& server = add_end(config_of(paths));
  client.connection =
      client.worker->adopt(connect_socket(address).release(), Role::kConnecting).value();
  server.connection =
      server.worker->adopt(::accept(listening.get(), nullptr, nullptr), Role::kAccepting).value();
  expect_message_passes(server, client);
  EXPECT_EQ(client.info().path, "own");
  EXPECT_EQ(client.info().paths[1].state, PathState::kStandby);
  EXPECT_EQ(client.info().peer, address);
  EXPECT_FALSE(client.worker->adopt(::socket(AF_INET, SOCK_DGRAM, 0), Role::kAccepting));
}

TEST_F(Handshake, TwoAdoptersInOneRoleFail) {
  Address address = address_of("127.0.0.1:0");
  const Fd listening = listen_socket(address);
  End& end = add_end(config_of(kTcp));
  ASSERT_TRUE(end.worker->adopt(connect_socket(address).release(), Role::kConnecting));
  ASSERT_TRUE(end.worker->adopt(::accept(listening.get(), nullptr, nullptr), Role::kConnecting));
  EXPECT_NE(next(end, Kind::kClosed).status, Errc::kOk);
  EXPECT_NE(next(end, Kind::kClosed).status, Errc::kOk);
}

}  // namespace
}  // namespace dts::test
