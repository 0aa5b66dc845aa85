#include "dts/core/dispatcher.h"

#include <new>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::core {

void Session::Dispatcher::note_frame() {
  if (state == State::kUp) session_.monitor_->detector().on_frame(index, session_.now_);
}

void Session::Dispatcher::after_data(bool wants_turn) {
  if (session_.suspended_) [[unlikely]] {
    session_.schedule_check();
  } else if (wants_turn || session_.watchers_ != 0) {
    session_.owner_.wake();
  }
}

[[gnu::flatten]] std::size_t Session::Dispatcher::take_frames(ByteView stream) {
  if (!receiving) [[unlikely]]
    return 0;
  ByteView rest = stream;
  try {
    const bool wants_turn = session_.data_plane_.take_whole_messages(rest);
    if (rest.size() == stream.size()) return 0;
    note_frame();
    after_data(wants_turn);
  } catch (const std::bad_alloc&) {
    session_.fail_out_of_memory();
  }
  return stream.size() - rest.size();
}

void Session::Dispatcher::on_header(ByteView header, std::size_t payload_size) try {
  in_payload = false;
  if (session_.error_.code == Errc::kProtocol) [[unlikely]]
    return;
  note_frame();
  const FrameType type = type_of(header);
  ProtocolError violation = nullptr;
  if (is_control(type)) [[unlikely]] {
    if (type == FrameType::kNote && payload_size <= kNoteBytesMax) {
      // A note is only advice, so one that there is no memory for is skipped.
      if_memory_allows([&] { note_.resize(payload_size); });
    } else if (type < FrameType::kFill && payload_size != 0) {
      violation = "a control frame with a payload";
    } else {
      violation = on_control(header);
    }
    session_.schedule_check();
  } else if (receiving || (type == FrameType::kResult && this == session_.active())) [[likely]] {
    // The peer sends its kept results ahead of RESUME, when the link is not receiving yet.
    violation = session_.data_plane_.on_header(header, payload_size);
    in_payload = violation == nullptr;
    after_data(true);
  } else if (type != FrameType::kResult && state == State::kUp && !failure && !session_.ending()) {
    // On a link that this end has given up, data is no error: this end may have ignored a RESUME.
    violation = used ? "data before RESUME or after END" : "data on a standby path";
  }
  session_.on_protocol_error(violation);
} catch (const std::bad_alloc&) {
  session_.fail_out_of_memory();
}

ProtocolError Session::Dispatcher::on_control(ByteView header) {
  const FrameType type = type_of(header);
  if (type == FrameType::kBye) {
    return with_frame<ByeFrame>(header, [&](auto& bye) { session_.on_bye(bye); });
  }
  if (state != State::kUp || failure || session_.ending()) return nullptr;
  PathMonitor& monitor = *session_.monitor_;
  SwitchProtocol& protocol = session_.switch_;
  switch (type) {
    case FrameType::kPing:
      return with_frame<PingFrame>(header, [&](auto& f) { monitor.on_ping(*this, f); });
    case FrameType::kPong:
      return with_frame<PongFrame>(header, [&](auto& f) { monitor.on_pong(*this, f); });
    case FrameType::kMark:
      return with_frame<MarkFrame>(header, [&](auto& f) {
        pending.marked = true;
        pending.full_size = f.full_size != 0;
      });
    case FrameType::kMarked:
      monitor.on_marked(*this);
      return nullptr;
    case FrameType::kWish:
      return with_frame<WishFrame>(header, [&](auto& f) { return monitor.on_wish(f); });
    case FrameType::kDrain:
      return with_frame<DrainFrame>(header, [&](auto& f) { monitor.on_drain(f); });
    case FrameType::kRevoked:
      return with_frame<RevokedFrame>(header,
                                      [&](auto& f) { session_.data_plane_.forget_key(f.region); });
    case FrameType::kSuspect:
      return with_frame<SuspectFrame>(header,
                                      [&](auto& f) { return protocol.on_suspect(*this, f); });
    case FrameType::kSwitch:
      return with_frame<SwitchFrame>(header, [&](auto& f) { return protocol.on_switch(*this, f); });
    case FrameType::kResume:
      return with_frame<ResumeFrame>(header, [&](auto& f) { return protocol.on_resume(*this, f); });
    case FrameType::kEnd:
      peer_ended = true;
      receiving = false;
      return nullptr;
    default:
      return nullptr;  // Filler, or a later version's frame, which must be safe to ignore.
  }
}

void Session::Dispatcher::on_progress() { note_frame(); }

ByteSpan Session::Dispatcher::receive_buffer(std::size_t offset) try {
  if (!in_payload) return note_.empty() ? ByteSpan() : ByteSpan(note_).subspan(offset);
  // On a slow link one payload can take longer than the detector's timeout.
  if (offset != 0) note_frame();
  return session_.data_plane_.receive_buffer(offset);
} catch (const std::bad_alloc&) {
  session_.fail_out_of_memory();
  return {};
}

void Session::Dispatcher::on_payload() try {
  if (!in_payload) [[unlikely]] {
    if (!note_.empty())
      if_memory_allows([&] { session_.owner_.on_note(std::exchange(note_, {})); });
    return;
  }
  session_.on_protocol_error(session_.data_plane_.on_payload());
  session_.owner_.wake();
} catch (const std::bad_alloc&) {
  session_.fail_out_of_memory();
}

[[gnu::flatten]] void Session::Dispatcher::on_direct_done(std::size_t count) try {
  const bool wants_turn = session_.data_plane_.on_transfers_done(count);
  if (state == State::kUp) session_.monitor_->detector().on_progress(index, session_.now_);
  // A drain and a RESUME both wait for the last transfer.
  if (!session_.switch_.running() || session_.monitor_->note_load()) [[unlikely]]
    return session_.schedule_check();
  after_data(wants_turn);
} catch (const std::bad_alloc&) {
  session_.fail_out_of_memory();
}

void Session::Dispatcher::on_probe_answered() {
  if (state != State::kUp) return;
  session_.monitor_->detector().on_probe_answered(index, session_.now_);
  session_.schedule_check();
}

void Session::Dispatcher::on_writable() {
  session_.needs_check_ |= waits_for_room || !session_.switch_.running();
  session_.owner_.wake();
}

void Session::Dispatcher::on_failed(const Error& error) {
  session_.switch_.on_failed(*this, error.code);
  if (!failure && !if_memory_allows([&] { failure = error; })) failure = out_of_memory();
  session_.schedule_check();
}

void Session::Dispatcher::on_fenced() {
  state = State::kFenced;
  session_.schedule_check();
}

}  // namespace dts::core
