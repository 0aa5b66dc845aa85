#include "tools/cli/load/target.h"

#include <algorithm>
#include <utility>

namespace dts::load {
namespace {

constexpr std::size_t kReceivesMax = 64;
constexpr std::size_t kReceiveBytesMax = std::size_t{8} << 20;

// An echo has the id of its receive's slot.
constexpr std::uint64_t kReleaseId = kReceivesMax;
constexpr std::uint64_t kTallyId = kReceivesMax + 1;

std::size_t receive_bytes(const Workload& workload) {
  return workload.has_messages() ? workload.stride() : kControlBytesMax;
}

// Two at least, so that one stays posted while the other is echoed or checked.
std::size_t receives(const Workload& workload) {
  const std::size_t affordable = kReceiveBytesMax / receive_bytes(workload);
  return std::clamp<std::size_t>(std::min<std::size_t>(workload.depth, affordable), 2,
                                 kReceivesMax);
}

// After the workload's slots come a Release, a Tally and the receives.
std::size_t release_at(const Workload& workload) { return workload.slots_end(); }
std::size_t tally_at(const Workload& workload) { return release_at(workload) + kControlBytesMax; }
std::size_t receives_at(const Workload& workload) { return tally_at(workload) + kControlBytesMax; }

Error protocol_error(const std::string& what) {
  return {Errc::kProtocol, "the client sent " + what};
}

}  // namespace

std::size_t Target::arena_bytes(const Workload& workload) {
  return receives_at(workload) + receives(workload) * receive_bytes(workload);
}

Target::Target(const Workload& workload, const Arena& arena, Outbox& outbox)
    : workload_(workload), arena_(arena), outbox_(outbox), marked_(workload.notice_slots()) {
  for (std::size_t slot = 0; slot < receives(workload); ++slot) post_receive(slot);
}

std::size_t Target::slot_at(std::size_t slot) const {
  return receives_at(workload_) + slot * receive_bytes(workload_);
}

void Target::post_receive(std::size_t slot) {
  outbox_.receives.push_back(
      Operation::receive(arena_.buffer(slot_at(slot), receive_bytes(workload_))).with_id(slot));
}

Result<> Target::on_event(const Event& event) {
  if (event.status == Errc::kTooSmall) return protocol_error("a message longer than it announced");
  if (event.status != Errc::kOk) return error_of(event);
  if (event.kind == Event::Kind::kDone) {
    if (event.id == kReleaseId) release_pending_ = false;
    if (event.id < kReceivesMax) post_receive(event.id);
    return {};
  }
  if (event.kind == Event::Kind::kMessage) return on_message(event.id, event.size);
  post_receive(event.id);
  return on_notice(static_cast<std::uint32_t>(event.value));
}

Result<> Target::on_message(std::size_t slot, std::size_t size) {
  const ByteView bytes = arena_.bytes(slot_at(slot), size);
  if (phase_ == Phase::kLoaded && workload_.has_messages()) [[likely]] {
    if (workload_.verify) items_.on_message(bytes, workload_);
    if (workload_.echoes()) {
      outbox_.operations.push_back(
          Operation::send(arena_.buffer(slot_at(slot), size)).with_id(slot));
      return {};
    }
  } else {
    const std::optional<Finish> finish = decode_finish(bytes);
    if (phase_ != Phase::kFinishing || !finish) return protocol_error("an unexpected message");
    send_tally(*finish);
  }
  post_receive(slot);
  return {};
}

Result<> Target::on_notice(std::uint32_t notice) {
  if (phase_ != Phase::kLoaded || (notice != kFinishNotice && marked_.empty())) {
    return protocol_error("an unexpected notice");
  }
  if (notice == kFinishNotice) {
    phase_ = Phase::kFinishing;
  } else if (const auto item =
                 workload_.verify ? items_.on_number(notice, kNoticeBits) : std::nullopt) {
    const ByteSpan bytes = arena_.bytes(workload_.notice_at(*item), workload_.size_of(*item));
    if (!has_pattern(bytes, workload_.seed, *item)) ++faults_.corrupt;
    fill_marker(bytes);
    marked_[*item % marked_.size()] = bytes.size();
  }
  return {};
}

void Target::check_marker(std::uint64_t item) {
  const std::size_t size = std::exchange(marked_[item % marked_.size()], 0);
  if (!has_marker(arena_.bytes(workload_.notice_at(item), size))) ++faults_.late_writes;
}

void Target::release() {
  if (!workload_.releases() || phase_ != Phase::kLoaded || release_pending_ ||
      items_.next() <= last_release_.items + workload_.hold()) {
    return;
  }
  const std::uint64_t end = items_.next() - workload_.hold();
  // Messages count as items but use no slot, so `end` may be far ahead. One pass over the slots
  // checks every marker.
  const std::uint64_t checked_end = std::min(end, last_release_.items + marked_.size());
  for (std::uint64_t item = last_release_.items; item < checked_end; ++item) check_marker(item);
  last_release_.items = end;

  const std::size_t at = release_at(workload_);
  const std::size_t size = encode(last_release_, arena_.bytes(at, kControlBytesMax));
  outbox_.operations.push_back(Operation::send(arena_.buffer(at, size)).with_id(kReleaseId));
  ++last_release_.number;
  release_pending_ = true;
}

void Target::send_tally(const Finish& finish) {
  phase_ = Phase::kFinished;
  if (workload_.verify) items_.finish(finish.items);
  for (std::size_t slot = 0; slot < marked_.size(); ++slot) check_marker(slot);

  Tally tally{faults_, last_release_.number};
  std::memcpy(&tally.add_word, arena_.bytes(Workload::kAddWordAt, 8).data(), 8);
  std::memcpy(&tally.swap_word, arena_.bytes(Workload::kSwapWordAt, 8).data(), 8);
  const std::size_t at = tally_at(workload_);
  const std::size_t size = encode(tally, arena_.bytes(at, kControlBytesMax));
  outbox_.operations.push_back(Operation::send(arena_.buffer(at, size)).with_id(kTallyId));
}

}  // namespace dts::load
