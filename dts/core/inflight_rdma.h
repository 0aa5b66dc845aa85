// The direct puts and gets that a path is working on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/ring.h"
#include "dts/core/replay_queue.h"
#include "dts/core/send_quantum.h"
#include "dts/core/settings.h"

namespace dts::core {

class InflightRdma {
 public:
  InflightRdma(const Settings& settings, ReplayQueue& queue)
      : chunk_bytes_(settings.chunk_bytes), bytes_max_(settings.direct_bytes_max), queue_(queue) {}

  bool idle() const { return chunks_.empty(); }
  std::uint64_t bytes_out() const { return bytes_out_; }
  std::uint64_t bytes_done() const { return bytes_done_; }
  // The part of those that the peer's software never saw.
  std::uint64_t one_sided_bytes() const { return one_sided_bytes_; }

  // Starts the chunk of an entry at `offset`, where `start` is the key for its first byte. Returns
  // its size, or 0 to wait for the path or for earlier chunks.
  std::uint32_t start(Seq seq, ReplayEntry& entry, std::uint32_t offset, transport::RemoteKey start,
                      SendQuantum& quantum) {
    if (at_limit()) return 0;
    const auto size = static_cast<std::uint32_t>(quantum.transfer(
        entry.kind != ReplayEntry::Kind::kRead, entry.local.at(offset, chunk_bytes_),
        {start.address + offset, start.key}));
    if (size == 0) return 0;
    chunks_.push({seq, offset + size, size});
    bytes_out_ += size;
    ++entry.direct_out;
    return size;
  }

  void on_done(std::size_t count) {
    // A chunk is missing if memory ran out just after its start.
    for (; count > 0 && !idle(); --count) {
      const Chunk chunk = release();
      ReplayEntry& entry = queue_.at(chunk.seq);
      bytes_done_ += chunk.size;
      if (entry.kind == ReplayEntry::Kind::kLargeMessage) continue;
      one_sided_bytes_ += chunk.size;
      queue_.confirm(entry, chunk.end);
    }
  }

  // In express.cc.
  std::uint64_t bytes_allowed() const { return at_limit() ? 0 : bytes_max_ - bytes_out_; }
  inline void on_run_started(Seq first, std::size_t count, std::uint64_t bytes);
  inline std::size_t complete_runs(std::size_t count);

  void on_access_error() {
    if (!idle()) queue_.at(chunks_.front().seq).frames_only = true;
  }

  // The rest may or may not have happened, but their buffers are free.
  void on_fenced() {
    while (!idle()) release();
  }

 private:
  struct Chunk {
    Seq seq;
    std::uint32_t end, size;
    std::size_t run = 0;  // Instead of those two: this many whole operations, from `seq` on.
  };

  bool at_limit() const { return bytes_out_ >= bytes_max_; }

  Chunk release() {
    Chunk& oldest = chunks_.front();
    ReplayEntry& entry = queue_.at(oldest.seq);
    const Chunk chunk = oldest.run == 0 ? oldest : Chunk{oldest.seq, entry.size, entry.size};
    --entry.direct_out;
    bytes_out_ -= chunk.size;
    if (oldest.run > 1) {
      ++oldest.seq;
      --oldest.run;
    } else {
      chunks_.pop();
    }
    return chunk;
  }

  std::size_t chunk_bytes_;
  std::size_t bytes_max_;
  ReplayQueue& queue_;
  Ring<Chunk> chunks_;
  std::uint64_t bytes_out_ = 0;
  std::uint64_t bytes_done_ = 0;
  std::uint64_t one_sided_bytes_ = 0;
};

}  // namespace dts::core
