#include "tests/lab/verbs_faults/faults.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "tests/lab/verbs_faults/state.h"

namespace dts::verbs_faults {
namespace {

long setting(const char* name, long otherwise = 0) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtol(text, nullptr, 10) : otherwise;
}

State* state_from_environment() {
  return new State{.calls_until_fault = setting("DTS_VERBS_FAIL_CALL"),
                   .error_number = static_cast<int>(setting("DTS_VERBS_FAIL_ERRNO", EIO)),
                   .withholds_flushes = setting("DTS_VERBS_WITHHOLD_FLUSHES") != 0,
                   .completions_until_break = setting("DTS_VERBS_BREAK_CQ_AFTER"),
                   .cq_entries = static_cast<int>(setting("DTS_VERBS_CQ_ENTRIES")),
                   .refuses_resize = setting("DTS_VERBS_REFUSE_RESIZE") != 0,
                   .hides_srq = setting("DTS_VERBS_HIDE_SRQ") != 0};
}

// Runs after the program's own static destructors.
[[gnu::destructor]] void write_report() {
  if (const char* link = std::getenv("DTS_VERBS_REPORT")) std::ofstream(link) << report();
}

std::mutex state_mutex;

}  // namespace

Locked::Locked() : lock_(state_mutex) {
  static State* const state = state_from_environment();  // Never destroyed: exit still needs it.
  state_ = state;
}

Objects live() { return Locked()->live; }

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
void hold_registrations(std::size_t bytes_min) { Locked()->held_bytes_min = bytes_min; }
void corrupt_next_send(std::size_t offset, std::uint8_t value) {
  Locked()->corruption = {offset, value};
}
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
      << live.cqs << "\nsrqs " << live.srqs << "\nqps " << live.qps << "\nids " << live.ids
      << "\nchannels " << live.channels << "\nlive " << live.total() << '\n';
  return out.str();
}

}  // namespace dts::verbs_faults
