// Remembers hosts, so that something is logged once for each.
#pragma once

#include <mutex>
#include <set>
#include <string>

#include "dts/address.h"

namespace dts::runtime {

// Any thread may call it.
class HostSet {
 public:
  // Returns whether the host is new. Once the set is full, none is.
  bool add(const Address& address) {
    const std::lock_guard lock(mutex_);
    return hosts_.size() < kHostsMax && hosts_.insert(address.host()).second;
  }

 private:
  static constexpr std::size_t kHostsMax = 1024;

  std::mutex mutex_;
  std::set<std::string> hosts_;
};

}  // namespace dts::runtime
