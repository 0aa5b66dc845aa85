// A real session whose peer is the test, which says whatever it likes, frame by frame.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "tests/sim/host.h"

namespace dts::sim {

class Puppet {
 public:
  // The test's end of one link.
  struct Line {
    transport::LinkHandler* handler = nullptr;  // Null once the path is fenced.
    std::vector<Bytes> heard;                   // The session's headers.
    std::size_t transfers = 0;                  // Started and not done.
    bool full = false;
    bool fencing = false;

    std::size_t count(core::FrameType type) const {
      return std::ranges::count(heard, type,
                                [](const Bytes& header) { return core::type_of(header); });
    }
  };

  static constexpr std::size_t kPaths = 3;

  // The session is `side`, and runs in epoch 1 on path 0.
  explicit Puppet(Side side, bool direct = false, const HostSetup& setup = {})
      : direct_(direct), host_(network_, side, setup) {
    host_.on_handshake(setup.settings.limits, kPaths);
    for (std::size_t path = 0; path < kPaths; ++path) join(path);
    if (side == kClient) {
      session().start(0);
    } else {
      say(0, core::SwitchFrame{.epoch = 1});
    }
    settle();
    say(0, core::ResumeFrame{.epoch = 1});
    settle();
  }

  Host& host() { return host_; }
  core::Session& session() { return host_.session(); }
  Line& line(std::size_t path) { return *current_[path]; }

  void join(std::size_t path) {
    current_[path] = &lines_.emplace_back();
    session().join(path, std::make_unique<LineLink>(line(path), direct_));
  }

  // Each is one step of a poll. The session runs only in settle().
  template <typename Frame>
  void begin(std::size_t path, const Frame& frame, std::size_t payload_size) {
    core::HeaderBytes bytes;
    line(path).handler->on_header(core::encode(frame, bytes), payload_size);
  }
  void land(std::size_t path, std::size_t from, std::size_t to) {
    while (from < to) {
      const ByteSpan receive_buffer = line(path).handler->receive_buffer(from);
      if (receive_buffer.empty()) return;
      const std::size_t size = std::min(receive_buffer.size(), to - from);
      std::ranges::fill(receive_buffer.first(size), kPayloadByte);
      from += size;
    }
  }
  void say_bytes(std::size_t path, ByteView header, std::size_t payload_size = 0) {
    line(path).handler->on_header(header, payload_size);
    if (payload_size == 0) return;
    land(path, 0, payload_size);
    line(path).handler->on_payload();
  }
  template <typename Frame>
  void say(std::size_t path, const Frame& frame, std::size_t payload_size = 0) {
    core::HeaderBytes bytes;
    say_bytes(path, core::encode(frame, bytes), payload_size);
  }

  bool post(const Operation& operation) {
    const Result<std::size_t> taken = session().post({&operation, 1});
    return taken && *taken == 1;
  }

  // Lets the session run and its fences finish, for a moment or for `time`.
  void settle(Duration time = 100us) {
    const TimePoint end = network_.now() + time;
    while (host_.next_turn() <= end) {
      network_.advance_to(host_.next_turn());
      host_.take_turn();
      for (Line& each : lines_) {
        if (each.fencing && each.handler != nullptr)
          std::exchange(each.handler, nullptr)->on_fenced();
      }
    }
    network_.advance_to(end);
  }

  static constexpr std::byte kPayloadByte{0x5a};

 private:
  class LineLink final : public transport::Link {
   public:
    LineLink(Line& line, bool direct) : line_(line), direct_(direct) {}

    transport::LinkCaps caps() const override { return {.direct = direct_}; }
    void set_handler(transport::LinkHandler& handler) override { line_.handler = &handler; }
    bool send(ByteView header, ByteView /*payload*/) override {
      if (!line_.full) line_.heard.emplace_back(header.begin(), header.end());
      return !line_.full;
    }
    void flush() override {}
    transport::Started transfer(transport::Direction /*direction*/,
                                std::span<const transport::Transfer> batch,
                                std::uint32_t /*key*/) override {
      line_.transfers += batch.size();
      return {batch.size(), batch.back().local.size};
    }
    void fence(FenceWhen /*when*/) override { line_.fencing = true; }

   private:
    Line& line_;
    bool direct_;
  };

  bool direct_;
  Network network_{1, {}};  // For its clock.
  std::deque<Line> lines_;
  std::array<Line*, kPaths> current_{};
  Host host_;
};

}  // namespace dts::sim
