#include "dts/core/session_link.h"

#include <algorithm>
#include <array>

namespace dts::core {

bool SessionLink::send_pending(TimePoint now, Flush flush) {
  bool sent = false;
  const auto send = [&](auto& owed, const auto& frame) {
    if (!owed || !send_frame(*wire, frame)) return !owed;
    owed = {};
    sent = true;
    return true;
  };
  const auto send_held = [&](auto& owed) { return !owed || send(owed, *owed); };
  const auto test_largest_packet = [&] {
    if (pending.full_size && wire->test_largest_packet()) pending.full_size = false;
    return !pending.full_size;
  };
  bool all = send_held(pending.announce_switch) && send(pending.end, EndFrame{}) &&
             send_held(pending.suspect) && send_held(pending.pong) && send_held(pending.ping) &&
             test_largest_packet() && send(pending.marked, MarkedFrame{}) &&
             send_held(pending.wish) && send_held(pending.drain) &&
             send(pending.nudge, FillFrame{});

  for (; all && !pending.notes.empty() &&
         (all = send_frame(*wire, NoteFrame{}, pending.notes.front()));
       sent = true) {
    pending.notes.erase(pending.notes.begin());
  }
  // Filler must not hold up a link that has been put to use.
  if (used) pending.fill_bytes = 0;
  while (all && pending.fill_bytes != 0) {
    static const std::array<std::byte, 32 << 10> kFiller{};
    const std::size_t size = std::min({pending.fill_bytes, kFiller.size(), caps.payload_bytes_max});
    all = send_frame(*wire, FillFrame{}, ByteView(kFiller).first(size));
    if (all) pending.fill_bytes -= size;
    sent |= all;
  }
  if (all && pending.mark) {
    mark_sent_at = now;
    all = send_held(pending.mark);
  }

  if (sent && (flush == Flush::kNow || !all)) wire->flush();
  waits_for_room = !all;
  return all;
}

}  // namespace dts::core
