// The direct puts and gets that a path is working on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/ring.h"
#include "dts/core/log.h"
#include "dts/core/outlet.h"
#include "dts/core/settings.h"

namespace dts::core {

class Transfers {
 public:
  Transfers(const Settings& settings, Log& log) : settings_(settings), log_(log) {}

  bool idle() const { return chunks_.empty(); }
  std::uint64_t bytes_out() const { return bytes_out_; }
  std::uint64_t bytes_done() const { return bytes_done_; }
  // The part of those that the peer's software never saw.
  std::uint64_t one_sided_bytes() const { return one_sided_bytes_; }

  // Starts the chunk of an entry at `offset`, where `start` is the key for its first byte. Returns
  // its size, or 0 to wait for the path or for earlier chunks.
  std::uint32_t start(Seq seq, Entry& entry, std::uint32_t offset, transport::RemoteKey start,
                      Outlet& outlet) {
    if (bytes_out_ >= settings_.direct_bytes_max) return 0;
    const auto size = static_cast<std::uint32_t>(outlet.transfer(
        entry.kind != Entry::Kind::kRead, entry.local.at(offset, settings_.chunk_bytes),
        {start.address + offset, start.key}));
    if (size == 0) return 0;
    chunks_.push({seq, offset + size, size});
    bytes_out_ += size;
    ++entry.direct_out;
    return size;
  }

  void on_done(std::size_t count) {
    for (; count > 0; --count) {
      const Chunk chunk = chunks_.front();
      Entry& entry = release();
      bytes_done_ += chunk.size;
      if (entry.kind == Entry::Kind::kLargeMessage) continue;
      one_sided_bytes_ += chunk.size;
      log_.confirm(entry, chunk.end);
    }
  }

  void on_access_error() {
    if (!idle()) log_.at(chunks_.front().seq).frames_only = true;
  }

  // The rest may or may not have happened, but their buffers are free.
  void on_fenced() {
    while (!idle()) release();
  }

 private:
  struct Chunk {
    Seq seq;
    std::uint32_t end, size;
  };

  Entry& release() {
    Entry& entry = log_.at(chunks_.front().seq);
    --entry.direct_out;
    bytes_out_ -= chunks_.front().size;
    chunks_.pop();
    return entry;
  }

  const Settings& settings_;
  Log& log_;
  Ring<Chunk> chunks_;
  std::uint64_t bytes_out_ = 0;
  std::uint64_t bytes_done_ = 0;
  std::uint64_t one_sided_bytes_ = 0;
};

}  // namespace dts::core
