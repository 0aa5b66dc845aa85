#include "tests/lab/verbs_faults/faults.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "tests/lab/verbs_faults/state.h"

namespace dts::verbs_faults {
namespace {

long setting(const char* name, long otherwise = 0) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtol(text, nullptr, 10) : otherwise;
}

const Profile* find_profile(std::string_view name) {
  const Profile* found = std::ranges::find(kProfiles, name, &Profile::name);
  if (found != std::end(kProfiles)) return found;
  std::fprintf(stderr, "verbs_faults: no profile is named %s\n", std::string(name).c_str());
  std::abort();
}

// Recording must not allocate, since a test may be failing allocations.
Requests no_requests() {
  constexpr std::size_t kRoom = 64;
  Requests requests;
  requests.flow_labels.reserve(kRoom);
  requests.vectors.reserve(kRoom);
  return requests;
}

State* state_from_environment() {
  const char* profile = std::getenv("DTS_VERBS_PROFILE");
  return new State{.calls_until_fault = setting("DTS_VERBS_FAIL_CALL"),
                   .error_number = static_cast<int>(setting("DTS_VERBS_FAIL_ERRNO", EIO)),
                   .withholds_flushes = setting("DTS_VERBS_WITHHOLD_FLUSHES") != 0,
                   .completions_until_break = setting("DTS_VERBS_BREAK_CQ_AFTER"),
                   .cq_entries = static_cast<int>(setting("DTS_VERBS_CQ_ENTRIES")),
                   .refuses_resize = setting("DTS_VERBS_REFUSE_RESIZE") != 0,
                   .hides_srq = setting("DTS_VERBS_HIDE_SRQ") != 0,
                   .profile = find_profile(profile != nullptr ? profile : "rxe"),
                   .control_delay_us = static_cast<int>(setting("DTS_VERBS_DELAY_US")),
                   .requests = no_requests()};
}

// Runs after the program's own static destructors.
[[gnu::destructor]] void write_report() {
  if (const char* link = std::getenv("DTS_VERBS_REPORT")) std::ofstream(link) << report();
}

std::mutex state_mutex;
thread_local bool is_forbidden = false;
thread_local std::vector<std::string> forbidden;

}  // namespace

Locked::Locked() : lock_(state_mutex) {
  static State* const state = state_from_environment();  // Never destroyed: exit still needs it.
  state_ = state;
}

Objects live() { return Locked()->live; }

void run_firmware(const char* verb, const ibv_device& device) {
  if (is_forbidden) return void(forbidden.emplace_back(verb));
  int delay_us = 0;
  std::optional<long> round;
  {
    const Locked state;
    delay_us = state->profile->control_delay_us + state->control_delay_us;
    const bool is_nth = state->verbs_until_hang != 0 && --state->verbs_until_hang == 0;
    if (is_nth || state->hung_device == device.name || state->verb_to_hang == verb) {
      round = state->hang_round;
      state->hung_verb = verb;
    }
  }
  if (delay_us != 0) usleep(delay_us);
  while (round && *round == Locked()->hang_round) usleep(20'000);
  const char* file = std::getenv("DTS_VERBS_HANG_WHILE");
  if (file == nullptr || std::strcmp(basename(file), device.name) != 0) return;
  while (access(file, F_OK) == 0) usleep(200'000);
}

void imitate(std::string_view profile) { Locked()->profile = find_profile(profile); }
void delay_control_verbs(int microseconds) { Locked()->control_delay_us = microseconds; }
void hang_control_verb(long n) {
  hang_device("");
  Locked()->verbs_until_hang = n;
}
void hang_device(std::string_view name) {
  const Locked state;
  state->hung_device = name;
  state->verbs_until_hang = 0;
  state->verb_to_hang.clear();
  state->hung_verb = "";
  ++state->hang_round;
}
void hang_verb(std::string_view name) {
  hang_device("");
  Locked()->verb_to_hang = name;
}
std::string hung_verb() { return Locked()->hung_verb; }
void forbid_control_verbs(bool forbid) { is_forbidden = forbid; }
std::vector<std::string> forbidden_verbs() { return std::exchange(forbidden, {}); }

void fail_call(long n, int error_number) {
  const Locked state;
  state->calls_until_fault = n;
  state->error_number = error_number;
  state->failed_call.clear();
}

std::string failed_call() { return Locked()->failed_call; }
void withhold_flushes(bool withhold) { Locked()->withholds_flushes = withhold; }
void break_cq_after(long n) { Locked()->completions_until_break = n; }
void shrink_cqs(int entries) { Locked()->cq_entries = entries; }
void refuse_resize(bool refuse) { Locked()->refuses_resize = refuse; }
void hide_srq(bool hide) { Locked()->hides_srq = hide; }
void lose_receives(int n) { Locked()->receives_to_lose = n; }
void repeat_next_send(int times) { Locked()->send_repeats = times; }
void refuse(Teardown call) {
  const Locked state;
  state->refused = call;
  state->refusals = 0;
}
long refusals() { return Locked()->refusals; }
void hold_ids(bool hold) { Locked()->holds_ids = hold; }
void hold_registrations(std::size_t bytes_min) { Locked()->held_bytes_min = bytes_min; }
void corrupt_next_send(std::size_t offset, std::uint8_t value) {
  Locked()->corruption = {offset, value};
}
void refuse_writable(std::size_t bytes_min) { Locked()->unwritable_bytes_min = bytes_min; }
void claim_roce_v1(bool claim) { Locked()->claims_roce_v1 = claim; }
void spoil_sends(bool spoil) { Locked()->spoils_sends = spoil; }
Requests requests() { return std::exchange(Locked()->requests, no_requests()); }
long withheld() { return Locked()->withheld; }
long resizes() { return Locked()->resizes; }
Posts posts() { return Locked()->posts; }

std::string report() {
  const Locked state;
  const Objects& live = state->live;
  std::ostringstream out;
  out << "calls " << state->calls << "\nfailed_call "
      << (state->failed_call.empty() ? "none" : state->failed_call) << "\nwithheld "
      << state->withheld << "\nbroken_cqs " << state->breaks << "\nresizes " << state->resizes
      << "\ncontexts " << live.contexts << "\npds " << live.pds << "\nmrs " << live.mrs << "\ncqs "
      << live.cqs << "\nsrqs " << live.srqs << "\nqps " << live.qps << "\nahs " << live.ahs
      << "\nids " << live.ids << "\nchannels " << live.channels << "\nlive " << live.total()
      << '\n';
  return out.str();
}

}  // namespace dts::verbs_faults
