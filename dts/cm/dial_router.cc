#include "dts/cm/dial_router.h"

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::runtime {
namespace {

// A worker that has not polled this long after it was woken counts as busy. This is longer than a
// loaded host takes to schedule a thread, so that an idle worker does not lose its turn.
constexpr Duration kBusyAfter = std::chrono::milliseconds(50);
// While a HELLO waits for a busy worker, one that had no room is asked again this often.
constexpr Duration kAskAgainAfter = std::chrono::milliseconds(250);
// A peer must find its ASK held at one of LivenessQuery's checks, to know that this end is paused.
constexpr Duration kRequestWaitMin = std::chrono::seconds(1);

std::uint64_t listener_of(ByteView request) {
  return Hello::decode(request).value_or(Hello{}).listener;
}

}  // namespace

void DialRouter::Member::wake(TimePoint now) {
  if (awaited_since_ == kNever && if_memory_allows(wake_)) awaited_since_ = now;
}

bool DialRouter::Member::is_busy(TimePoint now) const {
  return awaited_since_ != kNever && now - awaited_since_ >= kBusyAfter;
}

// Only for a member that has requests waiting.
bool DialRouter::Member::is_behind(TimePoint now) const {
  return is_busy(now) || now - requests_.front().since >= kUnprovenWaitMin;
}

DialRouter::WaitingHello::WaitingHello(ForwardedDial arrived, TimePoint now)
    : dial(std::move(arrived)), since(now), listener(listener_of(dial.request())) {}

DialRouter::Member& DialRouter::add_member(std::function<void()> wake) {
  return members_.emplace_back(std::move(wake));
}

void DialRouter::remove_member(Member& member) {
  stop_listening(member);
  for (WaitingHello& hello : hellos_) {
    if (hello.offered_to == &member) hello.offered_to = nullptr;
    hello.declined_at.erase(&member);
  }
  members_.remove_if([&](const Member& each) { return &each == &member; });
}

std::uint64_t DialRouter::start_listening(Member& member) {
  member.listens_ = true;
  if (token_ == 0) token_ = random_u64() | 1;
  return token_;
}

void DialRouter::stop_listening(Member& member) {
  member.listens_ = false;
  if (std::ranges::none_of(members_, &Member::listens_)) token_ = 0;
}

std::optional<Reply> DialRouter::refusal_of(ByteView request) const {
  if (const auto session_request = SessionRequest::decode(request)) {
    if (!owners_.contains(session_request->session)) return Reply::kUnknownSession;
  } else if (!may_any_have(listener_of(request))) {
    return Reply::kNotListening;
  }
  return std::nullopt;
}

// At a limit, new dials wait in the kernel. That holds up every member, so it lasts only while the
// waiting dials are young, or while no member could answer anyway.
bool DialRouter::has_room(TimePoint now) const {
  if (WaitingHello::Share::is_full(hellos_.size())) return false;  // Until review() closes some.
  return std::ranges::none_of(members_, [&](const Member& member) {
    return member.is_full() && (!member.is_behind(now) || are_all_busy(now));
  });
}

void DialRouter::add(ForwardedDial dial, TimePoint now) {
  const auto request = SessionRequest::decode(dial.request());
  if (!request) return offer(hellos_.emplace_back(std::move(dial), now), now);
  const auto owner = owners_.find(request->session);
  if (owner != owners_.end()) add_request(*owner->second, std::move(dial), now);
}

// If the owner cannot keep up, its peers take turns at the places that it has. One whose dial is
// closed dials again.
void DialRouter::add_request(Member& owner, ForwardedDial dial, TimePoint now) {
  if (owner.is_full() && owner.is_behind(now) && !are_all_busy(now)) {
    if (now - owner.requests_.front().since < kRequestWaitMin) return;
    owner.requests_.pop_front();
  }
  owner.requests_.emplace_back(std::move(dial), now);
  owner.wake(now);
}

std::optional<ForwardedDial> DialRouter::take(Member& member, const RoomFor& room_for,
                                              TimePoint now) {
  const auto remove = [](auto& list, auto waiting) {
    ForwardedDial dial = std::move(waiting->dial);
    list.erase(waiting);
    return dial;
  };
  member.awaited_since_ = now;
  if (!member.requests_.empty()) return remove(member.requests_, member.requests_.begin());
  for (auto hello = hellos_.begin(); hello != hellos_.end(); ++hello) {
    while ((hello->offered_to == &member || hello->offered_to == nullptr) &&
           may_ask(member, *hello, now)) {
      const Room room = room_for(hello->dial.request());
      if (room >= hello->needed) return remove(hellos_, hello);
      hello->declined_at[&member] = now;
      hello->best = std::max(hello->best, room);
      offer(*hello, now);
    }
  }
  member.awaited_since_ = kNever;
  return std::nullopt;
}

bool DialRouter::review(TimePoint now) {
  hellos_.remove_if([this](const WaitingHello& hello) { return !may_any_have(hello.listener); });
  for (WaitingHello& hello : hellos_) offer(hello, now);
  while (WaitingHello::Share::is_full(hellos_.size()) &&
         now - hellos_.front().since >= kUnprovenWaitMin && !are_all_busy(now)) {
    hellos_.pop_front();
  }
  bool again = !hellos_.empty();
  for (Member& member : members_) {
    if (member.requests_.empty()) continue;
    member.wake(now);
    again |= member.awaited_since_ == kNever;
  }
  return again;
}

// A HELLO that is offered to no member in particular goes to the first that comes for it.
void DialRouter::offer(WaitingHello& hello, TimePoint now) {
  const bool all_declined = std::ranges::all_of(members_, [&](const Member& member) {
    return !may_have(member, hello.listener) || hello.declined_at.contains(&member);
  });
  if (all_declined) {
    hello.needed = std::exchange(hello.best, Room::kNone);
    hello.declined_at.clear();
  }

  const auto is_ready = [&](const Member& member) {
    return may_ask(member, hello, now) && !member.is_busy(now);
  };
  if (now - hello.since >= kBusyAfter) {
    hello.offered_to = nullptr;
  } else if (hello.offered_to == nullptr || !is_ready(*hello.offered_to)) {
    const auto next = std::ranges::find_if(members_, is_ready);
    hello.offered_to = next != members_.end() ? &*next : nullptr;
    if (next != members_.end()) members_.splice(members_.end(), members_, next);
  }

  if (hello.offered_to != nullptr) return hello.offered_to->wake(now);
  for (Member& member : members_) {
    if (may_ask(member, hello, now)) member.wake(now);
  }
}

// A path's port can be the shared one. Then a HELLO may name any other listener of a member's
// worker, and only that worker knows.
bool DialRouter::may_have(const Member& member, std::uint64_t listener) const {
  return member.listens_ || (listener != 0 && listener != token_);
}

bool DialRouter::may_any_have(std::uint64_t listener) const {
  return std::ranges::any_of(members_,
                             [&](const Member& each) { return may_have(each, listener); });
}

bool DialRouter::may_ask(const Member& member, const WaitingHello& hello, TimePoint now) const {
  const auto declined = hello.declined_at.find(&member);
  return may_have(member, hello.listener) &&
         (declined == hello.declined_at.end() || now - declined->second >= kAskAgainAfter);
}

bool DialRouter::are_all_busy(TimePoint now) const {
  return std::ranges::all_of(members_, [now](const Member& member) { return member.is_busy(now); });
}

}  // namespace dts::runtime
