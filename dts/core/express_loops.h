// The inner loops of the short cut in express.cc. Each takes the leading operations or frames that
// are plain, and touches only what it is given.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>

#include "dts/core/buffer_access.h"
#include "dts/core/credits.h"
#include "dts/core/replay_queue.h"
#include "transports/frame_stream.h"

namespace dts::core::express {

using Kind = ReplayEntry::Kind;
using Op = Operation::Kind;

inline constexpr std::size_t kMessageHeaderBytes = 18;
inline constexpr std::size_t kMessageOverhead = transport::kFramePrefixBytes + kMessageHeaderBytes;

// Of that kind, with no option, and with one buffer of 1 to `bytes_max` bytes.
inline bool is_plain(const Operation& operation, Op kind, std::size_t bytes_max) {
  static_assert(offsetof(Operation, has_notice) == 3, "the kind and the options make one word");
  std::uint32_t word = 0;
  std::memcpy(&word, &operation, sizeof word);
  return word == std::bit_cast<std::uint32_t>(std::array{kind, Op{}, Op{}, Op{}}) &&
         operation.list.empty() && operation.buffer.size() - 1 < bytes_max &&
         operation.buffer.data() != nullptr;
}

// From 32 to 64 bytes take two overlapping moves, which cost less than the registers that a call
// spills.
inline constexpr std::size_t kMove = 32;
template <typename... Targets>
inline void copy_short(const std::byte* from, std::size_t size, Targets*... to) {
  if (size - kMove <= kMove) [[likely]] {
    // Vectors stay in registers between the copies.
    using Half [[gnu::vector_size(kMove / 2)]] = char;
    const std::array<std::size_t, 4> offsets = {0, sizeof(Half), size - kMove, size - sizeof(Half)};
#pragma GCC unroll 4
    for (const std::size_t offset : offsets) {
      Half half;
      std::memcpy(&half, from + offset, sizeof half);
      (std::memcpy(to + offset, &half, sizeof half), ...);
    }
  } else {
    (std::memcpy(to, from, size), ...);
  }
}

template <typename T>
std::span<T> at_most(std::size_t count, std::span<T> all) {
  return all.first(std::min(count, all.size()));
}

inline void report_done(const EventWriter& events, std::span<const ReplayEntry> entries,
                        std::uint64_t& bytes) {
  Event* event = events.queue().room_for(entries.size());
  events.queue().push_filled(entries.size());
  const ConnectionId connection = events.connection();
  for (const ReplayEntry& entry : entries) {
    *event++ = {Event::Kind::kDone, Errc::kOk, connection, entry.id, entry.size};
    bytes += entry.size;
  }
}

// Assignment would store the head's bytes one by one.
inline void begin(ReplayEntry& entry, EntryHead head, std::uint32_t direct_out, std::size_t size) {
  const auto word = std::bit_cast<std::uint64_t>(head);
  std::memcpy(static_cast<void*>(static_cast<EntryHead*>(&entry)), &word, sizeof word);
  entry.confirmed = 0;
  entry.direct_out = direct_out;
  entry.size = static_cast<std::uint32_t>(size);
}

// Where the next message of a run goes.
struct MessageCursor {
  Seq seq;
  std::uint64_t charged;
  std::size_t place;  // Of its copy in the log.
  std::byte* frame;
};

// Logs, charges and frames the leading messages that fit below `charged_max`.
inline MessageCursor frame_messages(std::span<const Operation> operations, std::size_t bytes_max,
                                    std::uint64_t charged_max, ReplayEntry* entry,
                                    Credits::Charge* charge, std::byte* bodies,
                                    MessageCursor next) {
  for (const Operation& operation : operations) {
    const std::size_t size = operation.buffer.size();
    const std::byte* const data = operation.buffer.data();
    if (!is_plain(operation, Op::kSend, bytes_max) ||
        next.charged + kItemBytes + size > charged_max) [[unlikely]] {
      break;
    }
    next.charged += kItemBytes + size;
    *charge++ = {next.seq, next.charged};
    begin(*entry, {.kind = Kind::kMessage, .done = true, .issued = true}, 0, size);
    entry->id = operation.id;
    entry++->value = next.place;
    ByteWriter writer({next.frame, kMessageOverhead});
    transport::put_frame_prefix(writer, kMessageHeaderBytes, size);
    encode(MessageFrame{next.seq, 0, static_cast<std::uint32_t>(size), 0}, writer);
    next.frame += kMessageOverhead;
    copy_short(data, size, next.frame, bodies + next.place);
    next.frame += size;
    next.place += size;
    ++next.seq;
  }
  return next;
}

// Fills an entry and a transfer for each of the leading operations that `key` covers, and returns
// the end of the transfers. `bytes_max` is at most the key's size.
template <Kind Direction>
transport::Transfer* describe(std::span<const Operation> operations, const KeyFrame key,
                              std::size_t bytes_max, ReplayEntry* entry,
                              transport::Transfer* transfer, std::uint64_t* total_bytes) {
  constexpr bool kWrites = Direction == Kind::kWrite;
  std::uint64_t bytes = 0;
  for (const Operation& operation : operations) {
    const std::size_t size = operation.buffer.size();
    const RemoteSlice& slice = operation.remote;
    if (!is_plain(operation, kWrites ? Op::kWrite : Op::kRead, bytes_max) || size > slice.size ||
        !allows(slice.rights, kWrites ? Rights::kWrite : Rights::kRead) ||
        slice.region != key.region || slice.token != key.token || slice.offset > key.size - size)
        [[unlikely]] {
      break;
    }
    bytes += size;
    const ConstBuffer buffer = operation.buffer;
    const std::uint64_t offset = slice.offset;
    begin(*entry, {.kind = Direction, .issued = true}, 1, size);
    entry->id = operation.id;
    entry->at = {key.region, key.token, offset};
    entry++->local.assign(buffer);
    *transfer++ = {const_cast<std::byte*>(buffer.data()), size, BufferAccess::memory_of(buffer),
                   key.base.address + offset};
  }
  *total_bytes = bytes;
  return transfer;
}

template <typename Receive>
std::size_t fill_receives(std::span<const Operation> operations, Receive* first) {
  Receive* receive = first;
  for (const Operation& operation : operations) {
    if (!is_plain(operation, Op::kReceive, kOperationBytesMax)) [[unlikely]]
      break;
    receive->local.assign(ConstBuffer(operation.buffer));
    receive->id = operation.id;
    receive++->status = Errc::kOk;
  }
  return receive - first;
}

struct Intake {
  const std::byte* next;  // In the stream.
  Seq last;
};

// Copies the leading whole messages of the stream into the receives, with an event for each.
template <typename Receive>
std::size_t land_messages(std::span<const Receive> receives, ByteView stream,
                          ConnectionId connection, Event* events, Intake& intake) {
  auto [next, last] = intake;
  std::size_t left = stream.size();
  Event* event = events;
  for (const Receive& receive : receives) {
    if (__builtin_sub_overflow(left, kMessageOverhead, &left)) break;
    const transport::FramePrefix prefix({next, transport::kFramePrefixBytes});
    const ByteView header(next + transport::kFramePrefixBytes, kMessageHeaderBytes);
    const std::size_t size = prefix.payload_size;
    const transport::Segment& into = receive.local.lone_buffer();
    MessageFrame frame;
    if (prefix.header_size != kMessageHeaderBytes || type_of(header) != FrameType::kMessage ||
        !decode(header, frame) || (frame.flags | frame.offset | (frame.size ^ size)) != 0 ||
        size - 1 >= into.size || frame.seq <= last || __builtin_sub_overflow(left, size, &left))
        [[unlikely]] {
      break;
    }
    last = frame.seq;
    *event++ = {Event::Kind::kMessage, Errc::kOk, connection, receive.id, size};
    copy_short(next + kMessageOverhead, size, into.data);
    next += kMessageOverhead + size;
  }
  intake = {next, last};
  return event - events;
}

template <auto Loop, typename... Arguments>
[[gnu::noinline, gnu::flatten]] static auto run_apart(const Arguments&... arguments) {
  return Loop(arguments...);
}

// A loop in a function of its own has every register to itself, but for one round it folds away.
template <auto Loop, typename... Arguments>
auto run_loop(std::size_t rounds, const Arguments&... arguments) {
  return rounds == 1 ? Loop(arguments...) : run_apart<Loop>(arguments...);
}

}  // namespace dts::core::express
