// The short cut for plain operations on a connection that has nothing waiting: one buffer, no
// options, and one put, get or frame. It works on runs of one kind, so that most checks are made
// once and the loops stay in registers. It leaves every part as the long way would, so either can
// take over from the other at any point, and it declines whatever is unusual.
#include <algorithm>
#include <array>
#include <cstddef>
#include <new>

#include "dts/core/express_loops.h"
#include "dts/core/session.h"

namespace dts::core {

using namespace express;

constexpr std::size_t kRunMax = 32;

bool DataPlane::open_express(const transport::LinkCaps& caps) {
  express_direct_bytes_ = caps.runs && requester_.may_go_direct() ? settings_.chunk_bytes : 0;
  express_message_bytes_ =
      std::min({settings_.eager_bytes_max, settings_.chunk_bytes, caps.payload_bytes_max});
  return requester_.caught_up() && queue_.allows_express() && matcher_.allows_express() &&
         rendezvous_sender_.idle() && !responder_.has_replies() && freed_when_full_ == 0;
}

// Posting.

void InflightRdma::on_run_started(Seq first, std::size_t count, std::uint64_t bytes) {
  chunks_.push({.seq = first, .run = count});
  bytes_out_ += bytes;
}

template <Kind Direction>
std::size_t DataPlane::post_directs(std::span<const Operation> operations, transport::Link& link) {
  constexpr bool kWrites = Direction == Kind::kWrite;
  constexpr Rights kNeeded = kWrites ? Rights::kWrite : Rights::kRead;
  const KeyFrame* const known = requester_.keys().known(operations[0].remote.region);
  if (known == nullptr || !allows(known->rights, kNeeded)) [[unlikely]]
    return 0;
  const KeyFrame& key = *known;
  const std::size_t bytes_max = std::min<std::uint64_t>(express_direct_bytes_, key.size);
  const std::span<ReplayEntry> entries = queue_.spare_run(std::min(operations.size(), kRunMax));
  const auto wanted = at_most(entries.size(), at_most(kRunMax, operations));
  std::array<transport::Transfer, kRunMax> run;
  std::uint64_t bytes = 0;
  std::span<const transport::Transfer> filled(
      run.data(), run_loop<describe<Direction>>(operations.size(), wanted, key, bytes_max,
                                                entries.data(), run.data(), &bytes));
  // Each must start below the limit on bytes in flight.
  const std::uint64_t bytes_allowed = inflight_.bytes_allowed();
  while (!filled.empty() && bytes - filled.back().size >= bytes_allowed) [[unlikely]] {
    bytes -= filled.back().size;
    filled = filled.first(filled.size() - 1);
  }
  if (filled.empty()) [[unlikely]]
    return 0;
  const std::size_t taken =
      kWrites ? link.put_run(filled, key.base.key) : link.get_run(filled, key.base.key);
  if (taken != filled.size()) [[unlikely]] {
    if (taken == 0) return 0;
    for (const transport::Transfer& left : filled.subspan(taken)) bytes -= left.size;
  }
  const Seq first = queue_.end();
  queue_.push_directs(taken);  // Before what may allocate, because the path has their buffers.
  inflight_.on_run_started(first, taken, bytes);
  if (kWrites) requester_.relaxed_puts().add_ordered(first + taken - 1);
  return taken;
}

void ReplayQueue::push_messages(std::span<const ReplayEntry> messages, std::size_t bytes) {
  const std::size_t body_bytes = bytes;
  if (complete_next_ == end()) {
    report_done(events_, messages, bytes);
    complete_next_ += messages.size();
  }
  entries_.push_filled(messages.size());
  bodies_.push(body_bytes);
}

std::size_t DataPlane::post_messages(std::span<const Operation> operations, transport::Link& link) {
  if (!is_plain(operations[0], Op::kSend, express_message_bytes_)) [[unlikely]]
    return 0;
  const ByteSpan frames = link.frame_room(kMessageOverhead + operations[0].buffer.size());
  const ByteSpan bodies = queue_.bodies().unbroken_room();
  const std::span<ReplayEntry> entries = queue_.spare_run(std::min(operations.size(), kRunMax));
  Credits& credits = requester_.credits();
  const std::span<Credits::Charge> charges = credits.spare_run();
  // A message takes more credit than it does of the other two, so one bound serves for all.
  static_assert(kItemBytes >= kMessageOverhead);
  const std::uint64_t charged_max =
      credits.charged() +
      std::min({credits.left(), frames.size() + (kItemBytes - kMessageOverhead), bodies.size()});

  const auto wanted = at_most(std::min(entries.size(), charges.size()), operations);
  const MessageCursor first{queue_.end(), credits.charged(), queue_.bodies().end(), frames.data()};
  const MessageCursor end =
      run_loop<frame_messages>(operations.size(), wanted, express_message_bytes_, charged_max,
                               entries.data(), charges.data(), queue_.bodies().data(), first);
  const std::size_t count = end.seq - first.seq;
  if (count == 0) [[unlikely]]
    return 0;
  const std::size_t bytes = end.place - first.place;
  queue_.push_messages(entries.first(count), bytes);  // First, since it may run out of memory.
  framed_bytes_ += bytes;
  credits.push_filled(count, end.charged);
  link.commit_frames(end.frame - first.frame);
  return count;
}

std::size_t ReceiveMatcher::post_run(std::span<const Operation> operations) {
  if (!items_.empty()) [[unlikely]]
    return 0;
  if (operations.size() > 1) receives_.expect_runs(std::min(operations.size(), kRunMax));
  const std::span<Receive> spare = receives_.spare_run();
  const std::size_t count = run_loop<fill_receives<Receive>>(
      operations.size(), at_most(spare.size(), operations), spare.data());
  receives_.push_filled(count);
  return count;
}

std::size_t DataPlane::post_run(std::span<const Operation> operations, transport::Link& link) {
  const Op kind = operations[0].kind;
  if (kind == Op::kWrite) return post_directs<Kind::kWrite>(operations, link);
  if (kind == Op::kRead) return post_directs<Kind::kRead>(operations, link);
  return kind == Op::kSend ? post_messages(operations, link) : matcher_.post_run(operations);
}

void DataPlane::end_posts(transport::Link& link) {
  requester_.on_all_issued();
  if (acks_.wants_ride(now_)) carry_ack(link);
}

// Memory ran out in the run after `taken`. Returns how much of that run is in the log. With none,
// nothing has changed, and the long way tries again.
[[gnu::cold, gnu::noinline]] std::size_t Session::settle_failed_run(
    std::span<const Operation> taken, Seq end_before) {
  const std::size_t receives = std::ranges::count(taken, Op::kReceive, &Operation::kind);
  const std::size_t logged = data_plane_.queue_end() - end_before - (taken.size() - receives);
  if (logged != 0) fail_out_of_memory();
  return logged;
}

// It rings the doorbell only if it takes them all.
std::size_t Session::post_runs(std::span<const Operation> operations) {
  transport::Link& link = *express_->wire;
  const Seq end_before = data_plane_.queue_end();
  std::span<const Operation> rest = operations;
  while (!rest.empty()) {
    std::size_t count = 0;
    try {
      count = data_plane_.post_run(rest, link);
    } catch (const std::bad_alloc&) {
      rest = rest.subspan(
          settle_failed_run(operations.first(operations.size() - rest.size()), end_before));
      if (ending()) return operations.size() - rest.size();
    }
    if (count == 0) [[unlikely]]
      break;
    if (operations.size() == 1) {
      rest = {};
      break;
    }
    rest = rest.subspan(count);
  }
  if (data_plane_.queue_end() != end_before) {
    try {
      data_plane_.end_posts(link);
      if (rest.empty()) link.flush();
    } catch (const std::bad_alloc&) {
      fail_out_of_memory();
    }
    if (!watching_load_) [[unlikely]] {
      note_busy();
    } else if (busy_since_ == kNever) {
      busy_since_ = now_;
    }
  }
  return operations.size() - rest.size();
}

// Compiled twice, since for one operation the loops fold away.
[[gnu::flatten]] std::size_t Session::post_express(const Operation& operation) {
  return post_runs({&operation, 1});
}
[[gnu::flatten]] std::size_t Session::post_express(std::span<const Operation> operations) {
  return post_runs(operations);
}

// Completions.

// They are the oldest incomplete entries, and were posted as one run. Returns their bytes.
std::uint64_t ReplayQueue::complete_directs(std::size_t count) {
  const std::span<ReplayEntry> run(&at(complete_next_), count);
  std::uint64_t bytes = 0;
  report_done(events_, run, bytes);
  confirmed_bytes_ += bytes;
  if (run.front().kind == Kind::kWrite) last_completed_write_ = complete_next_ + count - 1;
  if (first() == complete_next_) [[likely]] {
    entries_.pop_until(complete_next_ + count);
  } else {
    for (ReplayEntry& entry : run) {
      entry.done = true;
      entry.confirmed = entry.size;
      entry.direct_out = 0;
    }
  }
  complete_next_ += count;
  if (complete_next_ != end() && at(complete_next_).done) advance();
  return bytes;
}

// Returns how many of `count` are left for the long way.
std::size_t InflightRdma::complete_runs(std::size_t count) {
  do {
    Chunk& oldest = chunks_.front();
    if (oldest.run == 0 || oldest.seq != queue_.completed() + 1 || oldest.seq <= queue_.received())
        [[unlikely]] {
      break;
    }
    const std::size_t done = std::min(count, oldest.run);
    count -= done;
    oldest.seq += done;
    if ((oldest.run -= done) == 0) chunks_.pop_until(chunks_.head() + 1);
    const std::uint64_t bytes = queue_.complete_directs(done);
    bytes_out_ -= bytes;
    bytes_done_ += bytes;
    one_sided_bytes_ += bytes;
  } while (count != 0);
  return count;
}

[[gnu::flatten]] void SessionLink::on_direct_done(std::size_t count) {
  if (session.express_ == this) [[likely]] {
    try {
      count = session.data_plane_.transfers().complete_runs(count);
    } catch (const std::bad_alloc&) {
      return session.fail_out_of_memory();
    }
    if (session.data_plane_.queue_empty()) session.busy_since_ = kNever;
    if (count == 0) [[likely]]
      return session.detector_->on_progress(index, session.now_);
  }
  session.on_direct_done(*this, count);
}

// Arrivals.

// Takes whole messages into the waiting receives, and returns whether another run may follow. No
// receive waits while an item does, so this keeps the order.
bool ReceiveMatcher::take_run(ByteView& stream, Seq& received) {
  const std::span<const Receive> waiting = receives_.run_from(receives_.head());
  Event* events = nullptr;
  try {
    events = events_.queue().room_for(waiting.size());
  } catch (const std::bad_alloc&) {
    return false;  // The long way needs room for only one.
  }
  const ConnectionId connection = events_.connection();
  // No message in this much of the stream can be beyond the credit.
  const ByteView allowed = at_most(limits_.message_buffer - kItemBytes, stream);
  Intake intake{allowed.data(), received};
  const std::size_t count = land_messages(waiting, allowed, connection, events, intake);
  const std::size_t taken = intake.next - stream.data();
  stream = stream.subspan(taken);
  received = intake.last;
  events_.queue().push_filled(count);
  receives_.pop_until(receives_.head() + count);
  completed_ += count;
  bytes_arrived_ += taken - count * kMessageOverhead;
  return !stream.empty() && count == waiting.size() && !receives_.empty();
}

void Responder::take_messages(ByteView& stream) {
  if (!results_.empty()) [[unlikely]]
    return;
  Seq last = received_;
  while (matcher_.take_run(stream, last)) {
  }
  if (last != received_) finish(last);
}

bool DataPlane::ack_wants_turn() const {
  return !acks_.held() || acks_.is_overdue(responder_.received(), matcher_.bytes_arrived());
}

[[gnu::flatten]] std::size_t SessionLink::take_frames(ByteView stream) {
  if (session.express_ != this) return 0;
  ByteView rest = stream;
  session.data_plane_.responder().take_messages(rest);
  if (rest.size() == stream.size()) return 0;
  session.detector_->on_frame(index, session.now_);
  if (session.data_plane_.ack_wants_turn()) session.owner_.wake();
  return stream.size() - rest.size();
}

}  // namespace dts::core
