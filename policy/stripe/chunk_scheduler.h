// Decides which link gets the next chunk, and how long that is.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "policy/path_index.h"
#include "policy/stripe/rate_meter.h"

namespace dts::policy {

// It aims for all links to finish at the same time, so each one's share follows its rate. Make one
// for each decision. It does no I/O and reads no clock.
class ChunkScheduler {
 public:
  struct Sizes {
    std::size_t chunk_min;
    std::size_t chunk_max;
    std::size_t window;  // What the fastest link may have out. A slower one gets less.
  };
  struct Offer {
    std::size_t link;  // In the order of add().
    std::uint32_t size;
  };

  ChunkScheduler(const Sizes& sizes, TimePoint now) : sizes_(sizes), now_(now) {}

  // At most one for each path.
  void add(const RateMeter& meter, std::uint64_t bytes_out) {
    links_[count_] = {count_, &meter, static_cast<double>(bytes_out), meter.bytes_per_s()};
    ++count_;
  }
  // The links that may take the leading bytes of `available`, best first. `backlog` is all that
  // waits. If there are none, some link has chunks out.
  std::span<const Offer> offers(std::uint32_t available, std::uint64_t backlog);

 private:
  struct Link {
    std::size_t index;
    const RateMeter* meter;
    double bytes_out;
    double rate;
  };

  Sizes sizes_;
  TimePoint now_;
  std::array<Link, PathSet().size()> links_{};
  std::size_t count_ = 0;
  std::array<Offer, PathSet().size()> offers_{};
};

}  // namespace dts::policy
