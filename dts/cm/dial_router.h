// Decides which worker gets each dial that arrives at a shared port.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <unordered_map>

#include "base/unproven.h"
#include "dts/cm/connect_requests.h"
#include "dts/cm/forwarded_dial.h"

namespace dts::runtime {

// Whether a worker can take the connection that a HELLO asks for. Worst first.
enum class Room : std::uint8_t {
  kNone,       // It is at connections_max, or does not have the listener.
  kContested,  // Only if one of its unfinished handshakes fails.
  kFree,
};

// Holds a shared port's dials until a worker takes them. A JOIN or ASK waits for the worker that
// owns its session, and so gets no reply while that worker is busy. A HELLO is offered to the
// listening workers in turn, and after a short wait to whichever of them polls first.
//
// It reads no clock and has no lock. The SharedPort owns it, and lets one thread at a time call it.
class DialRouter {
 public:
  // One worker's use of the port.
  class Member;
  using RoomFor = std::function<Room(ByteView request)>;

  // `wake` must make the worker call take() until that returns nothing. Any thread may run it.
  Member& add_member(std::function<void()> wake);
  // Closes the dials that only this member could take. Their peers dial again, and get a refusal.
  void remove_member(Member& member);
  // Returns the listener's token, which stays the same for as long as any member listens.
  std::uint64_t start_listening(Member& member);
  void stop_listening(Member& member);
  void add_session(std::uint64_t session, Member& owner) { owners_.emplace(session, &owner); }
  void remove_session(std::uint64_t session) { owners_.erase(session); }

  // The reply to a request that no member could take.
  std::optional<Reply> refusal_of(ByteView request) const;
  // Whether the port may accept more sockets. add() takes those that it has already accepted.
  bool has_room(TimePoint now) const;
  void add(ForwardedDial dial, TimePoint now);
  // The next dial that `member` must answer. A HELLO for which it lacks room goes to another.
  std::optional<ForwardedDial> take(Member& member, const RoomFor& room_for, TimePoint now);
  // Finds other members for the HELLOs that still wait, closes the oldest if there are too many,
  // and repeats each wake-up that ran out of memory. Returns whether it must be called again soon,
  // as it must after add().
  bool review(TimePoint now);

 private:
  // The two kinds have separate shares of the descriptors, so that neither can crowd out the other.
  struct WaitingRequest {
    using Share = UnprovenSocket<WaitingRequest, 8>;
    WaitingRequest(ForwardedDial arrived, TimePoint now) : dial(std::move(arrived)), since(now) {}

    Share share;
    ForwardedDial dial;
    TimePoint since;
  };
  // The members are asked in rounds. If none has the room that a round needs, the next round
  // settles for the best that any had. With kNone, the first member that is asked sends a refusal.
  struct WaitingHello {
    using Share = UnprovenSocket<WaitingHello, 8>;
    WaitingHello(ForwardedDial arrived, TimePoint now);

    Share share;
    ForwardedDial dial;
    TimePoint since;
    std::uint64_t listener;  // As in Hello.
    Member* offered_to = nullptr;
    Room needed = Room::kFree;
    Room best = Room::kNone;
    std::map<const Member*, TimePoint> declined_at;  // In this round.
  };

  void add_request(Member& owner, ForwardedDial dial, TimePoint now);
  void offer(WaitingHello& hello, TimePoint now);
  bool may_have(const Member& member, std::uint64_t listener) const;
  bool may_any_have(std::uint64_t listener) const;
  bool may_ask(const Member& member, const WaitingHello& hello, TimePoint now) const;
  bool are_all_busy(TimePoint now) const;

  std::list<Member> members_;                          // The first is next in turn for a HELLO.
  std::unordered_map<std::uint64_t, Member*> owners_;  // By session id.
  std::list<WaitingHello> hellos_;                     // Oldest first.
  std::uint64_t token_ = 0;                            // Zero while no member listens.
};

class DialRouter::Member {
 public:
  explicit Member(std::function<void()> wake) : wake_(std::move(wake)) {}

 private:
  friend class DialRouter;

  void wake(TimePoint now);
  bool is_busy(TimePoint now) const;
  bool is_behind(TimePoint now) const;
  bool is_full() const { return WaitingRequest::Share::is_full(requests_.size()); }

  std::function<void()> wake_;
  bool listens_ = false;
  TimePoint awaited_since_ = kNever;    // While it owes a call of take().
  std::list<WaitingRequest> requests_;  // Oldest first.
};

}  // namespace dts::runtime
