// What the controls in faults.cc and the wrappers in wrappers.cc share.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "tests/lab/verbs_faults/faults.h"
#include "tests/lab/verbs_faults/profiles.h"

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
  bool holds_ids = false;
  std::size_t held_bytes_min = 0;
  std::optional<std::pair<std::size_t, std::uint8_t>> corruption;
  std::size_t unwritable_bytes_min = 0;
  bool claims_roce_v1 = false;
  bool spoils_sends = false;

  const Profile* profile = kProfiles;
  int control_delay_us = 0;
  long verbs_until_hang = 0;
  long hang_round = 0;  // A hung verb goes on when this changes.
  std::string hung_device;
  std::string verb_to_hang;
  const char* hung_verb = "";
  // The ids of iWARP listeners and of their dials. Null marks a free place.
  std::array<const void*, 64> passive_ids{};
  Requests requests;

  std::map<std::uint32_t, std::uint32_t> inline_bytes_max;  // By queue pair, if the profile rounds.
  // The destroyed queue pairs whose completions are hidden, until their queue is found empty.
  std::set<std::pair<const ibv_cq*, std::uint32_t>> erased;

  // Not a map, since a test may be failing allocations. A null context marks a free place.
  struct Provider {
    const ibv_context* context = nullptr;
    ibv_context_ops ops{};
    decltype(verbs_context::query_port) query_port = nullptr;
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

// Delays or blocks a control verb, as the controls ask.
void run_firmware(const char* verb, const ibv_device& device);

}  // namespace dts::verbs_faults
