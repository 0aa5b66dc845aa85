// Applications that keep a datagram link busy, from the client's side.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "tests/sim/datagram/host_pair.h"
#include "tests/sim/violation.h"

namespace dts::sim {

using Seconds = std::chrono::duration<double>;

inline constexpr std::size_t kEthernetPacketBytes = 1472;

struct Tally final : transport::LinkHandler {
  void on_header(ByteView /*header*/, std::size_t /*payload_size*/) override { ++frames; }
  ByteSpan receive_buffer(std::size_t /*offset*/) override { return {}; }
  void on_payload() override {}
  void on_direct_done(std::size_t count) override { done += count; }
  void on_probe_answered() override {}
  void on_writable() override {}
  void on_failed(const Error& error) override { throw Violation(error.message); }
  void on_fenced() override {}

  std::size_t frames = 0;
  std::size_t done = 0;
};

class Load {
 public:
  const datagram::DatagramLink& sender() const { return *ends_[kClient]; }

 protected:
  explicit Load(HostPair& hosts)
      : hosts_(hosts), ends_(hosts.fabric.connect(kEthernetPacketBytes)) {
    for (const Side side : kSides) ends_[side]->set_handler(tallies_[side]);
  }

  HostPair& hosts_;
  std::array<Tally, 2> tallies_;
  Fabric::Pair ends_;
};

// Puts, with 4 MiB out. Unless they `overlap`, each has bytes of its own.
class Bulk : public Load {
 public:
  explicit Bulk(HostPair& hosts, bool overlap = false)
      : Load(hosts),
        stride_(overlap ? 0 : kPutBytes),
        source_(kPutBytes),
        target_(kPutBytes * kDepth) {
    memory_.data = target_.data();
    memory_.size = target_.size();
    memory_.rights = Rights::kWrite;
    key_ = ends_[kServer]->remote_key(memory_).value();
    hosts.on_poll[kClient] = [this] { top_up(); };
    top_up();
  }

  double bytes_done() const { return static_cast<double>(tallies_[kClient].done * kPutBytes); }
  double bytes_per_s(Duration time) {
    const double before = bytes_done();
    hosts_.run_for(time);
    return (bytes_done() - before) / Seconds(time).count();
  }

 private:
  static constexpr std::size_t kPutBytes = 64 << 10;
  static constexpr std::size_t kDepth = 64;

  void top_up() {
    if (started_ == tallies_[kClient].done + kDepth) return;
    for (; started_ < tallies_[kClient].done + kDepth; ++started_) {
      ends_[kClient]->put({source_.data(), kPutBytes},
                          {key_.address + started_ % kDepth * stride_, key_.key});
    }
    ends_[kClient]->flush();
  }

  std::size_t stride_;
  std::vector<std::byte> source_;
  std::vector<std::byte> target_;
  transport::Memory memory_;
  transport::RemoteKey key_;
  std::size_t started_ = 0;
};

// Frames of 64 bytes, there and back, one at a time.
class Echo : public Load {
 public:
  explicit Echo(HostPair& hosts) : Load(hosts) {
    hosts.on_poll[kServer] = [this] {
      for (; echoed_ < tallies_[kServer].frames; ++echoed_) send(kServer);
    };
  }

  // The time that each took, shortest first.
  std::vector<Duration> round_trips(std::size_t count) {
    std::vector<Duration> times;
    while (times.size() < count) {
      const TimePoint start = hosts_.now;
      const std::size_t before = tallies_[kClient].frames;
      send(kClient);
      require(hosts_.run_until([&] { return tallies_[kClient].frames > before; }), "no echo came");
      times.push_back(hosts_.now - start);
    }
    std::ranges::sort(times);
    return times;
  }

 private:
  void send(Side from) {
    require(ends_[from]->send(std::array<std::byte, 64>{}, {}), "a frame was turned down");
    ends_[from]->flush();
  }

  std::size_t echoed_ = 0;
};

}  // namespace dts::sim
