// A real session whose links are byte streams in memory.
#pragma once

#include <array>
#include <deque>

#include "dts/core/session.h"
#include "tests/fuzz/target.h"
#include "transports/frame_stream.h"

namespace dts::fuzz {

// The far side of one link.
struct Line {
  struct Transfer {
    bool is_get;
    ByteSpan local;
    transport::RemoteKey remote;
  };

  bool open() const { return handler != nullptr && !failed; }
  bool takes_work() const { return !full && !failed; }
  void fail(Errc code) {
    if (!open() || fencing) return;
    failed = true;
    handler->on_failed({code, "it was made to fail"});
  }
  void feed(ByteView stream) {
    if (!open() || lost_its_place) return;
    lost_its_place = !reader.feed(stream);
    if (lost_its_place) fail(Errc::kProtocol);
  }

  transport::LinkHandler* handler = nullptr;  // Null once the path is fenced.
  transport::FrameReader reader;
  Bytes said;  // By the session.
  std::deque<Transfer> transfers;
  bool direct = false;
  bool full = false;
  bool failed = false;
  bool fencing = false;
  bool lost_its_place = false;
};

class LineLink final : public transport::Link {
 public:
  explicit LineLink(Line& line) : line_(line) {}
  ~LineLink() override { line_.handler = nullptr; }

  transport::LinkCaps caps() const override { return {.direct = line_.direct}; }
  void set_handler(transport::LinkHandler& handler) override {
    line_.reader.set_handler(*(line_.handler = &handler));
  }
  bool send(ByteView header, ByteView payload) override {
    require(!header.empty() && header.size() <= transport::kHeaderBytesMax &&
                payload.size() <= caps().payload_bytes_max,
            "the session's frames fit the path");
    if (!line_.takes_work()) return false;
    ByteWriter prefix(room_);
    transport::put_frame_prefix(prefix, header.size(), payload.size());
    for (const ByteView part : {prefix.written(), header, payload}) say(part);
    return true;
  }
  ByteSpan frame_room(std::size_t size) override {
    return line_.takes_work() && size <= room_.size() ? room_ : ByteSpan();
  }
  void commit_frames(std::size_t size) override { say(ByteView(room_).first(size)); }
  void flush() override {}

  std::optional<transport::RemoteKey> remote_key(const transport::Memory& memory) override {
    if (!line_.direct) return std::nullopt;
    return transport::RemoteKey{memory.remote_base, memory.software_key};
  }
  transport::Started transfer(transport::Direction direction,
                              std::span<const transport::Transfer> batch,
                              std::uint32_t key) override {
    return transport::start_each(batch, key, [&](const auto& local, transport::RemoteKey remote) {
      return start({direction == transport::Direction::kGet, {local.data, local.size}, remote});
    });
  }
  void fence(FenceWhen /*when*/) override { line_.fencing = true; }

 private:
  void say(ByteView bytes) { line_.said.insert(line_.said.end(), bytes.begin(), bytes.end()); }
  std::size_t start(const Line::Transfer& transfer) {
    // A path with no direct transfers declines them, as Path itself does.
    if (!line_.direct || !line_.takes_work()) return 0;
    require(!transfer.local.empty(), "a transfer has bytes");
    line_.transfers.push_back(transfer);
    return transfer.local.size();
  }

  Line& line_;
  Bytes room_ = Bytes(256);
};

class SessionEnd final : core::SessionOwner, core::RegionLookup {
 public:
  static constexpr std::size_t kPaths = 3;
  static constexpr std::size_t kRegionBytes = 256;
  // A region's token and its key follow from its number.
  static constexpr std::uint64_t kWritable = 1;
  static constexpr std::uint64_t kReadOnly = 2;
  static constexpr core::Settings kSettings{
      .limits = {.depth = 8, .message_buffer = 512, .takes_heads = true},
      .eager_bytes_max = 64,
      .chunk_bytes = 40,
      .direct_bytes_max = 256,
      .head_bytes_max = 80};

  // Unless `peer_takes_heads`, its peer is of the first release.
  explicit SessionEnd(bool leads, bool peer_takes_heads = false, bool stripes = false)
      : session({.settings = kSettings, .leads = leads}, *this, *this,
                core::EventWriter(events, ConnectionId{1}), now) {
    for (const std::uint64_t region : {kWritable, kReadOnly}) {
      transport::Memory& memory = memories[region - 1];
      memory.data = regions[region - 1].bytes().data();
      memory.size = kRegionBytes;
      memory.rights = region == kWritable ? Rights::kAll : Rights::kRead;
      memory.remote_base = region << 32;
      memory.software_key = static_cast<std::uint32_t>(0x100 + region);
    }
    std::array<policy::SharedPathState*, kPaths> each{};
    for (std::size_t path = 0; path < kPaths; ++path) (each[path] = &shared[path])->members = 1;
    core::Limits peer = kSettings.limits;
    peer.takes_heads = peer_takes_heads;
    session.on_handshake(peer, each, stripes ? 0b011 : 0);
  }

  static RemoteSlice slice(std::uint64_t region) {
    return {region, 0x70c0 + region, 0, kRegionBytes, Rights::kAll};
  }
  ByteSpan memory(std::uint64_t region) { return regions[region - 1].bytes(); }

  void join(std::size_t path, bool direct) {
    lines.emplace_back().direct = direct;
    session.join(path, std::make_unique<LineLink>(lines.back()));
  }
  void finish_fences() {
    for (Line& line : lines) {
      if (line.fencing && line.handler != nullptr)
        std::exchange(line.handler, nullptr)->on_fenced();
    }
  }
  // Runs the session for as long as it asks to be run.
  void run() {
    for (int turn = 0; std::exchange(woken, false) || now >= session.deadline(); ++turn) {
      require(turn < 1000, "the session comes to rest");
      session.run();
      now += std::chrono::microseconds(1);
    }
  }

  TimePoint now{std::chrono::hours(1)};
  bool woken = false;
  bool revoked = false;  // The writable region.
  std::array<Guarded, 2> regions{Guarded(kRegionBytes), Guarded(kRegionBytes, std::byte{'r'})};
  std::array<transport::Memory, 2> memories;
  std::array<policy::SharedPathState, kPaths> shared;
  std::deque<Line> lines;
  std::vector<Bytes> notes;
  core::EventQueue events;
  core::Session session;

 private:
  void wake() override { woken = true; }
  void on_link_down(policy::PathIndex /*path*/, const Error& /*why*/) override {}
  void on_running(policy::PathIndex /*path*/, policy::Cause /*cause*/) override {}
  void on_note(Bytes note) override { notes.push_back(std::move(note)); }
  const transport::Memory* find(std::uint64_t region, std::uint64_t token) override {
    const bool live = region == kReadOnly || (region == kWritable && !revoked);
    return live && token == slice(region).token ? &memories[region - 1] : nullptr;
  }
};

}  // namespace dts::fuzz
