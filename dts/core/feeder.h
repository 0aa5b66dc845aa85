// Sends the payloads of large messages, once the peer has pulled them.
#pragma once

#include <cstdint>

#include "base/ring.h"
#include "dts/core/log.h"
#include "dts/core/outlet.h"
#include "dts/core/transfers.h"

namespace dts::core {

class Feeder {
 public:
  Feeder(Log& log, Transfers& transfers) : log_(log), transfers_(transfers) {}

  Breach on_pull(const PullFrame& pull) {
    const Entry* entry = log_.find(pull.seq);
    // Pulls come in order, once an epoch, so the log's depth bounds them.
    if (entry == nullptr || entry->kind != Entry::Kind::kLargeMessage || !entry->issued ||
        entry->done || pull.offset >= entry->size || pull.seq <= last_pull_) {
      return "a pull for no waiting message";
    }
    last_pull_ = pull.seq;
    pulls_.push(pull);
    return nullptr;
  }

  void feed(Outlet& outlet) {
    while (!pulls_.empty() && !outlet.spent()) {
      PullFrame& pull = pulls_.front();
      Entry* entry = log_.find(pull.seq);
      if (entry == nullptr || entry->done || pull.offset == entry->size) {
        pulls_.pop();
        placed_ = 0;
      } else if (!feed_chunk(pull, *entry, outlet)) {
        return;
      }
    }
  }

  bool idle() const { return pulls_.empty(); }
  Seq last_pull() const { return last_pull_; }

  // The peer pulls again in each epoch.
  void clear() {
    pulls_.clear();
    last_pull_ = 0;
    placed_ = 0;
  }

 private:
  bool feed_chunk(PullFrame& pull, Entry& entry, Outlet& outlet) {
    ByteView payload;
    if (pull.granted == 0 || !outlet.direct() || entry.frames_only) {
      payload = entry.local.bytes_at(pull.offset, outlet.payload_bytes_max());
    } else if (placed_ == 0) {
      placed_ = transfers_.start(pull.seq, entry, pull.offset, pull.buffer, outlet);
      if (placed_ == 0) return false;
    }
    if (!outlet.send(PayloadFrame{pull.seq, pull.offset, placed_}, payload)) return false;
    pull.offset += placed_ + static_cast<std::uint32_t>(payload.size());
    placed_ = 0;
    return true;
  }

  Log& log_;
  Transfers& transfers_;
  Ring<PullFrame> pulls_;
  Seq last_pull_ = 0;
  std::uint32_t placed_ = 0;  // Put, but the frame that says so has not left.
};

}  // namespace dts::core
