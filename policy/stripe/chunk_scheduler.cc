#include "policy/stripe/chunk_scheduler.h"

#include <algorithm>

namespace dts::policy {
namespace {

// A link that is too slow to help gets one short chunk this often, in case it has recovered.
constexpr Duration kSampleInterval = std::chrono::seconds(1);
// A window holds this many chunks, so that the link stays busy while the first is confirmed.
constexpr double kChunksPerWindow = 4;

}  // namespace

std::span<const ChunkScheduler::Offer> ChunkScheduler::offers(std::uint32_t available,
                                                              std::uint64_t backlog) {
  const std::span links(links_.data(), count_);
  const auto chunk_min = static_cast<double>(sizes_.chunk_min);
  double fastest = 1;
  for (const Link& link : links) fastest = std::max(fastest, link.rate);
  double all_rates = 0;
  auto all_bytes = static_cast<double>(backlog);
  for (Link& link : links) {
    if (link.rate == 0) link.rate = fastest;
    all_rates += link.rate;
    all_bytes += link.bytes_out;
  }
  std::ranges::sort(links, {}, [&](const Link& link) {
    return std::pair((link.bytes_out + chunk_min) / link.rate, link.index);
  });

  std::size_t count = 0;
  for (const Link& link : links) {
    // A new link's window opens as it confirms bytes, since it may turn out to be very slow.
    const double window = std::min(static_cast<double>(sizes_.window) * link.rate / fastest,
                                   4 * chunk_min + static_cast<double>(link.meter->total_bytes()));
    const double due = all_bytes * link.rate / all_rates - link.bytes_out;
    const bool needs_sample =
        link.bytes_out == 0 && now_ - link.meter->last_sample_at() >= kSampleInterval;
    const bool helps = &link == links.data() || (due >= chunk_min && window >= chunk_min);
    if (!needs_sample && (!helps || link.bytes_out >= std::max(window, 1.0))) continue;
    const double size =
        std::max(chunk_min,
                 std::min({due, window / kChunksPerWindow, static_cast<double>(sizes_.chunk_max)}));
    // A short rest is not worth a chunk of its own.
    offers_[count++] = {link.index, size + chunk_min / 2 > available
                                        ? available
                                        : static_cast<std::uint32_t>(size)};
  }
  return {offers_.data(), count};
}

}  // namespace dts::policy
