// The frame streams of a session, amid whatever its application and its paths may do.
#include <map>

#include "tests/fuzz/session_end.h"

namespace dts::fuzz {
namespace {

using namespace core;
using Op = Operation::Kind;

enum class Move : std::uint8_t {
  kFrame,  // These two queue bytes on a line,
  kRaw,
  kFeed,  // and this delivers some or all.
  kRun,
  kPost,
  kWait,
  kFinishTransfers,
  kFinishFences,
  kFail,
  kJoin,
  kFill,
  kSteer,
  kRevoke,
  kCount,
};

class FrameRig {
 public:
  explicit FrameRig(Input input)
      : input_(input),
        setup_(input_.take()),
        end_((setup_ & 1) != 0, (setup_ & 8) != 0, (setup_ & 16) != 0) {
    end_.session.set_observed((setup_ & 4) != 0);
    for (std::size_t path = 0; path < SessionEnd::kPaths; ++path) join(path);
    if ((setup_ & 1) != 0) end_.session.start(0);
    end_.run();
  }

  void play() {
    while (!input_.empty()) {
      const auto move = static_cast<Move>(input_.take() % static_cast<int>(Move::kCount));
      make(move, input_.take());
      take_events();
    }
    end_.session.end({Errc::kAborted, "the input is over"});
    end_.run();
    end_.finish_fences();
    end_.run();
    take_events();
    require(closed_, "an aborted session closes");
    require(out_[0].empty() && out_[1].empty(), "every operation completes");
    require(holds_only(end_.memory(SessionEnd::kReadOnly), std::byte{'r'}),
            "a read-only region stays as it was");
    require(!end_.revoked || holds_only(end_.memory(SessionEnd::kWritable), {}),
            "a revoked region stays as it was");
  }

 private:
  static constexpr std::byte kOwnByte{'o'};
  struct Posted {
    Posted(std::uint64_t number, Op what, std::size_t size)
        : id(number), kind(what), buffer(size, kOwnByte) {}

    std::uint64_t id;
    Op kind;
    Guarded buffer;
    std::array<Buffer, 2> halves;
  };

  void join(std::size_t path) {
    if (end_.lines.size() < 16) end_.join(path, (setup_ & 2) != 0 && path != 1);
  }

  void make(Move move, std::uint8_t which) {
    Line& line = end_.lines[which % end_.lines.size()];
    Script& queued = queued_[which % end_.lines.size()];
    switch (move) {
      case Move::kFrame: {
        const std::uint32_t payload_size = input_.take<std::uint16_t>() % 8192;
        const Bytes header = input_.block();
        queued.put(static_cast<std::uint32_t>(header.size() | payload_size << 8)).add(header);
        return queued.bytes.resize(queued.bytes.size() + payload_size, std::byte{'p'});
      }
      case Move::kRaw:
        queued.add(input_.block());
        return;
      case Move::kFeed:
        return feed(line, queued.bytes, input_.take());
      case Move::kWait:
        end_.now += std::chrono::microseconds(std::uint64_t{which} * which * which);
        [[fallthrough]];
      case Move::kRun:
        return end_.run();
      case Move::kPost:
        return post(which);
      case Move::kFinishTransfers:
        return finish_transfers(line, input_.take());
      case Move::kFinishFences:
        return end_.finish_fences();
      case Move::kFail:
        return line.fail(which < 128 || line.transfers.empty() ? Errc::kPathFailed
                                                               : Errc::kRemoteAccess);
      case Move::kJoin:
        return join(which % SessionEnd::kPaths);
      case Move::kFill:
        line.full = !line.full;
        if (!line.full && line.open()) line.handler->on_writable();
        return;
      case Move::kSteer:
        end_.session.move_to(which % SessionEnd::kPaths, Cause::kOperator);
        return;
      default:
        if (!std::exchange(end_.revoked, true)) {
          std::ranges::fill(end_.memory(SessionEnd::kWritable), std::byte{});
        }
    }
  }

  static void feed(Line& line, Bytes& queued, std::size_t size) {
    size = size == 0 ? queued.size() : std::min(size, queued.size());
    line.feed(to_bytes(ByteView(queued).first(size)));
    queued.erase(queued.begin(), queued.begin() + static_cast<std::ptrdiff_t>(size));
    line.said.clear();
  }

  // They touch their buffers until they are done, as a NIC does.
  static void finish_transfers(Line& line, std::size_t count) {
    count = std::min(count, line.transfers.size());
    if (!line.open() || count == 0) return;
    for (std::size_t i = 0; i < count; ++i, line.transfers.pop_front()) {
      const Line::Transfer& transfer = line.transfers.front();
      if (transfer.is_get) std::ranges::fill(transfer.local, std::byte{'g'});
      require(transfer.is_get || holds_only(transfer.local, kOwnByte), "a put sends its own bytes");
    }
    line.handler->on_direct_done(count);
  }

  // A batch of like operations, so that the loops over runs are reached.
  void post(std::uint8_t which) {
    const auto kind = static_cast<Op>(which % 8);
    const std::size_t size = input_.take();
    const std::uint8_t options = input_.take();
    std::deque<Posted>& out = out_[kind == Op::kReceive ? 1 : 0];
    std::vector<Operation> batch(1 + which / 8 % 4);
    for (Operation& operation : batch) {
      Posted& posted = out.emplace_back(++last_id_, kind, size);
      const ByteSpan bytes = posted.buffer.bytes();
      posted.halves = {bytes.first(size / 2), bytes.subspan(size / 2)};
      operation = {.kind = kind,
                   .fence = (options & 1) != 0,
                   .linked = (options & 2) != 0,
                   .has_notice = (options & 4) != 0 && kind == Op::kWrite,
                   .id = posted.id,
                   .buffer = bytes,
                   .remote = SessionEnd::slice(SessionEnd::kWritable)};
      if ((options & 8) != 0) operation.list = posted.halves;
    }
    const Result<std::size_t> taken = end_.session.post(batch);
    for (std::size_t i = taken ? *taken : 0; i < batch.size(); ++i) out.pop_back();
  }

  // A buffer is freed with its event, so ASan sees any later use.
  void take_events() {
    for (const Event& event : end_.events.take()) {
      require(!closed_, "kClosed is the last event");
      closed_ = event.kind == Event::Kind::kClosed;
      const bool receive =
          event.kind == Event::Kind::kMessage || event.kind == Event::Kind::kNotice;
      if (!receive && event.kind != Event::Kind::kDone) continue;
      std::deque<Posted>& out = out_[receive ? 1 : 0];
      require(!out.empty() && out.front().id == event.id, "operations complete once, in order");
      const ByteView bytes = out.front().buffer.bytes();
      if (receive && event.status == Errc::kOk) {
        require(event.size <= bytes.size(), "a message fits its buffer");
      } else if (!receive && out.front().kind != Op::kRead) {
        require(holds_only(bytes, kOwnByte), "only reads and receives change their buffers");
      }
      out.pop_front();
    }
  }

  Input input_;
  std::uint8_t setup_;  // 1 leads, 2 has direct paths, 4 is observed, 8 sends heads.
  std::array<std::deque<Posted>, 2> out_;  // Operations, then receives.
  std::map<std::size_t, Script> queued_;
  SessionEnd end_;
  std::uint64_t last_id_ = 0;
  bool closed_ = false;
};

void run_frames(ByteView bytes) { FrameRig(Input(bytes)).play(); }

// A seed, which starts with the session running on line 0.
struct FrameScript : Script {
  explicit FrameScript(int setup) : leads((setup & 1) != 0) {
    choose(setup);
    if (!leads) say(SwitchFrame{1});
    say(ResumeFrame{1});
  }

  template <typename Frame>
  FrameScript& queue(const Frame& frame, std::uint16_t payload_size = 0) {
    HeaderBytes header;
    choose(Move::kFrame, line).put(payload_size).block(encode(frame, header));
    return *this;
  }
  template <typename Frame>
  FrameScript& say(const Frame& frame, std::uint16_t payload_size = 0) {
    queue(frame, payload_size).choose(Move::kFeed, line, 0, Move::kRun, 0);
    return *this;
  }
  FrameScript& post(Op kind, int size, int count = 1, int options = 0) {
    choose(Move::kPost, static_cast<int>(kind) + 8 * (count - 1), size, options, Move::kRun, 0);
    return *this;
  }
  template <typename... T>
  FrameScript& then(T... choices) {
    choose(choices...);
    return *this;
  }
  FrameScript& move_on(bool planned, const AckFrame& ack) {
    if (leads && planned) choose(Move::kSteer, 1, Move::kRun, 0);
    if (planned) say(EndFrame{});
    line = 1;
    if (!leads) say(SwitchFrame{2, Cause::kError, static_cast<std::uint8_t>(planned)});
    if (leads && !planned) say(SuspectFrame{1, Cause::kSilence, 1});
    return then(Move::kFinishFences, 0, Move::kRun, 0).say(ResumeFrame{2, Cause::kError, ack});
  }

  bool leads;
  int line = 0;
};

std::vector<Bytes> frame_seeds() {
  const RemoteSlice slice = SessionEnd::slice(SessionEnd::kWritable);
  const core::Target at{slice.region, slice.token, 8};
  const core::Target read_only{SessionEnd::kReadOnly, slice.token + 1, 0};
  const KeyFrame key{slice.region, slice.token, slice.size, Rights::kAll, {4096, 7}};
  std::vector<Bytes> seeds;
  for (int setup = 0; setup < 4; ++setup) {
    const auto add = [&](auto write) {
      FrameScript script(setup);
      write(script);
      seeds.push_back(script.bytes);
    };
    add([&](FrameScript& s) {
      s.post(Op::kReceive, 64, 4).queue(MessageFrame{1, 0, 32}, 32).say(MessageFrame{2, 0, 8}, 8);
      s.queue(MessageFrame{3, 0, 9}, 4).then(Move::kFeed, 0, 3, Move::kFeed, 0, 21);
      s.say(MessageFrame{3, 0, 9, 4}, 5).say(NoticeFrame{4, 7}).say(MessageFrame{5, 0, 60}, 60);
      s.post(Op::kReceive, 8).post(Op::kReceive, 64, 1, 8).say(FlushFrame{6, kThenClose});
      s.say(ByeFrame{});
    });
    add([&](FrameScript& s) {
      s.say(WriteFrame{1, 0, at, 16}, 8).say(WriteFrame{1, kWithNotice, at, 16, 8}, 8);
      s.say(ReadFrame{2, 0, read_only, 100}).say(AtomicFrame{3, kSwap, at, 1});
      s.say(WriteFrame{4, 0, read_only, 4}, 4).say(AtomicFrame{5, kLinked, at, 1});
      s.say(KeyAskFrame{at.region, at.token}).move_on(false, {}).then(Move::kRevoke, 0);
      s.say(WriteFrame{6, 0, at, 8}, 8);
    });
    add([&](FrameScript& s) {
      s.say(AnnounceFrame{1, 0, 100}).post(Op::kReceive, 128).say(PayloadFrame{1}, 40);
      s.post(Op::kSend, 100)
          .say(AckFrame{1})
          .say(PullFrame{1, 0, static_cast<std::uint8_t>(setup / 2), {4096, 7}});
      s.then(Move::kFinishTransfers, 0, 9).move_on(true, {1}).say(PayloadFrame{1, 40}, 60);
      s.say(PullFrame{1, 40}).say(AckFrame{1, 1});
    });
    add([&](FrameScript& s) {
      s.post(Op::kRead, 16)
          .post(Op::kFetchAdd, 0)
          .post(Op::kWrite, 90, 1, 4)
          .post(Op::kSend, 32, 2);
      s.say(ReadDataFrame{1}, 16).say(ResultFrame{2, Errc::kOk, 5}).say(AckFrame{2, 2, 40});
      s.move_on(false, {2, 2, 40}).say(ResultFrame{3, Errc::kRevoked}).say(AckFrame{5, 5});
      s.post(Op::kClose, 0).say(AckFrame{6, 6});
    });
    add([&](FrameScript& s) {
      s.post(Op::kWrite, 8).say(key).say(AckFrame{1, 1}).post(Op::kWrite, 32, 3);
      s.post(Op::kRead, 32, 2).then(Move::kFinishTransfers, 0, 2).post(Op::kWrite, 200, 1, 4);
      s.then(Move::kFinishTransfers, 0, 4, Move::kFill, 0).post(Op::kSend, 8).then(Move::kFill, 0);
      s.then(Move::kFail, 129, Move::kRun, 0).move_on(false, {4, 4});
    });
    add([&](FrameScript& s) {
      s.say(PingFrame{1, 99}).then(Move::kWait, 120).say(PongFrame{1}).say(NoteFrame{}, 20);
      s.move_on(false, {}).then(Move::kJoin, 0, Move::kWait, 20).line = 3;
      s.say(FillFrame{}, 500).say(MarkFrame{}).say(MarkedFrame{}).say(PongFrame{});
      s.say(WishFrame{1, {policy::PathPreference::Kind::kPin, 2}}).then(Move::kWait, 255);
    });
  }
  // Heads that are taken, followed by a rest, and declined, in each direction.
  for (const int setup : {8, 11}) {
    FrameScript s(setup);
    s.post(Op::kReceive, 128, 2).say(AnnounceFrame{1, 0, 100, 100}).say(HeadFrame{1}, 100);
    s.say(AnnounceFrame{2, 0, 100, 40}).say(HeadFrame{2}, 40).say(PayloadFrame{2, 40}, 60);
    s.say(AnnounceFrame{3, 0, 100, 40}).say(HeadFrame{3}, 40).post(Op::kSend, 100, 2);
    s.say(DeclineFrame{1}).say(PullFrame{1}).say(AckFrame{2, 1}).move_on(false, {2, 1});
    seeds.push_back(s.bytes);
  }
  // Enough use that the queues are given back at rest, here in the middle of a message.
  FrameScript rest(0);
  for (Seq seq = 1; seq <= 36; ++seq)
    rest.post(Op::kReceive, 250).say(MessageFrame{seq, 0, 250}, 250);
  rest.say(MessageFrame{37, 0, 80}, 40).then(Move::kWait, 110, Move::kWait, 110);
  seeds.push_back(rest.say(MessageFrame{37, 0, 80, 40}, 40).post(Op::kReceive, 80).bytes);
  // In a run, with an end that is not aligned.
  seeds.push_back(FrameScript(1).post(Op::kSend, 33).post(Op::kSend, 47, 3).bytes);
  return seeds;
}

const bool kFrames = enrol({"frames", run_frames, frame_seeds});

}  // namespace
}  // namespace dts::fuzz
