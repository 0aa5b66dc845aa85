#include "dts/cm/handshake.h"

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"
#include "dts/cm/encryption.h"

namespace dts::runtime {
namespace {

Error out_of_turn() {
  return {Errc::kProtocol, "the peer's handshake is malformed or out of turn"};
}

// The follower also sends this text to the leader, so it must read correctly in both logs.
Error wrong_key(bool leader_has_key, bool follower_has_key) {
  if (leader_has_key == follower_has_key) return {Errc::kWrongKey, "the two ends' keys differ"};
  return {Errc::kWrongKey, leader_has_key ? "only the connecting end has a key_file"
                                          : "only the accepting end has a key_file"};
}

std::optional<Key> first_key(const WorkerResources& resources) {
  if (!resources.context().keys) return std::nullopt;
  return resources.context().keys->state()->keys.front();
}

}  // namespace

// Every entry point runs through this, so that running out of memory fails only this handshake.
template <typename Work>
void Handshake::guarded(Work work) {
  if (!if_memory_allows(work)) fail(out_of_memory());
}

Handshake::Handshake(WorkerResources& resources, ListenPorts& listen_ports, Done done)
    : resources_(resources),
      listen_ports_(listen_ports),
      done_(std::move(done)),
      timer_(resources.reactor(), [this] { guarded(std::exchange(next_, nullptr)); }) {}

Handshake::~Handshake() = default;

Bytes Handshake::hello(const Target& target) const {
  return Hello{.public_key = keys_.public_key(), .listener = target.listener}.encode();
}

void Handshake::lead(transport::DialResult dialled, const Target& target) {
  guarded([&] {
    const Reply reply = reply_of(dialled.answer);
    if (!dialled.link || reply != Reply::kYes) {
      return fail({reply == Reply::kWrongVersion ? Errc::kProtocol : Errc::kRefused,
                   std::string(describe(reply))});
    }
    link_ = std::move(dialled.link);
    link_->set_handler(*this);
    const auto version = static_cast<std::uint8_t>(dialled.answer.back());
    if (dialled.answer.size() != 2 || version < kWireVersionMin || version > kWireVersionMax) {
      return fail(out_of_turn());
    }
    transcript_ = hello(target);
    transcript_.push_back(std::byte{version});
    session_params_.local = dialled.local;
    session_params_.peer = target.address;
    session_params_.named = target.named;
    listener_ = target.listener;
    step_ = Step::kAwaitChallenge;
  });
}

void Handshake::follow(std::unique_ptr<transport::Link> link, ByteView hello,
                       const AddressPair& ends, std::shared_ptr<ListenPort> listen_port,
                       std::shared_ptr<ListenPort> listener) {
  guarded([&] {
    link_ = std::move(link);
    link_->set_handler(*this);
    session_params_.local = ends.local;
    session_params_.peer = ends.remote;
    session_params_.listen_port = std::move(listen_port);
    session_params_.listener = std::move(listener);
    const Hello theirs = Hello::decode(hello).value_or(Hello{});
    transcript_.assign(hello.begin(), hello.end());
    transcript_.push_back(std::byte{theirs.version().value_or(0)});
    note_public_keys(theirs.public_key, keys_.public_key());
    if (!derive_secret(first_key(resources_))) return fail(out_of_turn());
    step_ = Step::kAwaitOffer;
    send(Type::kChallenge, keys_.public_key());
  });
}

void Handshake::note_public_keys(const Key& peer, const Key& follower) {
  peer_key_ = peer;
  transcript_.insert(transcript_.end(), follower.begin(), follower.end());
}

// Leaves the secret derived from whichever of this end's keys the offer proves.
bool Handshake::proves_a_key() {
  const auto is_proved = [this] { return same_bytes(tag_, proof(Type::kOffer, body_)); };
  if (is_proved()) return true;
  if (!resources_.context().keys) return false;
  const auto state = resources_.context().keys->state();
  return std::ranges::any_of(state->keys,
                             [&](const Key& key) { return derive_secret(key) && is_proved(); });
}

bool Handshake::derive_secret(const std::optional<Key>& key) {
  const auto secret = keys_.secret(peer_key_, key, transcript_);
  if (secret) session_params_.secret = *secret;
  return secret.has_value();
}

// A frame's header is its type and 32 bytes: a public key, or the proof of its body.
void Handshake::on_header(ByteView header, std::size_t payload_size) {
  guarded([&] {
    if (has_ended()) return;
    if (frame_deferred_ || header.size() != 1 + sizeof(Key) || payload_size > kParamsBytesMax) {
      return fail(out_of_turn());
    }
    type_ = static_cast<Type>(header[0]);
    std::ranges::copy(header.subspan(1), tag_.begin());
    body_.resize(payload_size);
    if (payload_size == 0) on_payload();
  });
}

ByteSpan Handshake::receive_buffer(std::size_t offset) {
  return has_ended() ? ByteSpan() : ByteSpan(body_).subspan(offset);
}

void Handshake::on_payload() {
  guarded([&] {
    if (has_ended()) return;
    if (step_ == Step::kAwaitChallenge && type_ == Type::kChallenge) {
      frame_deferred_ = true;
      defer([this] { send_offer(); });
    } else if (step_ == Step::kAwaitOffer && type_ == Type::kOffer) {
      frame_deferred_ = true;
      defer([this] { take_offer(); });
    } else if (step_ == Step::kAwaitWelcome && type_ == Type::kWelcome) {
      take_welcome();  // At once, because the session's frames may follow it.
    } else {
      fail(type_ == Type::kRefuse ? decode_refusal(body_) : out_of_turn());
    }
  });
}

void Handshake::on_failed(const Error& error) {
  guarded([&] {
    if (has_ended()) return;
    fail({error.code, "the handshake was cut short: " + error.message});
  });
}

void Handshake::on_fenced() {
  step_ = Step::kClosed;
  if (on_closed) on_closed();
}

// Runs `step` from the timer, because a link's handler may not use the link inside a callback.
void Handshake::defer(std::function<void()> step) {
  next_ = std::move(step);
  timer_.arm(resources_.now());
}

void Handshake::send(Type type, const Key& tag, ByteView body) {
  std::array<std::byte, 1 + sizeof(Key)> header{};
  ByteWriter writer(header);
  writer.put(type);
  writer.put_bytes(tag);
  // The link's buffer is nearly empty, so send() fails only on a failed link. The link reports that
  // through on_failed().
  if (link_->send(header, body)) link_->flush();
}

void Handshake::send_params(Type type, const HandshakeParams& params) {
  const Bytes body = params.encode();
  send(type, proof(type, body), body);
}

Key Handshake::proof(Type type, ByteView body) const {
  return authenticate(session_params_.secret,
                      {bytes_of(type == Type::kOffer ? "offer" : "welcome"), body});
}

void Handshake::send_offer() {
  frame_deferred_ = false;
  note_public_keys(tag_, tag_);
  if (!derive_secret(first_key(resources_))) return fail(out_of_turn());
  offer_ = make_offer(resources_, listen_ports_, session_params_);
  step_ = Step::kAwaitWelcome;
  send_params(Type::kOffer, offer_);
}

void Handshake::take_offer() {
  const Result<HandshakeParams> welcome = check_offer();
  if (!welcome) {
    send(Type::kRefuse, {}, encode_refusal(welcome.error()));
    return fail(welcome.error());
  }
  send_params(Type::kWelcome, *welcome);
  succeed();
}

Result<HandshakeParams> Handshake::check_offer() {
  const auto offer = HandshakeParams::decode(body_);
  if (!offer) return offer.error();
  if (!proves_a_key()) return wrong_key(offer->has_key, resources_.context().keys != nullptr);
  return answer_offer(resources_, listen_ports_, *offer, session_params_);
}

void Handshake::take_welcome() {
  if (!same_bytes(tag_, proof(Type::kWelcome, body_))) {
    return fail({Errc::kWrongKey, "the peer did not prove the key"});
  }
  const auto welcome = HandshakeParams::decode(body_);
  if (!welcome) return fail(welcome.error());
  if (listener_ != 0 && welcome->listener != listener_) {
    return fail({Errc::kRefused, "another listener has taken that address"});
  }
  if (auto usable = accept_welcome(offer_, *welcome, session_params_); !usable) {
    return fail(usable.error());
  }
  succeed();
}

void Handshake::succeed() {
  warn_of_clear_paths(resources_.context(), session_params_);
  auto link = session_params_.handshake_path ? std::move(link_) : nullptr;
  close();
  done_(std::move(session_params_), std::move(link));
}

void Handshake::fail(const Error& error) {
  close();
  done_(error, nullptr);
}

void Handshake::close() {
  step_ = Step::kClosing;
  defer([this] { link_ ? link_->fence(transport::Link::FenceWhen::kAfterFlush) : on_fenced(); });
}

}  // namespace dts::runtime
