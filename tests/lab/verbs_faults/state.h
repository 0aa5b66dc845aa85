// What the controls in faults.cc and the wrappers in wrappers.cc share.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "tests/lab/verbs_faults/faults.h"

namespace dts::verbs_faults {

struct State {
  Objects live;
  long calls = 0;
  long calls_until_fault = 0;
  int error_number = EIO;
  std::string failed_call;

  bool withholds_flushes = false;
  long withheld = 0;
  long completions_until_break = 0;
  std::set<const ibv_cq*> broken_cqs;
  long breaks = 0;
  int cq_entries = 0;
  bool refuses_resize = false;
  long resizes = 0;
  bool hides_srq = false;
  int receives_to_lose = 0;
  int send_repeats = 0;
  Posts posts;
  Teardown refused = Teardown::kNone;
  long refusals = 0;
  std::size_t held_bytes_min = 0;
  std::optional<std::pair<std::size_t, std::uint8_t>> corruption;

  // Not a map, since a test may be failing allocations. A null context marks a free place.
  struct Provider {
    const ibv_context* context = nullptr;
    ibv_context_ops ops{};
  };
  std::array<Provider, 64> providers;
};

// Holds the one lock for as long as it lives, as in `Locked()->calls`.
class Locked {
 public:
  Locked();
  State* operator->() const { return state_; }

 private:
  std::unique_lock<std::mutex> lock_;
  State* state_;
};

}  // namespace dts::verbs_faults
