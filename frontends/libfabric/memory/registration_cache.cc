#include "frontends/libfabric/memory/registration_cache.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/log.h"

namespace dts::libfabric {
namespace {

// dts's links use up to half of the memlock limit, and need that more than an idle buffer does.
std::size_t pin_budget() {
  constexpr rlim_t kBytesMax = rlim_t{16} << 30;
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return std::min(limit.rlim_cur / 2, kBytesMax);
}

PageRange pages_of(ByteSpan bytes) {
  const auto mask = static_cast<std::uintptr_t>(getpagesize()) - 1;
  const auto begin = reinterpret_cast<std::uintptr_t>(bytes.data());
  return {begin & ~mask, (begin + bytes.size() + mask) & ~mask};
}

}  // namespace

RegistrationCache::RegistrationCache(Context context)
    : context_(std::move(context)), bytes_max_(pin_budget()) {}

bool RegistrationCache::start_monitor() {
  if (!monitor_) {
    auto started = UnmapMonitor::start();
    if (!started) log::info("large messages will be copied: {}", started.error().message);
    monitor_ = started ? std::move(*started) : nullptr;
  }
  return *monitor_ != nullptr;
}

std::optional<RegistrationCache::Registered> RegistrationCache::find(
    const transport::Segment& buffer, Rights rights) {
  const ByteSpan bytes = buffer.bytes();
  if (buffer.domain() != nullptr) {
    const auto [region, offset] = devices_.find(bytes);
    if (region == nullptr) return std::nullopt;
    return Registered{*region, offset, bytes.size()};
  }
  if (!start_monitor()) return std::nullopt;
  const UnmapMonitor::Changes changes = (*monitor_)->take_changes();
  // These are not unwatched, since the addresses may now be another monitor's.
  for (const PageRange& gone : std::span(changes.ranges).first(changes.count)) {
    std::erase_if(entries_, [&](const Entry& entry) {
      if (entry.range.overlaps(gone)) bytes_ -= entry.range.size();
      return entry.range.overlaps(gone);
    });
  }

  const PageRange wanted = pages_of(bytes);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.rights == rights && entry.range.contains(wanted);
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else if (!add(wanted, rights)) {
    return std::nullopt;
  }
  const Entry& entry = entries_.front();
  return Registered{entry.region,
                    reinterpret_cast<std::uintptr_t>(bytes.data()) - entry.range.begin,
                    bytes.size()};
}

bool RegistrationCache::add(const PageRange& range, Rights rights) {
  // The latest of each kind stays whatever its size, so that a ping-pong never registers again.
  while (entries_.size() >= kRegionsMax ||
         (entries_.size() > 1 && bytes_ + range.size() > bytes_max_)) {
    evict();
  }
  // Watched first, so that no change falls between the two.
  if (!(*monitor_)->watch(range)) return false;
  auto region = context_.register_region({reinterpret_cast<void*>(range.begin), range.size()},
                                         {.rights = rights});
  if (!region) return false;
  // A cached region outlasts the program's use of the memory anyway, so nothing waits for its end.
  const auto revoke = [](Region* unused) {
    unused->revoke_async(nullptr);
    delete unused;
  };
  entries_.push_front({range, rights, {new Region(std::move(*region)), revoke}});
  bytes_ += range.size();
  return true;
}

void RegistrationCache::evict() {
  const PageRange range = entries_.back().range;
  bytes_ -= range.size();
  entries_.pop_back();
  if (std::ranges::none_of(entries_,
                           [&](const Entry& left) { return left.range.overlaps(range); })) {
    (*monitor_)->unwatch(range);
  }
}

}  // namespace dts::libfabric
