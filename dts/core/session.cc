// The healthy path of a session, and what its links report.
#include "dts/core/session.h"

#include <string>
#include <utility>

#include "base/out_of_memory.h"

namespace dts::core {

Session::Session(const Setup& setup, SessionOwner& owner, RegionLookup& regions, EventWriter events,
                 const TimePoint& now)
    : owner_(owner),
      events_(events),
      now_(now),
      setup_(setup),
      data_plane_(setup.settings, regions, events, now) {}

Session::~Session() = default;

Result<std::size_t> Session::post_rest(std::span<const Operation> operations, std::size_t taken) {
  express_ = nullptr;
  const bool owes_doorbell = taken != 0;
  bool logged = false;
  try {
    for (const Operation& operation : operations.subspan(taken)) {
      const bool receive = operation.kind == Operation::Kind::kReceive;
      if (receive ? phase_ == Phase::kClosed : ending() || data_plane_.closing()) [[unlikely]] {
        if (taken != 0) break;
        if (error_.code != Errc::kOk) return error_;
        return Error{Errc::kClosed, "the connection is closed or closing"};
      }
      if (!data_plane_.post(operation)) [[unlikely]]
        break;
      logged |= !receive;
      ++taken;
    }
  } catch (const std::bad_alloc&) {
    if (taken == 0) return out_of_memory();
    data_plane_.owe_writable();
  }
  try {
    if (logged) {
      data_plane_.advance();
      pump();
    }
    if (owes_doorbell) active_->wire->flush();
  } catch (const std::bad_alloc&) {
    fail_out_of_memory();
  }
  if (!logged || taken != operations.size() || ending()) {
    // What a receive sets off waits for the poll, in case a reply is posted first.
    needs_attention_ |= ending();
    owner_.wake();
  }
  return taken;
}

bool Session::run() try {
  express_ = nullptr;
  data_plane_.advance();
  const bool supervised = needs_attention_ || now_ >= deadline_ || data_plane_.closed();
  if (supervised) [[unlikely]]
    supervise();
  pump();
  return supervised;
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
  return true;
}

void Session::pump() {
  if (phase_ != Phase::kRunning) [[unlikely]]
    return;
  if (data_plane_.pump(*active_->wire, active_->caps)) owner_.wake();
  note_busy();
  const bool plain = !express_shut_ && !suspended_ && !active_->failure && active_->receiving;
  if (plain && data_plane_.open_express(active_->caps)) express_ = active_;
}

void Session::on_revoked(std::uint64_t region) try {
  if (phase_ != Phase::kRunning) return;  // No key outlasts its epoch.
  data_plane_.responder().on_revoked(region);
  wake();
} catch (const std::bad_alloc&) {
  // The peer's next access then costs a switch.
}

void Session::wake() {
  express_ = nullptr;
  owner_.wake();
}

void Session::note_busy() {
  if (!data_plane_.busy()) {
    busy_since_ = kNever;
  } else if (busy_since_ == kNever) {
    busy_since_ = now_;
    if (watching_load_) return;
    load_began_ = true;
    schedule_check();
  }
}

void Session::schedule_check() {
  needs_attention_ = true;
  wake();
}

void Session::on_frame(SessionLink& link, ByteView header, std::size_t payload_size) try {
  link.in_payload = false;
  if (error_.code == Errc::kProtocol) [[unlikely]]
    return;
  if (link.state == SessionLink::State::kUp) detector_->on_frame(link.index, now_);
  const FrameType type = type_of(header);
  ProtocolError violation = nullptr;
  if (is_control(type)) [[unlikely]] {
    if (type == FrameType::kNote && payload_size <= kNoteBytesMax) {
      link.note.resize(payload_size);
    } else if (type < FrameType::kFill && payload_size != 0) {
      violation = "a control frame with a payload";
    } else {
      violation = on_control(link, header);
    }
    schedule_check();
  } else if (link.receiving || (type == FrameType::kResult && &link == active_)) [[likely]] {
    // Results come ahead of RESUME.
    violation = data_plane_.on_header(header, payload_size);
    link.in_payload = violation == nullptr;
    if (suspended_) [[unlikely]]
      needs_attention_ = true;
    wake();
  } else if (type != FrameType::kResult && link.state == SessionLink::State::kUp && !link.failure &&
             !ending()) {
    // Otherwise this end has given the link up, and may have ignored a RESUME on it.
    violation = link.used ? "data before RESUME or after END" : "data on a standby path";
  }
  on_protocol_error(violation);
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

void Session::on_direct_done(SessionLink& link, std::size_t count) {
  data_plane_.transfers().on_done(count);
  if (link.state == SessionLink::State::kUp) detector_->on_progress(link.index, now_);
  needs_attention_ |= phase_ != Phase::kRunning || suspended_;
  wake();
}

void Session::on_protocol_error(ProtocolError violation) {
  if (violation == nullptr) [[likely]]
    return;
  end({Errc::kProtocol, std::string("the peer sent ") + violation});
  stop_receiving();
}

void Session::fail_out_of_memory() {
  // Half a frame may have left, so not even a goodbye can follow it.
  if (active_ != nullptr && !active_->failure) active_->failure = out_of_memory();
  if (phase_ <= Phase::kEnding) {
    if (error_.code == Errc::kOk) error_ = out_of_memory();
    stop_receiving();
  }
  end(out_of_memory());
}

void Session::stop_receiving() {
  for (const auto& links : {&links_, &fencing_}) {
    for (const auto& link : *links) {
      if (link) link->receiving = link->in_payload = false;
    }
  }
}

void SessionLink::on_header(ByteView header, std::size_t payload_size) {
  session.on_frame(*this, header, payload_size);
}

ByteSpan SessionLink::receive_buffer(std::size_t offset) {
  if (!in_payload) return note.empty() ? ByteSpan() : ByteSpan(note).subspan(offset);
  // On a slow path one payload can take longer than the timeout.
  if (offset != 0 && state == State::kUp) session.detector_->on_frame(index, session.now_);
  return session.data_plane_.receive_buffer(offset);
}

void SessionLink::on_payload() try {
  if (!in_payload) [[unlikely]] {
    if (!note.empty()) session.owner_.on_note(std::exchange(note, {}));
    return;
  }
  session.on_protocol_error(session.data_plane_.on_payload());
  session.wake();
} catch (const std::bad_alloc&) {
  session.fail_out_of_memory();
}

void SessionLink::on_probe_answered() {
  if (state != State::kUp) return;
  session.detector_->on_probe_answered(index, session.now_);
  session.schedule_check();
}

void SessionLink::on_writable() {
  session.needs_attention_ |= waits_for_room || session.phase_ != Session::Phase::kRunning;
  session.wake();
}

void SessionLink::on_failed(const Error& error) {
  if (this == session.last_data_link_) {
    if (error.code == Errc::kRemoteAccess) session.data_plane_.transfers().on_access_error();
    session.access_error_ |= error.code == Errc::kRemoteAccess || error.code == Errc::kAccessDenied;
  }
  if (!failure && !if_memory_allows([&] { failure = error; })) failure = out_of_memory();
  session.schedule_check();
}

void SessionLink::on_fenced() {
  state = State::kFenced;
  session.schedule_check();
}

}  // namespace dts::core
