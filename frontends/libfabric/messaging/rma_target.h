// Serves peers' writes, reads and atomics on this end's memory.
#pragma once

#include "frontends/libfabric/messaging/peer.h"

namespace dts::libfabric {

// Each request arrives once, however often its connection has switched, so each is applied once.
// The answer comes after that, which makes every completion a delivery.
class RmaTarget {
 public:
  RmaTarget(const KeyTable& keys, Completions& completions)
      : keys_(keys), completions_(completions) {}

  void on_write(Peer& peer, const Header& header, ByteView payload) const;
  void on_read(Peer& peer, const Header& header) const;
  void on_atomic(Peer& peer, const Header& header, ByteView payload) const;

 private:
  void report_data(const Peer& peer, const Header& header, std::uint64_t flags) const;

  const KeyTable& keys_;
  Completions& completions_;
};

}  // namespace dts::libfabric
