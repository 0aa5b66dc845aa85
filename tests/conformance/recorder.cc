#include "tests/conformance/recorder.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace dts::conformance {
namespace {

// A buffer for a whole payload is longer than the payload by this much, which must stay zero.
constexpr std::size_t kGuardBytes = 16;

class Raised {
 public:
  explicit Raised(bool& flag) : flag_(flag) { flag_ = true; }
  ~Raised() { flag_ = false; }

 private:
  bool& flag_;
};

}  // namespace

Bytes pattern(std::size_t size, std::uint64_t seed) {
  Bytes bytes(size);
  std::uint64_t state = (seed + 1) * 0x9e3779b97f4a7c15;
  for (std::byte& byte : bytes) {
    state = state * 6364136223846793005 + 1;
    byte = static_cast<std::byte>(state >> 56);
  }
  return bytes;
}

void PrintTo(const Frame& frame, std::ostream* out) {
  const std::hash<std::string_view> hash;
  *out << frame.header.size() << '+' << frame.payload.size() << " bytes #"
       << hash(text_of(frame.header)) % 10000 << '/' << hash(text_of(frame.payload)) % 10000;
}

Frame make_frame(std::size_t header_size, std::size_t payload_size, std::uint64_t seed) {
  return {pattern(header_size, ~seed), pattern(payload_size, seed)};
}

Frames make_frames(std::size_t count, std::size_t payload_size) {
  Frames frames;
  for (std::size_t i = 0; i < count; ++i) frames.push_back(make_frame(16, payload_size, i));
  return frames;
}

void Recorder::begin_call(const char* name) {
  EXPECT_FALSE(inside_link_call_) << name << " came from inside a call to the link";
  EXPECT_FALSE(fenced) << name << " came after on_fenced";
  if (piece_.empty()) return;
  std::copy(piece_.begin(), piece_.end(), current_->payload.data() + piece_offset_);
  piece_ = Bytes();
}

void Recorder::on_header(ByteView header, std::size_t payload_size) {
  begin_call("on_header");
  EXPECT_FALSE(current_) << "a frame began inside another";
  payload_size_ = payload_size;
  current_ = Frame{Bytes(header.begin(), header.end()), Bytes(payload_size + kGuardBytes)};
  if (payload_size == 0) finish_frame();
}

ByteSpan Recorder::receive_buffer(std::size_t offset) {
  begin_call("landing");
  if (!current_ || offset >= payload_size_) {
    ADD_FAILURE() << "landing(" << offset << ") lies outside any payload";
    return {};
  }
  if (offset >= discard_from) return {};
  ByteSpan rest = ByteSpan(current_->payload).subspan(offset);
  rest = rest.first(std::min(rest.size(), discard_from - offset));
  if (piece_bytes == 0) return rest;
  piece_ = Bytes(std::min(piece_bytes, rest.size()));
  piece_offset_ = offset;
  return piece_;
}

void Recorder::on_payload() {
  begin_call("on_payload");
  ASSERT_TRUE(current_) << "on_payload came with no payload under way";
  finish_frame();
}

void Recorder::finish_frame() {
  Bytes& payload = current_->payload;
  EXPECT_TRUE(std::ranges::equal(ByteView(payload).last(kGuardBytes), Bytes(kGuardBytes)))
      << "the link wrote past the payload";
  payload.resize(payload_size_);
  frames.push_back(std::move(*current_));
  current_.reset();
  if (after_frame) after_frame();
}

void Recorder::on_direct_done(std::size_t count) {
  begin_call("on_direct_done");
  direct_done += count;
}

void Recorder::on_probe_answered() {
  begin_call("on_probe_answered");
  ++probes_answered;
}

void Recorder::on_writable() {
  begin_call("on_writable");
  ++writables;
}

void Recorder::on_failed(const Error& error) {
  begin_call("on_failed");
  EXPECT_FALSE(failure) << "a second failure: " << error.message;
  EXPECT_FALSE(fencing_) << "a failure after fence(): " << error.message;
  EXPECT_NE(error.code, Errc::kOk);
  EXPECT_NE(error.message, "");
  failure = error;
}

void Recorder::on_fenced() {
  begin_call("on_fenced");
  EXPECT_TRUE(fencing_) << "on_fenced came with no fence()";
  fenced = true;
}

void Endpoint::adopt(std::unique_ptr<transport::Link> adopted) {
  const Raised inside(inside_link_call_);
  link = std::move(adopted);
  if (link) link->set_handler(*this);
}

bool Endpoint::send(const Frame& frame) {
  const Raised inside(inside_link_call_);
  return link->send(frame.header, frame.payload);
}

void Endpoint::flush() {
  const Raised inside(inside_link_call_);
  link->flush();
}

std::size_t Endpoint::put(const transport::Segment& local, transport::RemoteKey remote) {
  const Raised inside(inside_link_call_);
  return link->put(local, remote);
}

std::size_t Endpoint::get(const transport::Segment& local, transport::RemoteKey remote) {
  const Raised inside(inside_link_call_);
  return link->get(local, remote);
}

void Endpoint::probe() {
  const Raised inside(inside_link_call_);
  link->probe();
}

void Endpoint::fence(transport::Link::FenceWhen when) {
  const Raised inside(inside_link_call_);
  fencing_ = true;
  link->fence(when);
}

void Endpoint::destroy() {
  inside_link_call_ = true;  // For good: the handler must hear nothing more.
  link.reset();
}

transport::ConnectReply RecordingAcceptHandler::on_request(ByteView request, const Address& from) {
  const std::string& text = requests.emplace_back(text_of(request));
  last_from = from;
  const std::string reply = answer.value_or(std::string(text.rbegin(), text.rend()));
  const ByteView bytes = bytes_of(reply);
  return {accepts, Bytes(bytes.begin(), bytes.end())};
}

void RecordingAcceptHandler::on_link(ByteView request, std::unique_ptr<transport::Link> link,
                                     const Address& local, const Address& remote) {
  ASSERT_NE(link, nullptr);
  if (adopt) return adopt(std::move(link));
  arrivals.push_back({std::string(text_of(request)), local, remote, std::make_unique<Endpoint>()});
  arrivals.back().endpoint->adopt(std::move(link));
}

transport::DialCallback RecordingDialler::callback() {
  return [this](Result<transport::DialResult> result) {
    EXPECT_FALSE(done) << "the dial was reported twice";
    EXPECT_NE(dial, nullptr) << "the callback came from inside dial(), or after a cancellation";
    done = true;
    if (result) {
      answer = text_of(result->answer);
      local = result->local;
      endpoint.adopt(std::move(result->link));
    } else {
      error = result.error();
    }
    dial.reset();
  };
}

}  // namespace dts::conformance
