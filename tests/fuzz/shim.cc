// The socket shim's offer and claim, and the messages of a borrowed stream.
#include "frontends/preload/engine/offer.h"
#include "tests/fuzz/stream_end.h"

namespace dts::fuzz {
namespace {

using preload::BorrowedStream;
using preload::Header;
using preload::MessageType;
using preload::Offer;

constexpr std::uint64_t kStartOffset = 1000;

enum class Turn : std::uint8_t {
  kOffer,
  kMessage,
  kRead,
  kWrite,
  kSendMessages,
  kTick,
  kKernelRead,
  kShutDown,
  kHandBack,
  kConnectionLost,
  kCount,
};

const preload::Tuple& ends() {
  static const preload::Tuple kEnds{Address::parse("192.0.2.1:40000").value(),
                                    Address::parse("192.0.2.2:6379").value()};
  return kEnds;
}
const Offer kRealOffer{{1, 2}, 7471};

void check_offer(ByteView bytes) {
  const runtime::Key key{};
  static const Bytes kReal = kRealOffer.encode(key, ends());
  // No input can forge a proof, so only the seed's offer may pass.
  require(Offer::decode(bytes, key, ends()).has_value() == same(bytes, kReal),
          "an offer passes only with its proof");
  const auto nonce = Offer::nonce_of_claim(bytes);
  require(nonce.has_value() == (bytes.size() == Offer::kBytes), "a claim has one size");
  if (!nonce) return;
  const Offer offer{*nonce, 1};
  const Bytes sealed = offer.encode(key, ends());
  const auto opened = Offer::decode(sealed, key, ends());
  require(opened && opened->nonce == *nonce && opened->port == 1, "an offer survives a round trip");
  require(!Offer::decode(offer.claim(key, ends()), key, ends()), "a claim is no offer");
  require(!Offer::decode(sealed, key, {ends().accepting, ends().connecting}),
          "an offer is for one connection");
}

// Each byte of either direction follows from its offset.
ByteView stream_at(std::size_t offset, std::size_t size) {
  constexpr std::size_t kPeriod = 251;
  static const Bytes kStream = [] {
    Bytes bytes(BorrowedStream::kMemoryBytes);
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i % kPeriod);
    return bytes;
  }();
  return ByteView(kStream).subspan(offset % kPeriod, size);
}

// Drives one BorrowedStream with the fuzzer's input, acting as both its program and its peer.
class StreamRig {
 public:
  explicit StreamRig(Input input) : input_(input) {}

  void play() {
    while (!input_.empty()) {
      take(static_cast<Turn>(input_.take() % static_cast<int>(Turn::kCount)));
      require(end_.stream.held() <= preload::kWindowBytes, "a peer cannot overfill the window");
      require(
          end_.resets_on_close || end_.was_reset || confirmed_ + end_.returned.size() >= written_,
          "the socket resets on close while any byte is unreported");
    }
    require(
        end_.returned.size() <= written_ &&
            same(end_.returned, stream_at(written_ - end_.returned.size(), end_.returned.size())),
        "what returns to the kernel is the stream's end");
  }

 private:
  void take(Turn turn) {
    BorrowedStream& stream = end_.stream;
    switch (turn) {
      case Turn::kOffer:
        return check_offer(input_.block());
      case Turn::kMessage:
        return receive_message();
      case Turn::kRead: {
        const Bytes bytes = end_.read(input_.take<std::uint16_t>());
        require(same(bytes, stream_at(read_, bytes.size())), "the program reads what was sent");
        read_ += bytes.size();
        return require(read_ <= arrived_, "the program reads no more than was sent");
      }
      case Turn::kWrite:
        written_ += end_.try_write(stream_at(written_, input_.take<std::uint16_t>()));
        return;
      case Turn::kSendMessages:
        return send_messages();
      case Turn::kTick:
        return stream.tick(now_ += std::chrono::milliseconds(200) * input_.take(), false, end_);
      case Turn::kKernelRead:
        if (const std::size_t size = input_.take();
            stream.reading() == BorrowedStream::Route::kKernel &&
            stream.phase() != BorrowedStream::Phase::kOver) {
          stream.on_kernel_read(std::min(size, stream.kernel_read_max()));
        }
        return;
      case Turn::kHandBack:
        return stream.request_hand_back();
      case Turn::kShutDown:
        return stream.shut_down(false, true, end_);
      default:
        return stream.on_connection_lost(end_);
    }
  }

  void receive_message() {
    Bytes message = input_.block();
    message.resize(std::min(message.size(), Header::kBytes));
    const std::size_t size = input_.take<std::uint16_t>() % (preload::kMessageBytesMax - 8);
    const auto header = Header::decode(message);
    if (header) {
      require(same(header->encode(), message), "a header survives a round trip");
      const ByteView body = stream_at(arrived_, size);
      message.insert(message.end(), body.begin(), body.end());
      arrived_ += size;
      if (header->type != MessageType::kStart && header->offset - kStartOffset <= sent_) {
        confirmed_ = std::max(confirmed_, header->offset - kStartOffset);
      }
    }
    end_.stream.on_message(message, end_);
  }

  void send_messages() {
    while (const auto message = end_.stream.next_message()) {
      require(Header::kBytes + message->bytes.size() <= preload::kMessageBytesMax &&
                  same(message->bytes, stream_at(sent_, message->bytes.size())),
              "its messages hold what the program wrote");
      sent_ += message->bytes.size();
      require(sent_ - confirmed_ <= preload::kWindowBytes, "it keeps to the peer's window");
    }
  }

  Input input_;
  Guarded memory_{BorrowedStream::kMemoryBytes};
  StreamEnd end_{memory_.bytes(), kStartOffset};
  TimePoint now_{};
  // Byte counts, from kStartOffset.
  std::uint64_t arrived_ = 0, read_ = 0, written_ = 0, sent_ = 0, confirmed_ = 0;
};

void run_shim(ByteView bytes) { StreamRig(Input(bytes)).play(); }

std::vector<Bytes> shim_seeds() {
  const auto add_message = [](Script& script, MessageType what, std::uint64_t offset,
                              std::uint16_t size = 0) {
    script.put(Turn::kMessage).block(Header{what, kStartOffset + offset}.encode()).put(size);
    script.put(Turn::kSendMessages);
  };
  std::vector<Bytes> seeds{
      Script().put(Turn::kOffer).block(kRealOffer.encode({}, ends())).bytes,
      Script().put(Turn::kOffer).block(kRealOffer.claim({}, ends())).bytes,
  };
  for (const MessageType last : {MessageType::kEnd, MessageType::kStop, MessageType::kAbort}) {
    Script script;
    add_message(script, MessageType::kReady, 0);
    add_message(script, MessageType::kStart, 5);
    script.choose(Turn::kKernelRead, 5);
    for (std::uint64_t round = 0; round < (last == MessageType::kEnd ? 6 : 2); ++round) {
      script.put(Turn::kWrite, std::uint16_t{30'000}, Turn::kSendMessages);
      add_message(script, MessageType::kData, 25'000 * round, 30'000);
      script.put(Turn::kRead, std::uint16_t{20'000});
    }
    script.choose(Turn::kTick, 1);
    add_message(script, last, last == MessageType::kEnd ? 180'000 : 30'000);
    seeds.push_back(script.put(Turn::kRead, std::uint16_t{60'000}, Turn::kShutDown).bytes);
  }
  return seeds;
}

const bool kShim = enrol({"shim", run_shim, shim_seeds});

}  // namespace
}  // namespace dts::fuzz
