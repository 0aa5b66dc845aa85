#include "transports/frame_stream.h"

#include <gtest/gtest.h>

#include "tests/conformance/recorder.h"

namespace dts::transport {
namespace {

using conformance::Bytes;
using conformance::Frames;
using conformance::make_frame;

Bytes prefix(std::size_t header_size, std::size_t payload_size) {
  Bytes bytes(kFramePrefixBytes);
  ByteWriter writer(bytes);
  put_frame_prefix(writer, header_size, payload_size);
  return bytes;
}

Bytes encode(const Frames& frames) {
  Bytes stream;
  for (const auto& [header, payload] : frames) {
    for (const Bytes& part : {prefix(header.size(), payload.size()), header, payload}) {
      stream.insert(stream.end(), part.begin(), part.end());
    }
  }
  return stream;
}

struct Receiver : conformance::Recorder {
  Receiver() { reader.set_handler(*this); }
  // From a copy, so that a read beyond the bytes, or after the call, finds nothing useful.
  bool feed(ByteView bytes) { return reader.feed(Bytes(bytes.begin(), bytes.end())); }

  FrameReader reader;
};

const Frames kFrames = {make_frame(1, 0, 0), make_frame(kHeaderBytesMax, 9, 1), make_frame(2, 1, 2),
                        make_frame(kHeaderBytesMax, 0, 3), make_frame(5, 30, 4)};

TEST(FrameStream, ThePrefixIsTheHeaderSizeAndThreeBytesOfPayloadSize) {
  EXPECT_EQ(text_of(prefix(1, 0x040302)), "\1\2\3\4");
}

TEST(FrameStream, SurvivesEveryPairOfCuts) {
  const Bytes stream = encode(kFrames);
  for (std::size_t first = 0; first <= stream.size(); ++first) {
    for (std::size_t second = first; second <= stream.size(); ++second) {
      Receiver receiver;
      receiver.piece_bytes = second % 3 * 4;
      ASSERT_TRUE(receiver.feed(ByteView(stream).first(first)));
      ASSERT_TRUE(receiver.feed(ByteView(stream).subspan(first, second - first)));
      ASSERT_TRUE(receiver.feed(ByteView(stream).subspan(second)));
      ASSERT_EQ(receiver.frames, kFrames) << "cut at " << first << " and " << second;
    }
  }
}

TEST(FrameStream, BytesMayComeSinglyAndPayloadsLandDirectly) {
  Receiver receiver;
  std::size_t direct = 0;
  for (const std::byte byte : encode(kFrames)) {
    if (const ByteSpan receive_buffer = receiver.reader.receive_buffer(); receive_buffer.empty()) {
      ASSERT_TRUE(receiver.feed({&byte, 1}));
    } else {
      receive_buffer[0] = byte;
      receiver.reader.landed(1);
      ++direct;
    }
  }
  EXPECT_EQ(receiver.frames, kFrames);
  EXPECT_EQ(direct, 40U);
}

TEST(FrameStream, DiscardsTheRestOfAPayloadWhereverItIsCut) {
  const Bytes stream = encode(kFrames);
  Frames expected = kFrames;
  for (auto& [header, payload] : expected) {
    for (std::size_t i = 4; i < payload.size(); ++i) payload[i] = std::byte{0};
  }
  for (std::size_t cut = 0; cut <= stream.size(); ++cut) {
    Receiver receiver;
    receiver.discard_from = 4;
    ASSERT_TRUE(receiver.feed(ByteView(stream).first(cut)));
    ASSERT_TRUE(receiver.feed(ByteView(stream).subspan(cut)));
    ASSERT_EQ(receiver.frames, expected) << "cut at " << cut;
  }
}

TEST(FrameStream, RefusesImpossibleSizesAsSoonAsThePrefixIsWhole) {
  for (const Bytes& bad :
       {prefix(0, 0), prefix(kHeaderBytesMax + 1, 0), prefix(1, kPayloadBytesMax + 1)}) {
    for (std::size_t cut = 0; cut < bad.size(); ++cut) {
      Receiver receiver;
      EXPECT_TRUE(receiver.feed(ByteView(bad).first(cut)));
      EXPECT_FALSE(receiver.feed(ByteView(bad).subspan(cut)));
    }
  }
  EXPECT_TRUE(Receiver().feed(prefix(kHeaderBytesMax, kPayloadBytesMax)));
}

}  // namespace
}  // namespace dts::transport
