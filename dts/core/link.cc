#include "dts/core/link.h"

#include <algorithm>
#include <array>

namespace dts::core {

bool Link::send_due(TimePoint now) {
  bool sent = false;
  const auto send = [&](auto& pending, const auto& frame) {
    if (!pending || !send_frame(*path, frame)) return !pending;
    pending = {};
    sent = true;
    return true;
  };
  const auto send_held = [&](auto& pending) { return !pending || send(pending, *pending); };
  const auto test_largest_packet = [&] {
    if (due.full_size && path->test_largest_packet()) due.full_size = false;
    return !due.full_size;
  };
  bool all = send_held(due.announce_switch) && send(due.end, EndFrame{}) &&
             send_held(due.suspect) && send_held(due.pong) && send_held(due.ping) &&
             test_largest_packet() && send(due.marked, MarkedFrame{}) && send_held(due.wish) &&
             send(due.nudge, FillFrame{});

  for (; all && !due.notes.empty() && (all = send_frame(*path, NoteFrame{}, due.notes.front()));
       sent = true) {
    due.notes.erase(due.notes.begin());
  }
  // Filler must not hold up a link that has been put to use.
  if (used) due.fill_bytes = 0;
  while (all && due.fill_bytes != 0) {
    static const std::array<std::byte, 32 << 10> kFiller{};
    const std::size_t size = std::min({due.fill_bytes, kFiller.size(), traits.payload_bytes_max});
    all = send_frame(*path, FillFrame{}, ByteView(kFiller).first(size));
    if (all) due.fill_bytes -= size;
    sent |= all;
  }
  if (all && due.mark) {
    mark_sent_at = now;
    all = send_held(due.mark);
  }

  if (sent) path->flush();
  waits_for_room = !all;
  return all;
}

}  // namespace dts::core
