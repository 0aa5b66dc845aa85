#include "dts/admin/stats/user_totals.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

namespace dts::stats {
namespace {

using Name = std::array<char, sizeof(UserTotals::Path::name)>;

void increase(std::uint64_t& total, std::uint64_t growth) {
  if (growth != 0) std::atomic_ref(total).fetch_add(growth, std::memory_order_relaxed);
}

std::uint64_t hash_of(std::string_view name) { return std::hash<std::string_view>()(name) | 1; }

}  // namespace

void add_atomically(Totals& totals, const Totals& growth) {
  increase(totals.opened, growth.opened);
  increase(totals.closed, growth.closed);
  increase(totals.failed, growth.failed);
  increase(totals.operations, growth.operations);
  increase(totals.bytes, growth.bytes);
  for (std::size_t cause = 0; cause < kCauses.size(); ++cause) {
    increase(totals.switches[cause], growth.switches[cause]);
  }
}

void UserTotals::add_stall(Duration stall) {
  const std::uint64_t us = std::max(stall, Duration()) / std::chrono::microseconds(1);
  increase(stalls[std::ranges::lower_bound(kStallBoundsUs, us) - kStallBoundsUs.begin()], 1);
  increase(stall_sum_us, us);
}

// It takes no lock, so a process may die at any point. Each caller writes the same name again.
void UserTotals::add_bytes(std::string_view path, std::uint64_t bytes) {
  Name letters{};
  const std::uint64_t hash = hash_of(path.substr(0, path.copy(letters.data(), letters.size())));
  const auto words = std::bit_cast<decltype(Path::name)>(letters);
  for (Path& entry : paths) {
    std::uint64_t found = std::atomic_ref(entry.hash).load();
    if (found == 0 && std::atomic_ref(entry.hash).compare_exchange_strong(found, hash))
      found = hash;
    if (found != hash) continue;
    for (std::size_t i = 0; i < words.size(); ++i) {
      std::atomic_ref(entry.name[i]).store(words[i], std::memory_order_relaxed);
    }
    return increase(entry.bytes, bytes);
  }
}

std::map<std::string, std::uint64_t> UserTotals::bytes_by_path() const {
  std::map<std::string, std::uint64_t> found;
  for (const Path& entry : paths) {
    const auto letters = std::bit_cast<Name>(entry.name);
    const std::string name(letters.data(), strnlen(letters.data(), letters.size()));
    if (entry.bytes != 0 && !name.empty()) found[name] += entry.bytes;
  }
  return found;
}

}  // namespace dts::stats
