// Recorded packets of a datagram link, and SENDs of a queue pair.
#include <set>

#include "tests/fuzz/datagram_end.h"
#include "tests/wire/dialogue.h"
#include "transports/verbs/credits.h"

namespace dts::wire {
namespace {

using fuzz::DatagramMemory;

std::set<int> first_bytes(const Tape& tape) {
  std::set<int> kinds;
  for (const Entry& entry : tape) {
    if (entry.channel != kSees) kinds.insert(std::to_integer<int>(entry.bytes[0]));
  }
  return kinds;
}

class DatagramActor final : public Actor {
 public:
  explicit DatagramActor(Side side)
      : leads_(side == Side::kLeader),
        end_(memory_, {0x0123456789abcdeeU + (leads_ ? 0U : 1U), 4}) {}

  void act(int step) override {
    loses_next_ = step == 4 && !leads_;
    if (step == 0) end_.send(bytes_of(leads_ ? "head" : "reply"), bytes_of(" and body"));
    if (step == 3) end_.probe();
    if (leads_) lead(step);
    end_.flush();
  }
  void hear(const Entry& entry) override {
    if (!std::exchange(loses_next_, false)) end_.hear(entry.bytes);
  }
  void speak(Tape& tape) override {
    end_.after_packets(end_.now);
    end_.wait(std::chrono::milliseconds(1));
    for (const Bytes& packet : std::exchange(end_.said, {})) tape.push_back({"udp", packet});
    for (const Bytes& frame : std::exchange(end_.frames, {})) {
      tape.push_back(sight("frame " + std::string(text_of(frame))));
    }
    const std::string state =
        std::to_string(end_.transfers_done) + " transfers done, " +
        std::to_string(end_.probes_answered) + " probes answered, failure " +
        std::to_string(static_cast<int>(end_.failure.value_or(Error{}).code)) + ", region " +
        std::string(text_of(memory_.part(0).first(16))) + ", got " + got_;
    if (std::exchange(state_, state) != state) tape.push_back(sight(state));
  }
  Duty duty(const Entry& entry) const override {
    const int type = std::to_integer<int>(entry.bytes[0]);
    // One that tells of a gap is longer, and the repair depends on it.
    if (type == 16) return entry.bytes.size() > 20 ? Duty::kOwed : Duty::kLatest;
    return Duty::kOwed;
  }

 private:
  static transport::Segment segment(std::string& text) {
    return {reinterpret_cast<std::byte*>(text.data()), text.size()};
  }

  void lead(int step) {
    const auto [address, key] = DatagramMemory::kWritable;
    if (step == 1) end_.put(segment(put_), {address + 4, key});
    if (step == 2) end_.get(segment(got_), {address + 2, key});
    if (step == 4) {
      for (const char* header : {"lost once", "held", "held too", "held last"}) {
        end_.send(bytes_of(header), {});
        end_.flush();
      }
    }
    if (step == 6) end_.put(segment(put_), DatagramMemory::kReadOnly);
  }

  bool leads_;
  bool loses_next_ = false;
  std::string put_ = "PLACED";
  std::string got_ = "..........";
  std::string state_;
  DatagramMemory memory_;
  fuzz::DatagramEnd end_;
};

TEST(RecordedDatagrams, HaveEveryTypeOfPacketAndRunAgainstEitherLiveEnd) {
  EXPECT_EQ(first_bytes(play_both_roles<DatagramActor>("v1/datagram", 7)),
            (std::set{1, 2, 3, 4, 5, 16, 17, 18, 19}));
}

// Each end in turn sends until its credit is gone. The other returns it, as a link does.
class SendActor final : public Actor {
 public:
  explicit SendActor(Side side) : leads_(side == Side::kLeader) {}

  void act(int step) override { unsent_ = (step == 0) == leads_ ? 17 : 0; }
  void hear(const Entry& entry) override {
    Kind kind{};
    ASSERT_TRUE(credits_.read_header(entry.bytes, kind)) << to_line(entry);
    credits_.owe(kind == Kind::kData ? 1 : 0, kind == Kind::kUpdate ? 1 : 0);
  }
  void speak(Tape& tape) override {
    for (; unsent_ != 0 && credits_.data_slots() != 0; --unsent_) send(Kind::kData, tape);
    if (credits_.update_is_due()) send(Kind::kUpdate, tape);
  }

 private:
  using Kind = transport::verbs::SendKind;

  void send(Kind kind, Tape& tape) {
    Bytes bytes(transport::verbs::kSendHeaderBytes + (kind == Kind::kData ? 1 : 0));
    credits_.write_header(kind, bytes.data());
    tape.push_back({"send", bytes});
  }

  bool leads_;
  int unsent_ = 0;
  transport::verbs::Credits credits_;
};

TEST(RecordedSends, RunAgainstEitherLiveEnd) {
  EXPECT_EQ(first_bytes(play_both_roles<SendActor>("v1/sends", 2)), (std::set{1, 2}));
  EXPECT_EQ(transport::verbs::kFixedWindow + 1, 16);
  EXPECT_EQ(transport::verbs::kFixedSlotBytes, 3072);
}

}  // namespace
}  // namespace dts::wire
