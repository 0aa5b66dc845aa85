// Reads a port's congestion, retransmission and pause counters, under each driver's names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "transports/link.h"

namespace dts::transport::verbs {

// Whether an ethtool statistic counts PFC or link-level pause frames, in either direction.
bool counts_pause_frames(std::string_view name);

// Finds a port's counters in sysfs and through ethtool, and sums them. A CounterSampler owns it,
// and calls it on the background thread because its calls may block.
class PortCounters {
 public:
  // `directory` is such as /sys/class/infiniband/rxe0/ports/1.
  explicit PortCounters(const std::string& directory);

  // Each field is one more than its counters' sum, or zero if there are none or one is unreadable.
  CongestionCounters read();

 private:
  std::uint64_t read_congestion_events() const;
  std::uint64_t read_pauses();
  void find_pauses(std::uint32_t statistics);
  std::uint32_t count_statistics() const;
  bool ask_ethtool(void* request) const;

  std::vector<Fd> congestion_events_;
  std::string interface_;
  Fd socket_;
  std::uint32_t statistics_ = 0;  // How many the interface had when `pauses_` was filled.
  std::vector<std::size_t> pauses_;
};

}  // namespace dts::transport::verbs
