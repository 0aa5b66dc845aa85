// A real BorrowedStream whose kernel socket is in memory.
#pragma once

#include "frontends/preload/stream/borrowed_stream.h"
#include "tests/fuzz/target.h"

namespace dts::fuzz {

struct StreamEnd final : preload::KernelSocket {
  // `memory` has BorrowedStream::kMemoryBytes. Its program has read and written `offset` bytes.
  StreamEnd(ByteSpan memory, std::uint64_t offset)
      : start(offset),
        stream(memory.data(), offset, offset, {std::chrono::seconds(1), std::chrono::seconds(30)}) {
  }

  void set_reset_on_close(bool enabled) override { resets_on_close = enabled; }
  std::optional<std::uint64_t> written() override {
    return was_reset ? std::nullopt : std::optional(start + returned.size());
  }
  std::size_t unread() override { return 0; }
  std::optional<std::size_t> write(ByteView bytes) override {
    if (was_reset) return std::nullopt;
    returned.insert(returned.end(), bytes.begin(), bytes.end());
    return bytes.size();
  }
  void shut_down(bool /*reading*/, bool /*writing*/) override {}
  void reset() override { was_reset = true; }

  // As the program's calls do.
  Bytes read(std::size_t size_max) {
    if (stream.reading() != preload::BorrowedStream::Route::kMemory) return {};
    const ByteView held = stream.peek(0);
    Bytes bytes = to_bytes(held.first(std::min(size_max, held.size())));
    stream.consume(bytes.size());
    return bytes;
  }
  std::size_t try_write(ByteView bytes) {
    const bool open =
        stream.writing() == preload::BorrowedStream::Route::kMemory && !stream.write_ended();
    return open ? stream.write(bytes, *this) : 0;
  }

  std::uint64_t start;
  Bytes returned;  // To the kernel.
  bool resets_on_close = false;
  bool was_reset = false;
  preload::BorrowedStream stream;
};

}  // namespace dts::fuzz
