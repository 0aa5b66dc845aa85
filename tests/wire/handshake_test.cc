// Recorded TCP connections, played over loopback to a live worker: the preamble, the handshake with
// fixed keys, a message each way, a JOIN and an ASK. A channel is a socket, in the order of
// dialling.
#include <poll.h>
#include <sodium.h>
#include <sys/socket.h>

#include <fstream>

#include "dts/cm/connect_requests.h"
#include "dts/cm/handshake_params.h"
#include "tests/host/relay.h"
#include "tests/host/rig.h"
#include "tests/wire/tape.h"

namespace dts::wire {
namespace {

using runtime::Key;
using test::address_of;
using test::End;

// Each key is 32 of one byte.
constexpr unsigned char kLeaderKey = 0x11, kFollowerKey = 0x22, kSharedKey = 0x33;
unsigned char next_private_key = 0;

void fix_private_keys() {
  static randombytes_implementation fixed = randombytes_sysrandom_implementation;
  fixed.buf = [](void* into, std::size_t size) {
    randombytes_sysrandom_implementation.buf(into, size);
    if (size == sizeof(Key)) std::memset(into, next_private_key, size);
  };
  randombytes_set_implementation(&fixed);
}

unsigned char* raw(ByteView bytes) {
  return reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
}
Key key_of(unsigned char byte) {
  Key key;
  key.fill(std::byte{byte});
  return key;
}
Key hmac(const Key& key, ByteView first, ByteView second) {
  const Bytes text = fuzz::Script().add(first).add(second).bytes;
  Key mac{};
  crypto_auth_hmacsha256(raw(mac), raw(text), text.size(), raw(key));
  return mac;
}

// As docs/protocol.md derives it, without the product's help.
Key secret_of(const Tape& tape) {
  const ByteView hello = ByteView(tape.at(0).bytes).subspan(6);
  const ByteView follower = Frame(tape.at(2).bytes).header.subspan(1);
  Key shared_point{};
  EXPECT_EQ(crypto_scalarmult(raw(shared_point), raw(key_of(kLeaderKey)), raw(follower)), 0);
  return hmac(key_of(kSharedKey), shared_point,
              fuzz::Script().add(hello).choose(1).add(follower).bytes);
}

// The listen port's number differs from run to run, and a later version may append fields to the
// parameters and to each path.
bool params_extend(ByteView live_bytes, ByteView recorded_bytes) {
  if (!fuzz::starts_with(live_bytes, recorded_bytes.first(11))) return false;
  fuzz::Input live(live_bytes.subspan(11)), recorded(recorded_bytes.subspan(11));
  bool same = live.block() == recorded.block();
  live.take<std::uint16_t>();
  recorded.take<std::uint16_t>();
  while (!recorded.empty()) {
    // A recorded peer ignores the flag that offers encryption. It follows the name and transport.
    Bytes path = live.block();
    path.at(sizeof(std::uint16_t) + std::to_integer<std::size_t>(path.at(0)) + 1) &= ~std::byte{8};
    same &= fuzz::starts_with(path, recorded.block());
  }
  return same;
}

// The test's end of a connection. It cuts what arrives into a preamble and frames.
struct Tap {
  std::vector<Bytes> read() {
    std::array<std::byte, 4096> bytes;
    const ssize_t got = recv(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (got > 0) held.insert(held.end(), bytes.begin(), bytes.begin() + got);
    std::vector<Bytes> whole;
    while (held.size() >= 5 + (opened ? 0U : 1U)) {
      const std::size_t size = opened ? Frame::size_in(held) : 6 + std::to_integer<int>(held[5]);
      if (size == 0 || size > held.size()) break;
      opened = true;
      whole.push_back(fuzz::to_bytes(ByteView(held).first(size)));
      held = fuzz::to_bytes(ByteView(held).subspan(size));
    }
    return whole;
  }
  void write(ByteView bytes) const {
    ASSERT_EQ(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  Fd socket;
  Bytes held;
  bool opened = false;
  std::vector<Bytes> unmatched;
};

bool is_preamble(ByteView bytes) { return text_of(bytes).starts_with("dts1"); }

class RecordedHandshake : public test::Rig {
 protected:
  RecordedHandshake() { fix_private_keys(); }

  // The recorded peer answers no probe, so the timeouts are long.
  End& add(bool has_key) {
    const std::string file = testing::TempDir() + "wire.key";
    std::ofstream(file) << "dts-key-1:" << to_hex(key_of(kSharedKey)) << '\n';
    return add_end(
        test::config_of("paths: [{name: a, transport: tcp}, {name: b, transport: tcp}]\n"
                        "queue_depth: 256\nmessage_buffer: 256KiB\nconnect_timeout: 60s\n"
                        "detect_floor: 10s\nheartbeat: 20s\nsession_timeout: 120s\n" +
                        (has_key ? "key_file: " + file : "")));
  }
  End& start_leader() {
    End& leader = add(true);
    listener_ = test::listen_socket(listener_address_);
    next_private_key = kLeaderKey;
    leader.connection = leader.worker->connect(listener_address_).value();
    leader.post(Operation::send("from the leader"));
    return leader;
  }
  End& start_follower(bool has_key) {
    End& follower = add(has_key);
    next_private_key = kFollowerKey;
    follower_address_ = follower.worker->listen(address_of("127.0.0.1:0")).value().address;
    return follower;
  }
  void answer_once_connected(End& follower) {
    if (follower.connection == ConnectionId{} || std::exchange(answered_, true)) return;
    follower.post(Operation::send("from the follower"));
  }
  Fd try_accept() const {
    pollfd ready{listener_.get(), POLLIN};
    return ::poll(&ready, 1, 0) == 1 ? Fd(accept4(ready.fd, nullptr, nullptr, SOCK_CLOEXEC)) : Fd();
  }
  // From another address than the recorded leader's, so that its listen port is never dialled.
  Fd dial_follower() const {
    Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const Address from = address_of("127.0.0.3:0");
    EXPECT_EQ(bind(socket.get(), from.data(), from.size()), 0);
    EXPECT_EQ(::connect(socket.get(), follower_address_.data(), follower_address_.size()), 0);
    return socket;
  }

  void expect_outcome(End& end, std::string_view message) {
    Bytes& got = keep(Bytes(64));
    EXPECT_EQ(text_of(ByteView(got).first(run(end, Operation::receive(got)).size)), message);
    until([&] { return end.info().paths.at(1).problem.code == Errc::kOk; });
    EXPECT_EQ(end.info().path, "a");
  }

  // Two live workers, with the test between them.
  void record(const std::string& name, bool follower_has_key) {
    End& leader = start_leader();
    End& follower = start_follower(follower_has_key);
    Tape tape;
    std::deque<std::array<Tap, 2>> pairs;
    also_poll_ = [&] {
      answer_once_connected(follower);
      if (Fd socket = try_accept()) pairs.push_back({Tap{std::move(socket)}, Tap{dial_follower()}});
      for (std::size_t i = 0; i < 2 * pairs.size(); ++i) {
        for (const Bytes& bytes : pairs[i / 2][i % 2].read()) {
          tape.push_back({std::to_string(i / 2), bytes, kSides[i % 2]});
          pairs[i / 2][1 - i % 2].write(bytes);
        }
      }
    };
    if (follower_has_key) {
      expect_outcome(leader, "from the follower");
      expect_outcome(follower, "from the leader");
      const Key secret = secret_of(tape);
      const Bytes ask = runtime::SessionRequest{runtime::RequestKind::kAsk,
                                                runtime::session_id(secret, false), 0, 77}
                            .encode(secret);
      const Tap asker{test::connect_socket(listener_address_)};
      asker.write(fuzz::Script().add(bytes_of("dts1?")).choose(ask.size()).add(ask).bytes);
      until([&] { return tape.back().channel == "2" && tape.back().side == Side::kFollower; });
    } else {
      next(leader, Event::Kind::kClosed);
    }
    also_poll_ = nullptr;
    write_tape(name, tape);
  }

  // Says the recorded peer's part, and waits at each point for what that peer had heard.
  End& play(const std::string& name, Side live, bool follower_has_key) {
    const Tape tape = read_tape(name);
    secret_ = secret_of(tape);
    End& end = live == Side::kLeader ? start_leader() : start_follower(follower_has_key);
    for (const Entry& entry : tape) {
      SCOPED_TRACE(to_line(entry));
      if (live == Side::kLeader && entry.channel == "2") continue;  // It has no cause to ask.
      Tap& tap = taps_[entry.channel];
      if (live == Side::kFollower && !tap.socket) tap.socket = dial_follower();
      if (!tap.socket) until([&] { return static_cast<bool>(tap.socket = try_accept()); });
      if (entry.side != live) {
        tap.write(entry.bytes);
        continue;
      }
      const int type = is_preamble(entry.bytes) ? 0 : Frame(entry.bytes).type();
      if (type == 16 || type == 32 || type == 33) continue;  // These depend on timing.
      expect_alike(await(end, live, tap, type), entry.bytes);
    }
    return end;
  }

 private:
  // Type 0 is the preamble.
  Bytes await(End& end, Side live, Tap& tap, int type) {
    const auto find = [&] {
      return std::ranges::find_if(tap.unmatched, [&](const Bytes& bytes) {
        return type == (is_preamble(bytes) ? 0 : Frame(bytes).type());
      });
    };
    until([&] {
      if (live == Side::kFollower) answer_once_connected(end);
      for (Bytes& bytes : tap.read()) tap.unmatched.push_back(std::move(bytes));
      return find() != tap.unmatched.end();
    });
    Bytes found = *find();
    tap.unmatched.erase(find());
    return found;
  }

  void expect_alike(ByteView live_bytes, ByteView recorded_bytes) const {
    SCOPED_TRACE("live: " + to_hex(live_bytes));
    if (is_preamble(recorded_bytes)) {
      EXPECT_TRUE(fuzz::same(live_bytes, recorded_bytes));
      return;
    }
    const Frame live(live_bytes), recorded(recorded_bytes);
    if (recorded.type() == 65 || recorded.type() == 66) {
      const Key proof =
          hmac(secret_, bytes_of(live.type() == 65 ? "offer" : "welcome"), live.payload);
      EXPECT_EQ(to_hex(live.header.subspan(1)), to_hex(proof));
      EXPECT_TRUE(params_extend(live.payload, recorded.payload));
    } else if (recorded.type() == 67) {  // Its words may change, but not its code.
      EXPECT_TRUE(fuzz::same(live.header, recorded.header));
      EXPECT_TRUE(fuzz::starts_with(live.payload, recorded.payload.first(1)));
    } else {
      EXPECT_TRUE(live.extends(recorded));
    }
  }

  Address listener_address_ = address_of("127.0.0.1:0");
  Address follower_address_;
  Fd listener_;
  std::map<std::string, Tap> taps_;
  Key secret_{};
  bool answered_ = false;
};

TEST(RecordedParameters, HaveNoLaterFeature) {
  for (const Entry& entry : read_tape("v1/meeting")) {
    if (is_preamble(entry.bytes) || Frame(entry.bytes).type() != 65) continue;
    runtime::HandshakeParams params =
        runtime::HandshakeParams::decode(Frame(entry.bytes).payload).value();
    EXPECT_FALSE(params.limits.takes_heads);
    params.limits.takes_heads = true;
    EXPECT_TRUE(runtime::HandshakeParams::decode(params.encode()).value().limits.takes_heads);
    return;
  }
  FAIL() << "the recording has no OFFER";
}

TEST_F(RecordedHandshake, IsThere) {
  if (wants_recording("v1/meeting")) record("v1/meeting", true);
  EXPECT_EQ(read_tape("v1/meeting").back().channel, "2");
}

TEST_F(RecordedHandshake, ARefusedOneIsThere) {
  if (wants_recording("v1/meeting_refused")) record("v1/meeting_refused", false);
  EXPECT_EQ(Frame(read_tape("v1/meeting_refused").back().bytes).type(), 67);
}

TEST_F(RecordedHandshake, ConnectsToALiveFollower) {
  expect_outcome(play("v1/meeting", Side::kFollower, true), "from the leader");
}

TEST_F(RecordedHandshake, AcceptsALiveLeader) {
  expect_outcome(play("v1/meeting", Side::kLeader, true), "from the follower");
}

TEST_F(RecordedHandshake, IsRefusedByALiveFollowerWithNoKey) {
  EXPECT_EQ(play("v1/meeting_refused", Side::kFollower, false).count(Event::Kind::kConnected), 0);
}

TEST_F(RecordedHandshake, RefusesALiveLeader) {
  End& leader = play("v1/meeting_refused", Side::kLeader, false);
  EXPECT_EQ(next(leader, Event::Kind::kClosed).status, Errc::kWrongKey);
}

}  // namespace
}  // namespace dts::wire
