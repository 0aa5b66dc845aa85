// A connected pair of links and its memory, with the steps that link tests share.
#pragma once

#include <deque>
#include <memory>

#include "tests/conformance/harness.h"
#include "tests/conformance/recorder.h"

namespace dts::conformance {

class Rig {
  // First, so that these outlive the links.
  std::unique_ptr<LinkHarness> harness_;
  struct Block {
    Bytes bytes;
    transport::Memory memory;
    std::optional<End> attached_at;
  };
  std::deque<Block> blocks_;

 public:
  explicit Rig(std::unique_ptr<LinkHarness> harness);
  ~Rig();

  LinkHarness& harness() { return *harness_; }
  std::size_t payload_bytes_max() const { return a.link->caps().payload_bytes_max; }

  void run_until(std::string_view what, const std::function<bool()>& done,
                 std::optional<End> only = {});
  void settle() { conformance::settle(*harness_); }

  // Sends both lists at once, trying again only after on_writable(), and flushes.
  void send(const Frames& from_a, const Frames& from_b = {});
  // As send(), and waits for the frames to arrive.
  void exchange(const Frames& from_a, const Frames& from_b = {});
  // Sends from end A, with no poll, until a frame is turned down. Returns those that were taken.
  Frames fill();
  void fence_and_wait(End end, transport::Link::FenceWhen when = transport::Link::FenceWhen::kNow);

  // Bytes that outlive the links: plain ones, or a registered region.
  transport::Segment plain(Bytes bytes);
  transport::Segment region(End end, Bytes bytes, Rights rights = Rights::kAll);
  void detach(const transport::Segment& segment);

  Endpoint a;
  Endpoint b;
};

inline Bytes contents(const transport::Segment& segment) {
  return {segment.data, segment.data + segment.size};
}

// Whether `frames` are the first ones of `all`.
bool is_prefix(const Frames& frames, const Frames& all);

}  // namespace dts::conformance
