// The state behind a Context.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/fork.h"
#include "dts/config.h"
#include "dts/context/region_table.h"
#include "dts/context/secrets.h"
#include "transports/transport.h"

namespace dts::runtime {

transport::PathSpec spec_of(const PathConfig& path);

// What a call on a handle gets in a forked child.
Error inherited_error();

// For a handle's shared state. A forked child leaves its parent's alone: it lacks the threads, and
// the sockets and devices are still the parent's.
template <typename T>
void delete_unless_inherited(T* object) {
  if (!object->process.is_inherited()) delete object;
}

// Fixed once created, but for the regions and the transports, which are thread-safe.
class ContextImpl {
 public:
  // The config must be valid. It opens no device and starts no thread.
  ContextImpl(const Config& settings, const std::optional<Key>& shared_key);

  Config config;
  std::vector<PathConfig> paths;  // The config's, or the defaults.
  std::optional<Key> key;
  RegionTable regions;
  ProcessTag process;  // Claimed by the first worker. Until then a forked child may have it too.
  // TCP, where peers meet, and whatever the paths use.
  std::map<TransportKind, std::unique_ptr<transport::Transport>> transports;
};

}  // namespace dts::runtime
