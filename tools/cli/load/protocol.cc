#include "tools/cli/load/protocol.h"

#include "base/log.h"

namespace dts::load {
namespace {

constexpr std::uint8_t kVersion = 1;

// "load", so that another program's message is not taken for one of these.
constexpr std::uint32_t kMagic = 0x64616f6c;
enum class Type : std::uint8_t { kHello = 1, kWelcome, kRefusal, kRelease, kFinish, kTally };

template <typename... Fields>
std::size_t put(ByteSpan out, Type type, Fields... fields) {
  ByteWriter writer(out);
  writer.put(kMagic, type, fields...);
  return writer.written().size();
}

std::size_t put_with_tail(ByteSpan out, Type type, ByteView tail) {
  ByteWriter writer(out);
  writer.put(kMagic, type);
  writer.put_bytes(tail.first(std::min(tail.size(), kControlBytesMax - writer.written().size())));
  return writer.written().size();
}

// What follows the fields, if the message has this type and all of them.
template <typename... Fields>
std::optional<ByteView> get_start(ByteView bytes, Type expected, Fields&... fields) {
  ByteReader reader(bytes);
  std::uint32_t magic = 0;
  Type type{};
  reader.get(magic, type, fields...);
  if (!reader.ok() || magic != kMagic || type != expected) return std::nullopt;
  return reader.rest();
}

template <typename... Fields>
bool get(ByteView bytes, Type expected, Fields&... fields) {
  const auto rest = get_start(bytes, expected, fields...);
  return rest && rest->empty();
}

}  // namespace

std::size_t encode_hello(const Workload& workload, ByteSpan out) {
  return put(out, Type::kHello, kVersion, workload.op, std::uint8_t{workload.verify},
             workload.depth, workload.size, workload.seed);
}

Result<Workload> decode_hello(ByteView bytes) {
  Workload workload;
  std::uint8_t version = kVersion;
  std::uint8_t verify = 0;
  if (get_start(bytes, Type::kHello, version) && version != kVersion) {
    return Error{Errc::kUnsupported, "the client speaks load version " + std::to_string(version) +
                                         " and the server " + std::to_string(kVersion)};
  }
  if (!get(bytes, Type::kHello, version, workload.op, verify, workload.depth, workload.size,
           workload.seed)) {
    return Error{Errc::kProtocol, "the client is not `dts bench`"};
  }
  workload.verify = verify != 0;
  if (const Result<> valid = workload.validate(); !valid) return valid.error();
  return workload;
}

std::size_t encode_welcome(const Result<RemoteSlice>& answer, ByteSpan out) {
  if (answer) return put_with_tail(out, Type::kWelcome, answer->encode());
  return put_with_tail(out, Type::kRefusal, bytes_of(answer.error().message));
}

Result<RemoteSlice> decode_welcome(ByteView bytes) {
  if (const auto slice = get_start(bytes, Type::kWelcome)) return RemoteSlice::decode(*slice);
  if (const auto why = get_start(bytes, Type::kRefusal)) {
    return Error{Errc::kRefused, "the server refused: " + log::printable(text_of(*why))};
  }
  return Error{Errc::kProtocol, "the peer is not `dts serve`"};
}

std::size_t encode(const Release& release, ByteSpan out) {
  return put(out, Type::kRelease, release.number, release.items);
}

std::optional<Release> decode_release(ByteView bytes) {
  Release release;
  if (!get(bytes, Type::kRelease, release.number, release.items)) return std::nullopt;
  return release;
}

std::size_t encode(const Finish& finish, ByteSpan out) {
  return put(out, Type::kFinish, finish.items);
}

std::optional<Finish> decode_finish(ByteView bytes) {
  Finish finish;
  if (!get(bytes, Type::kFinish, finish.items)) return std::nullopt;
  return finish;
}

std::size_t encode(const Tally& tally, ByteSpan out) {
  const Faults& faults = tally.faults;
  return put(out, Type::kTally, faults.lost, faults.duplicated, faults.reordered, faults.corrupt,
             faults.late_writes, tally.releases, tally.add_word, tally.swap_word);
}

std::optional<Tally> decode_tally(ByteView bytes) {
  Tally tally;
  Faults& faults = tally.faults;
  if (!get(bytes, Type::kTally, faults.lost, faults.duplicated, faults.reordered, faults.corrupt,
           faults.late_writes, tally.releases, tally.add_word, tally.swap_word)) {
    return std::nullopt;
  }
  return tally;
}

}  // namespace dts::load
