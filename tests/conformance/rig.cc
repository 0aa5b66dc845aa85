#include "tests/conformance/rig.h"

#include <algorithm>
#include <stdexcept>

namespace dts::conformance {
namespace {

// A link that takes this much with nobody polling has no bound.
constexpr std::size_t kFillBytesMax = std::size_t{64} << 20;

class Sender {
 public:
  Sender(Endpoint& endpoint, const Frames& frames) : endpoint_(endpoint), frames_(frames) {}

  // Returns whether every frame has been taken.
  bool advance() {
    if (next_ == frames_.size()) return true;
    if (refused_at_ == endpoint_.writables) return false;
    while (next_ < frames_.size() && endpoint_.send(frames_[next_])) ++next_;
    refused_at_ = endpoint_.writables;
    endpoint_.flush();
    return next_ == frames_.size();
  }

 private:
  Endpoint& endpoint_;
  const Frames& frames_;
  std::size_t next_ = 0;
  std::optional<std::size_t> refused_at_;
};

void require_health(const Endpoint& endpoint) {
  if (endpoint.failure) throw Exception(*endpoint.failure);
}

}  // namespace

Rig::Rig(std::unique_ptr<LinkHarness> harness) : harness_(std::move(harness)) {
  LinkHarness::Pair pair = harness_->connect(a, b);
  a.link = std::move(pair.a);
  b.link = std::move(pair.b);
}

Rig::~Rig() {
  a.destroy();
  b.destroy();
  for (Block& block : blocks_) {
    if (block.attached_at) harness_->detach(*block.attached_at, block.memory);
  }
}

void Rig::run_until(std::string_view what, const std::function<bool()>& done,
                    std::optional<End> only) {
  conformance::run_until(*harness_, what, done, only);
}

void Rig::send(const Frames& from_a, const Frames& from_b) {
  Sender sender_a(a, from_a);
  Sender sender_b(b, from_b);
  run_until("room for every frame", [&] {
    require_health(a);
    require_health(b);
    const bool a_done = sender_a.advance();
    return sender_b.advance() && a_done;
  });
}

void Rig::exchange(const Frames& from_a, const Frames& from_b) {
  const std::size_t due_at_a = a.frames.size() + from_b.size();
  const std::size_t due_at_b = b.frames.size() + from_a.size();
  send(from_a, from_b);
  run_until("the frames' arrival", [&] {
    require_health(a);
    require_health(b);
    return a.frames.size() >= due_at_a && b.frames.size() >= due_at_b;
  });
}

Frames Rig::fill() {
  Frames taken;
  while (taken.size() * transport::kPayloadBytesMin < kFillBytesMax) {
    Frame frame = make_frame(16, transport::kPayloadBytesMin, taken.size());
    const bool accepted = a.send(frame);
    a.flush();
    if (!accepted) return taken;
    taken.push_back(std::move(frame));
  }
  throw std::runtime_error("the link never pushed back");
}

void Rig::fence_and_wait(End end, transport::Link::FenceWhen when) {
  Endpoint& endpoint = end == End::kA ? a : b;
  endpoint.fence(when);
  const auto fenced = [&] { return endpoint.fenced; };
  run_until("on_fenced, with no help from the peer", fenced, end);
}

transport::Segment Rig::plain(Bytes bytes) {
  Block& block = blocks_.emplace_back();
  block.bytes = std::move(bytes);
  return {block.bytes.data(), block.bytes.size(), nullptr};
}

transport::Segment Rig::region(End end, Bytes bytes, Rights rights) {
  const transport::Segment segment = plain(std::move(bytes));
  Block& block = blocks_.back();
  block.memory.data = segment.data;
  block.memory.size = segment.size;
  block.memory.rights = rights;
  block.memory.remote_base = std::uint64_t{blocks_.size()} << 36;
  harness_->attach(end, block.memory);
  block.attached_at = end;
  return {segment.data, segment.size, &block.memory};
}

void Rig::detach(const transport::Segment& segment) {
  for (Block& block : blocks_) {
    if (&block.memory != segment.memory) continue;
    harness_->detach(block.attached_at.value(), block.memory);
    block.attached_at.reset();
  }
}

bool is_prefix(const Frames& frames, const Frames& all) {
  return frames.size() <= all.size() && std::equal(frames.begin(), frames.end(), all.begin());
}

}  // namespace dts::conformance
