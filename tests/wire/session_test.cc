// A recorded session, with every type of frame.
#include <set>

#include "tests/fuzz/session_end.h"
#include "tests/wire/dialogue.h"

namespace dts::wire {
namespace {

using fuzz::SessionEnd;

// Channels 0 to 2 are links. Channel "put" has the direct writes: a key, an address and the bytes.
class SessionActor final : public Actor {
 public:
  static constexpr int kSteps = 11;

  explicit SessionActor(Side side) : leads_(side == Side::kLeader), end_(leads_) {
    for (std::size_t path = 0; path < SessionEnd::kPaths; ++path) end_.join(path, path == 0);
  }

  void act(int step) override { leads_ ? lead(step) : follow(step); }

  void hear(const Entry& entry) override {
    if (entry.channel != "put") return end_.lines.at(std::stoi(entry.channel)).feed(entry.bytes);
    fuzz::Input put(entry.bytes);
    const transport::Memory& memory = end_.memories[0];
    ASSERT_EQ(put.take<std::uint32_t>(), memory.software_key);
    const std::uint64_t offset = put.take<std::uint64_t>() - memory.remote_base;
    ASSERT_TRUE(fits(offset, put.rest().size(), memory.size));
    std::ranges::copy(put.rest(), memory.data + offset);
  }

  void speak(Tape& tape) override {
    end_.now += std::chrono::milliseconds(1);
    end_.finish_fences();
    end_.run();
    for (std::size_t path = 0; path < SessionEnd::kPaths; ++path) empty_line(path, tape);
    for (const Event& event : end_.events.take()) tape.push_back(sight(describe(event)));
    for (const Bytes& note : std::exchange(end_.notes, {})) {
      tape.push_back(sight("note " + std::string(text_of(note))));
    }
    const ByteView region = end_.memory(SessionEnd::kWritable).first(48);
    if (!fuzz::same(region, region_seen_)) {
      region_seen_ = fuzz::to_bytes(region);
      tape.push_back(sight("region " + to_hex(region)));
    }
  }

  Duty duty(const Entry& entry) const override {
    if (entry.channel == "put") return Duty::kOwed;
    const int type = Frame(entry.bytes).type();
    if (type == 16) return Duty::kLatest;
    const bool is_probe = type == 32 || type == 39 || type == 40;
    return is_probe || type > 43 ? Duty::kFree : Duty::kOwed;
  }
  bool matches(const Entry& live, const Entry& recorded) const override {
    return live.channel == "put" ? live.bytes == recorded.bytes
                                 : Frame(live.bytes).extends(Frame(recorded.bytes));
  }

 private:
  static constexpr std::string_view kShort = "a small message that needs two chunks of forty";
  static constexpr std::string_view kLong =
      "a large message, which is announced first and then waits until a receive is ready for it";

  void lead(int step) {
    const RemoteSlice slice = SessionEnd::slice(SessionEnd::kWritable);
    RemoteSlice forged = slice;
    ++forged.token;
    switch (step) {
      case 0:
        return end_.session.start(0);
      case 1:
        return post({Operation::send(kShort), receive()});
      case 2:
        return post({Operation::write("framed", slice.cut(16)).with_notice(7)});
      case 3:
        return post({Operation::write("direct", slice.cut(32)).with_notice(8)});
      case 5:
        return post({Operation::send(kLong), receive()});
      case 6:
        return post({Operation::write("never", forged), Operation::flush().with_link()});
      case 7:
        return end_.session.send_note(bytes_of("from the leader"));
      case 9:
        return post({Operation::send("across the failover"), receive()});
      case 10:
        return post({Operation::close()});
      default:
        return;
    }
  }

  void follow(int step) {
    const RemoteSlice slice = SessionEnd::slice(SessionEnd::kWritable);
    const ByteSpan own = end_.memory(SessionEnd::kWritable).subspan(128);
    switch (step) {
      case 1:
        return post({Operation::send("hello"), receive(), receive(), receive()});
      case 4:
        return post({Operation::read(buffer(32), SessionEnd::slice(SessionEnd::kReadOnly)),
                     Operation::fetch_add(slice.cut(8), 5),
                     Operation::compare_swap(slice.cut(8), 5, 9), Operation::flush()});
      case 5:
        return post({Operation::send(kLong), Operation::receive(core::BufferAccess::make(
                                                 own.data(), own.size(), end_.memories.data()))});
      case 7:
        return end_.session.send_note(bytes_of("from the follower"));
      case 8:
        return end_.session.set_preference({policy::PathPreference::Kind::kPin, 1});
      case 9:
        post({Operation::send("sent twice"), receive()});
        return end_.lines[1].fail(Errc::kPathFailed);
      default:
        return;
    }
  }

  Buffer buffer(std::size_t size) { return buffers_.emplace_back(size); }
  Operation receive() { return Operation::receive(buffer(128)); }
  void post(std::vector<Operation> operations) {
    for (Operation& operation : operations) {
      operation.id = posted_.size();
      posted_.push_back(operation);
    }
    ASSERT_EQ(end_.session.post(operations).value(), operations.size());
  }

  void empty_line(std::size_t path, Tape& tape) {
    fuzz::Line& line = end_.lines[path];
    for (const auto& put : line.transfers) {
      tape.push_back(
          {"put", fuzz::Script().put(put.remote.key, put.remote.address).add(put.local).bytes});
    }
    const Bytes said = std::exchange(line.said, {});
    for (ByteView rest = said; const std::size_t size = Frame::size_in(rest);
         rest = rest.subspan(size)) {
      if (!line.failed) tape.push_back({std::to_string(path), fuzz::to_bytes(rest.first(size))});
    }
    if (!line.transfers.empty())
      line.handler->on_direct_done(std::exchange(line.transfers, {}).size());
  }

  std::string describe(const Event& event) const {
    const std::string status = "status " + std::to_string(static_cast<int>(event.status));
    if (event.kind == Event::Kind::kClosed) return "closed, " + status;
    if (event.kind == Event::Kind::kConnected || event.kind == Event::Kind::kPathChanged) {
      return "epoch " + std::to_string(end_.session.epoch()) + " on path " +
             std::to_string(end_.session.active()->index);
    }
    if (event.kind > Event::Kind::kNotice) return "an unexpected event";
    const Operation& operation = posted_.at(event.id);
    const bool fills =
        event.kind == Event::Kind::kMessage || operation.kind == Operation::Kind::kRead;
    const ByteView filled(operation.buffer.data(), fills ? event.size : 0);
    return "operation " + std::to_string(event.id) + ", " + status + ", value " +
           std::to_string(event.value) + ", \"" + std::string(text_of(filled)) + '"';
  }

  bool leads_;
  std::deque<Bytes> buffers_;
  std::vector<Operation> posted_;
  Bytes region_seen_ = Bytes(48);
  SessionEnd end_;
};

TEST(RecordedSession, HasEveryTypeOfFrameAndRunsAgainstEitherLiveEnd) {
  std::set<int> types;
  for (const Entry& entry : play_both_roles<SessionActor>("v1/session", SessionActor::kSteps)) {
    if (entry.channel.size() == 1) types.insert(Frame(entry.bytes).type());
  }
  EXPECT_EQ(types, (std::set{1,  2,  3,  4,  5,  6,  7,  16, 17, 18, 19, 20, 21,
                             22, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43}));
}

TEST(RecordedSession, RunsTheSameWithLongerHeadersAndUnknownControlFrames) {
  for (const Side side : kSides) {
    Tape tape = read_tape("v1/session");
    for (Entry& entry : tape) {
      if (entry.side == side || entry.channel.size() != 1) continue;
      const Frame frame(entry.bytes);
      fuzz::Script later;
      later.choose(2, 3, 0, 0, 99, 1).add(bytes_of("new"));
      later.choose(frame.header.size() + 2).add(ByteView(entry.bytes).subspan(1, 3));
      entry.bytes = later.add(frame.header).choose(0xff, 0xff).add(frame.payload).bytes;
    }
    replay(SessionActor(side), side, tape);
  }
}

}  // namespace
}  // namespace dts::wire
