// The handshake's state machine, at either end. Its peer can prove the key, so that damaged
// parameters reach the negotiation of the paths.
#include "dts/cm/handshake.h"
#include "tests/fuzz/target.h"

namespace dts::fuzz {
namespace {

using runtime::HandshakeParams;
using runtime::Key;
using runtime::SessionParams;

enum class Type : std::uint8_t { kChallenge = 64, kOffer = 65, kWelcome = 66, kRefuse = 67 };
enum class Happening : std::uint8_t {
  kChallenge,
  kProvenParams,
  kRawFrame,
  kTimersRun,
  kLinkFails,
  kCount
};

constexpr Key kKey{std::byte{7}};
const Address kHere = Address::parse("127.0.0.1:7471").value();
const Address kThere = Address::parse("127.0.0.2:7471").value();

// What the handshake has done to its socket. It outlives the link.
struct Wire {
  transport::LinkHandler* handler = nullptr;  // Null once the link is gone or handed on.
  std::vector<std::pair<Bytes, Bytes>> said;
  bool is_reporting = false;
  bool has_failed = false;
  bool is_fenced = false;
};

class FakeLink final : public transport::Link {
 public:
  explicit FakeLink(Wire& wire) : wire_(wire) {}
  ~FakeLink() override { wire_.handler = nullptr; }

  transport::LinkCaps caps() const override { return {}; }
  void set_handler(transport::LinkHandler& handler) override { wire_.handler = &handler; }
  bool send(ByteView header, ByteView payload) override {
    require(!wire_.is_reporting, "a handler does not call its link from inside a report");
    require(payload.size() <= runtime::kParamsBytesMax, "it sends only what a peer would take");
    wire_.said.emplace_back(to_bytes(header), to_bytes(payload));
    return true;
  }
  void flush() override {}
  void fence(FenceWhen /*when*/) override {
    require(!wire_.is_reporting && !std::exchange(wire_.is_fenced, true), "it fences once");
  }

 private:
  Wire& wire_;
};

Config config_for(unsigned choice) {
  constexpr const char* kConfigs[] = {
      "",
      "paths: [{name: a, transport: tcp}, {name: b, transport: tcp, address: 127.0.0.1}]",
      "{require: datagram, stripe: [a, b], paths: [{name: a, transport: datagram, "
      "address: 127.0.0.1}, {name: b, transport: tcp, address: 127.0.0.1}]}",
  };
  Config config = Config::parse(kConfigs[choice % std::size(kConfigs)]).value();
  config.key_file = "unread";
  return config;
}

class HandshakeRig final : private runtime::PortHandler {
 public:
  explicit HandshakeRig(Input input)
      : input_(input),
        leads_(input_.take() % 2 == 0),
        resources_(std::make_shared<runtime::ContextImpl>(
                       config_for(input_.take()),
                       std::make_unique<runtime::KeyRing>("", runtime::Keys{kKey, Key{}})),
                   Reactor::create().value()) {}
  virtual ~HandshakeRig() = default;

  void play() {
    leads_ ? start_leader() : start_follower();
    while (!input_.empty()) happen(input_.choose<Happening>());
    happen(Happening::kLinkFails);
    for (int round = 0; round < 3; ++round) happen(Happening::kTimersRun);
    require(outcomes_ == 1 && handshake_.is_closed(), "a handshake ends once its link has");
  }

 private:
  void start_leader() {
    const runtime::Handshake::Target target{kThere};
    transcript_ = handshake_.hello(target);
    peer_public_ = runtime::Hello::decode(transcript_).value().public_key;
    Bytes answer = Script().put(runtime::Reply::kYes, runtime::kWireVersionMax).bytes;
    input_.damage(answer);
    if (answer.empty()) answer.resize(1);  // No transport gives an empty one.
    handshake_.lead({answer, std::make_unique<FakeLink>(wire_), kHere}, target);
    derive_secret(keys_.public_key());
  }

  void start_follower() {
    transcript_ = runtime::Hello{.public_key = keys_.public_key()}.encode();
    Bytes hello = transcript_;
    input_.damage(hello);
    handshake_.follow(std::make_unique<FakeLink>(wire_), hello, {kHere, kThere}, nullptr, nullptr);
    if (wire_.said.empty()) return;
    std::ranges::copy(ByteView(wire_.said[0].first).subspan(1), peer_public_.begin());
    derive_secret(peer_public_);
  }

  void derive_secret(const Key& follower) {
    transcript_ = Script{transcript_}.put(runtime::kWireVersionMax).add(follower).bytes;
    secret_ = keys_.secret(peer_public_, kKey, transcript_).value();
  }

  void happen(Happening event) {
    switch (event) {
      case Happening::kChallenge:
        return deliver(Script().put(Type::kChallenge).add(keys_.public_key()).bytes, {});
      case Happening::kProvenParams: {
        const Bytes body = input_.block();
        const Key proof =
            runtime::authenticate(secret_, {bytes_of(leads_ ? "welcome" : "offer"), body});
        has_proven_ = true;
        return deliver(Script().put(leads_ ? Type::kWelcome : Type::kOffer).add(proof).bytes, body);
      }
      case Happening::kRawFrame: {
        Bytes header = input_.block();
        header.resize(std::clamp<std::size_t>(header.size(), 1, transport::kHeaderBytesMax));
        return deliver(header, input_.block());
      }
      case Happening::kTimersRun:
        resources_.reactor().run_timers();
        if (wire_.is_fenced && wire_.handler != nullptr) {
          std::exchange(wire_.handler, nullptr)->on_fenced();
        }
        return;
      default:
        if (wire_.handler == nullptr || wire_.is_fenced || std::exchange(wire_.has_failed, true)) {
          return;
        }
        return wire_.handler->on_failed({Errc::kClosed, "reset"});
    }
  }

  void deliver(ByteView header, ByteView payload) {
    if (wire_.handler == nullptr || wire_.has_failed) return;
    wire_.is_reporting = true;
    wire_.handler->on_header(header, payload.size());
    if (!payload.empty()) {
      const ByteSpan room = wire_.handler->receive_buffer(0);
      require(room.empty() || room.size() == payload.size(), "it takes a body whole or not at all");
      std::ranges::copy(payload.first(room.size()), room.begin());
      wire_.handler->on_payload();
    }
    wire_.is_reporting = false;
  }

  void on_done(const Result<SessionParams>& params, bool has_link) {
    require(++outcomes_ == 1, "a handshake ends once");
    if (!params)
      return require(is_printable(params.error().message), "an error is one line of text");
    require(has_proven_ && params->secret == secret_, "only a peer with the key gets a session");
    require(!params->paths.empty() && params->paths.size() <= kPathsMax, "a session has paths");
    require(has_link == params->handshake_path.has_value() &&
                params->handshake_path.value_or(0) < params->paths.size(),
            "the socket goes to a path that exists");
    require((params->stripe >> params->paths.size()).none(), "a stripe has only such paths");
    for (const runtime::Path& path : params->paths) {
      require(path.config != nullptr || !path.possible(), "it uses only paths of its own config");
      require(is_printable(path.name + path.problem.message), "a path's texts are printable");
    }
  }

  // Nothing dials its ports.
  transport::ConnectReply on_request(const runtime::ListenPort& /*port*/,
                                     ByteView /*request*/) override {
    return {};
  }
  void on_link(runtime::ListenPort& /*port*/, ByteView /*request*/,
               std::unique_ptr<transport::Link> /*link*/, const Address& /*local*/,
               const Address& /*remote*/) override {}
  TimePoint busy_until() const override { return {}; }
  runtime::Room room_for(const runtime::ListenPort& /*port*/, ByteView /*request*/) const override {
    return {};
  }

  Input input_;
  bool leads_;
  Wire wire_;
  runtime::WorkerResources resources_;
  runtime::ListenPorts ports_{resources_, *this};
  runtime::Handshake handshake_{
      resources_, ports_,
      [this](const Result<SessionParams>& params, auto link) { on_done(params, link != nullptr); }};
  runtime::KeyExchange keys_;
  Key peer_public_{};
  Key secret_{};
  Bytes transcript_;
  bool has_proven_ = false;
  int outcomes_ = 0;
};

void run_negotiation(ByteView bytes) { HandshakeRig(Input(bytes)).play(); }

std::vector<Bytes> negotiation_seeds() {
  using enum TransportKind;
  const std::vector<Address> offered = {kThere.with_port(0)};
  const std::vector<Address> answered = {kThere, kHere.with_port(0)};
  const Bytes refusal = runtime::encode_refusal({Errc::kWrongKey, "the keys differ"});
  std::vector<Bytes> seeds;
  for (const bool leads : {true, false}) {
    const std::vector<Address>& addresses = leads ? answered : offered;
    const std::vector<runtime::PathParams> by_config[] = {
        {{"roce", kRoce, false, {}, {Errc::kNoDevice, "none"}}, {"tcp", kTcp, true}},
        {{"a", kTcp, true}, {"b", kTcp, false, addresses, {}, {}, 7472}},
        {{"a", kDatagram, false, addresses, {}, 104, 0, true},
         {"b", kTcp, false, addresses, {}, {}, 0, true}}};
    for (std::size_t config = 0; config < std::size(by_config); ++config) {
      Script script;
      script.choose(leads ? 0 : 1, config, 0);
      if (leads) script.choose(Happening::kChallenge, Happening::kTimersRun);
      const HandshakeParams params{
          .has_key = true, .default_paths = config == 0, .paths = by_config[config]};
      seeds.push_back(Script{script.bytes}
                          .choose(Happening::kProvenParams)
                          .block(params.encode())
                          .choose(Happening::kTimersRun)
                          .bytes);
      seeds.push_back(script.choose(Happening::kRawFrame)
                          .block(Script().put(Type::kRefuse).add(Key()).bytes)
                          .block(refusal)
                          .bytes);
    }
  }
  return seeds;
}

const bool kNegotiation = enrol({"negotiation", run_negotiation, negotiation_seeds, 1000});

}  // namespace
}  // namespace dts::fuzz
