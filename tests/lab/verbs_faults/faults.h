// A wrapper around the verbs and rdma_cm calls that injects faults and counts objects.
//
// Link it and call these functions, or preload libverbs_faults_preload.so and set these:
//
//   DTS_VERBS_FAIL_CALL=N         fail_call(N)
//   DTS_VERBS_FAIL_ERRNO=N        its error number; EIO by default
//   DTS_VERBS_WITHHOLD_FLUSHES=1  withhold_flushes(true)
//   DTS_VERBS_BREAK_CQ_AFTER=N    break_cq_after(N)
//   DTS_VERBS_CQ_ENTRIES=N        shrink_cqs(N)
//   DTS_VERBS_REFUSE_RESIZE=1     refuse_resize(true)
//   DTS_VERBS_HIDE_SRQ=1          hide_srq(true)
//   DTS_VERBS_PROFILE=NAME        imitate(NAME)
//   DTS_VERBS_DELAY_US=N          delay_control_verbs(N)
//   DTS_VERBS_HANG_WHILE=DIR/NAME the control verbs of device NAME block while that file exists
//   DTS_VERBS_REPORT=FILE         at exit, writes report() there
//
// It aborts on what would corrupt memory on mlx5: a queue pair that signals every request, and a
// receive buffer at an address that is not its own.
//
// What librdmacm does with verbs for its own ends is neither failed nor counted.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dts::verbs_faults {

struct Objects {
  int contexts = 0;
  int pds = 0;
  int mrs = 0;
  int cqs = 0;
  int srqs = 0;
  int qps = 0;
  int ahs = 0;
  int ids = 0;
  int channels = 0;  // For completions and for rdma_cm.

  int total() const { return contexts + pds + mrs + cqs + srqs + qps + ahs + ids + channels; }
};
Objects live();

// Devices that are opened from now on behave as that driver's do: see profiles.h.
void imitate(std::string_view profile);

// A control verb is one that is a firmware command on some NIC.
void delay_control_verbs(int microseconds);  // On top of the profile's delay.
// The Nth from now blocks, until this is called again. 0 blocks none.
void hang_control_verb(long n);
// All of that device's block, until this is called with another name.
void hang_device(std::string_view name);
// The same for all calls of that verb.
void hang_verb(std::string_view name);
// The name of the latest that has blocked since any of those calls, or empty.
std::string hung_verb();
// While it is set, the calling thread's do not block, and forbidden_verbs() names them.
void forbid_control_verbs(bool forbid);
std::vector<std::string> forbidden_verbs();  // Also forgets them.

// Fails the Nth set-up call from now, counting from 1, once. 0 fails none.
void fail_call(long n, int error_number = EIO);
// The name of the call that was failed, or empty if N has not been reached.
std::string failed_call();

// Hides every completion whose status is "flushed".
void withhold_flushes(bool withhold);
// The queue that yields the Nth completion from now loses it, and fails every poll from then on.
void break_cq_after(long n);
// Gives new queues only this many entries, so that the device itself reports an overrun. 0 ends it.
void shrink_cqs(int entries);
void refuse_resize(bool refuse);
// Devices that are opened from now on say that they have no shared receive queues.
void hide_srq(bool hide);
// Drops the next N completions of receives, as mlx5 does with those of a destroyed queue pair.
void lose_receives(int n);
// Posts the next SEND this many more times, which overruns the peer's window.
void repeat_next_send(int times);
// While it is set, that call fails and leaves its object as it was.
enum class Teardown : std::uint8_t { kNone, kStopQp, kDestroyQp, kDeregisterMr };
void refuse(Teardown call);
long refusals();  // Since refuse().
// Registrations of this many bytes or more wait, until it is called with 0.
void hold_registrations(std::size_t bytes_min);
// While it is set, rdma_destroy_id waits, as it does for a port that cannot send.
void hold_ids(bool hold);
// Registrations of this many bytes or more get EFAULT if they ask for the right to write, as a
// shared mapping of a file does on Linux 6.12. 0 ends it.
void refuse_writable(std::size_t bytes_min);
// Every GID that is looked up by its index is of RoCE v1.
void claim_roce_v1(bool claim);
// Sets one byte of the next SEND.
void corrupt_next_send(std::size_t offset, std::uint8_t value);

// Lines of "name value": calls, failed_call ("none" if not reached), withheld, broken_cqs,
// resizes, each field of Objects, and live, their sum.
std::string report();
long withheld();
long resizes();

// Running totals.
struct Posts {
  long doorbells = 0;
  long sends = 0;
  long receives_waiting = 0;  // Those that were posted, less those that a SEND has filled.
};
Posts posts();

// What the latest calls asked for. The lists have room for only so many.
struct Requests {
  long queue_pairs = 0;
  int path_mtu = 0;  // In bytes.
  int ack_timeout = 0;
  std::uint32_t ece_options = 0;       // Those that a queue pair was given.
  std::uint64_t address_mismatch = 0;  // A region's real address XOR the one for peers.
  int service_level = 0;               // Of an address handle.
  int traffic_class = 0;
  std::vector<std::uint32_t> flow_labels;
  std::vector<int> vectors;
};
Requests requests();  // Also forgets them.
// From now on, each posted request has a wrong local key.
void spoil_sends(bool spoil);

}  // namespace dts::verbs_faults
