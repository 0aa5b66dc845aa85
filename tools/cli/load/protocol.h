// The control messages between a load's client and its server.
//
//   client                          server
//   Hello ------------------------>
//         <------------------------ Welcome, or Refusal
//   the load ---------------------> echoes, or Release
//   kFinishNotice, then Finish ---> (only if the workload needs the server)
//         <------------------------ Tally
#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "dts/remote_slice.h"
#include "tools/cli/load/verify.h"
#include "tools/cli/load/workload.h"

namespace dts::load {

inline constexpr std::size_t kControlBytesMax = 256;

// An item's notice is the low bits of its number. Messages have no room for a type, so this notice
// says that the next one is Finish.
inline constexpr unsigned kNoticeBits = 31;
inline constexpr std::uint32_t kFinishNotice = 1U << kNoticeBits;

struct Release {
  std::uint64_t number = 0;  // Counts releases, so that the order of this direction is checked too.
  std::uint64_t items = 0;   // The slots of all items before this one may be used again.
};
struct Finish {
  std::uint64_t items = 0;
};
// The server's final counts, which the client adds to its own checks.
struct Tally {
  Faults faults;
  std::uint64_t releases = 0;
  std::uint64_t add_word = 0;
  std::uint64_t swap_word = 0;
};

// `out` has kControlBytesMax bytes. Each returns how many it used.
std::size_t encode_hello(const Workload& workload, ByteSpan out);
std::size_t encode_welcome(const Result<RemoteSlice>& answer, ByteSpan out);
std::size_t encode(const Release& release, ByteSpan out);
std::size_t encode(const Finish& finish, ByteSpan out);
std::size_t encode(const Tally& tally, ByteSpan out);

Result<Workload> decode_hello(ByteView bytes);
Result<RemoteSlice> decode_welcome(ByteView bytes);
std::optional<Release> decode_release(ByteView bytes);
std::optional<Finish> decode_finish(ByteView bytes);
std::optional<Tally> decode_tally(ByteView bytes);

}  // namespace dts::load
