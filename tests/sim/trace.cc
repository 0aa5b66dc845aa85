#include "tests/sim/trace.h"

#include <cstdio>

#include "dts/core/stripe/frames.h"

namespace dts::sim {
namespace {

template <typename Frame>
std::string fields_if(const char* name, ByteView header) {
  Frame frame{};
  if (core::type_of(header) != Frame::kType || !core::decode(header, frame)) return {};
  std::string text = name;
  const auto append = [&](auto... field) {
    ((text += " " + std::to_string(static_cast<std::uint64_t>(field))), ...);
  };
  std::apply(append, frame.fields());
  if constexpr (requires { frame.optional_fields(); }) std::apply(append, frame.optional_fields());
  return text;
}

}  // namespace

void trace(const Network& network, Side side, const std::string& line) {
  const std::chrono::duration<double, std::milli> time = network.now() - Network::kStart;
  std::printf("%10.4f ms %s %s\n", time.count(), side == kClient ? "client" : "server",
              line.c_str());
}

std::string describe_frame(ByteView header, std::size_t payload_size) {
  using namespace core;
  const std::string text =
      fields_if<MessageFrame>("MESSAGE", header) + fields_if<AnnounceFrame>("ANNOUNCE", header) +
      fields_if<WriteFrame>("WRITE", header) + fields_if<NoticeFrame>("NOTICE", header) +
      fields_if<ReadFrame>("READ", header) + fields_if<AtomicFrame>("ATOMIC", header) +
      fields_if<FlushFrame>("FLUSH", header) + fields_if<AckFrame>("ACK", header) +
      fields_if<ResultFrame>("RESULT", header) + fields_if<ReadDataFrame>("READ_DATA", header) +
      fields_if<PullFrame>("PULL", header) + fields_if<PayloadFrame>("PAYLOAD", header) +
      fields_if<HeadFrame>("HEAD", header) + fields_if<DeclineFrame>("DECLINE", header) +
      fields_if<KeyAskFrame>("KEY_ASK", header) + fields_if<KeyFrame>("KEY", header) +
      fields_if<PingFrame>("PING", header) + fields_if<PongFrame>("PONG", header) +
      fields_if<SuspectFrame>("SUSPECT", header) + fields_if<SwitchFrame>("SWITCH", header) +
      fields_if<ResumeFrame>("RESUME", header) + fields_if<EndFrame>("END", header) +
      fields_if<ByeFrame>("BYE", header) + fields_if<FillFrame>("FILL", header) +
      fields_if<MarkFrame>("MARK", header) + fields_if<MarkedFrame>("MARKED", header) +
      fields_if<WishFrame>("WISH", header) + fields_if<NoteFrame>("NOTE", header) +
      fields_if<RailFrame>("RAIL", header) + fields_if<RailFenceFrame>("RAIL_FENCE", header) +
      fields_if<RailFencedFrame>("RAIL_FENCED", header) +
      fields_if<RailKeyAskFrame>("RAIL_KEY_ASK", header) +
      fields_if<RailKeyFrame>("RAIL_KEY", header) +
      fields_if<ChunkWriteFrame>("CHUNK_WRITE", header) +
      fields_if<ChunkReadFrame>("CHUNK_READ", header) +
      fields_if<ChunkPayloadFrame>("CHUNK_PAYLOAD", header) +
      fields_if<ChunkDoneFrame>("CHUNK_DONE", header);
  return (text.empty() ? "?" : text) +
         (payload_size == 0 ? "" : " + " + std::to_string(payload_size) + " B");
}

std::string describe(std::size_t index, const Record& record) {
  constexpr std::array kKinds = {"send",      "receive",      "write", "read",
                                 "fetch_add", "compare_swap", "flush", "close"};
  std::string text = std::to_string(index) + " " + kKinds[static_cast<std::size_t>(record.kind)] +
                     " " + std::to_string(record.size) + " B";
  if (record.one_sided()) {
    text += " region " + std::to_string(record.region) + " at " + std::to_string(record.start);
  }
  return text + (record.notice ? " notice" : "") + (record.fence ? " fence" : "") +
         (record.linked ? " linked" : "") + (record.flaw != Flaw::kNone ? " flawed" : "");
}

std::string describe(const Event& event) {
  constexpr std::array kKinds = {"connected", "done",         "message",   "notice",
                                 "writable",  "path changed", "suspended", "closed"};
  return std::string("event ") + kKinds[static_cast<std::size_t>(event.kind)] + " " +
         std::to_string(event.id) + ": " + std::string(to_string(event.status));
}

}  // namespace dts::sim
