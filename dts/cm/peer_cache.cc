#include "dts/cm/peer_cache.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "base/fork.h"
#include "base/out_of_memory.h"

namespace dts::runtime::peer_cache {
namespace {

constexpr std::size_t kPeersMax = 16384;
// A wrong mark costs a new connection only the hold-down before it fails back.
constexpr Duration kUnreachableFor = std::chrono::minutes(1);
// Longer than the time between two of LivenessQuery's checks on a held dial.
constexpr Duration kPausedFor = std::chrono::seconds(1);

struct ByBytes {
  bool operator()(const Address& a, const Address& b) const {
    if (a.size() != b.size()) return a.size() < b.size();
    return std::memcmp(a.data(), b.data(), a.size()) < 0;
  }
};

struct Cache {
  std::map<Address, Alternates, ByBytes> alternates;
  std::map<Address, std::map<TransportKind, TimePoint>, ByBytes> unreachable_until;
  std::map<Address, TimePoint, ByBytes> paused_until;
};

// Never destroyed, because workers may outlive main(). The caller holds lock_process().
Cache& cache() {
  static auto* const kCache = new Cache;
  return *kCache;
}

// A full map evicts the new key's neighbour, which is as good as a random entry.
template <typename Map>
auto& entry_of(Map& map, const Address& key) {
  if (map.size() >= kPeersMax && !map.contains(key)) {
    const auto next = map.upper_bound(key);
    map.erase(next != map.end() ? next : map.begin());
  }
  return map[key];
}

// The cache holds only hints, so a change that runs out of memory is dropped.
template <typename Change>
void update(Change change) {
  const auto lock = lock_process();
  if_memory_allows(change);
}

}  // namespace

void remember(const Address& named, const Alternates& alternates) {
  update([&] {
    if (alternates.listener == 0 || alternates.endpoints.empty()) {
      cache().alternates.erase(named);
    } else {
      entry_of(cache().alternates, named) = Alternates(alternates);
    }
  });
}

Alternates alternates_of(const Address& named) {
  const auto lock = lock_process();
  const auto found = cache().alternates.find(named);
  return found != cache().alternates.end() ? found->second : Alternates();
}

void note_reachable(const Address& host, TransportKind transport, bool reachable, TimePoint now) {
  update([&] {
    auto& hosts = cache().unreachable_until;
    if (!reachable) {
      entry_of(hosts, host.with_port(0))[transport] = now + kUnreachableFor;
    } else if (const auto found = hosts.find(host.with_port(0)); found != hosts.end()) {
      found->second.erase(transport);
      if (found->second.empty()) hosts.erase(found);
    }
  });
}

bool is_unreachable(const Address& host, std::optional<TransportKind> transport, TimePoint now) {
  const auto lock = lock_process();
  const auto found = cache().unreachable_until.find(host.with_port(0));
  return found != cache().unreachable_until.end() &&
         std::ranges::any_of(found->second, [&](const auto& mark) {
           return transport.value_or(mark.first) == mark.first && now < mark.second;
         });
}

void note_paused(const Address& port, TimePoint now) {
  update([&] { entry_of(cache().paused_until, port) = now + kPausedFor; });
}

bool is_paused(const Address& port, TimePoint now) {
  const auto lock = lock_process();
  const auto found = cache().paused_until.find(port);
  return found != cache().paused_until.end() && now < found->second;
}

}  // namespace dts::runtime::peer_cache
