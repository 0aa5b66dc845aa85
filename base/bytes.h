// Byte views, and the little-endian codec behind every wire format.
#pragma once

#include <boost/endian/conversion.hpp>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace dts {

using ByteView = std::span<const std::byte>;
using ByteSpan = std::span<std::byte>;

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view text_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Whether [offset, offset + size) lies in [0, limit), with no overflow.
constexpr bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t limit) {
  std::uint64_t end = 0;
  return !__builtin_add_overflow(offset, size, &end) && end <= limit;
}

template <typename T>
concept WireScalar = (std::is_unsigned_v<T> || std::is_enum_v<T>)&&!std::is_same_v<T, bool>;

// Appends to a buffer that the caller has sized for everything it will write.
class ByteWriter {
 public:
  explicit ByteWriter(ByteSpan buffer) : buffer_(buffer) {}

  template <WireScalar... T>
  void put(T... values) {
    (put_scalar(boost::endian::native_to_little(values)), ...);
  }
  void put_bytes(ByteView bytes) {
    assert(bytes.size() <= buffer_.size() - size_);
    if (!bytes.empty()) std::memcpy(buffer_.data() + size_, bytes.data(), bytes.size());
    size_ += bytes.size();
  }
  ByteView written() const { return buffer_.first(size_); }

 private:
  template <typename T>
  void put_scalar(T value) {
    put_bytes(std::as_bytes(std::span(&value, 1)));
  }

  ByteSpan buffer_;
  std::size_t size_ = 0;
};

// Reads untrusted bytes. Past the end it yields zeros and ok() turns false, so check once, last.
class ByteReader {
 public:
  explicit ByteReader(ByteView bytes) : rest_(bytes) {}

  template <WireScalar... T>
  void get(T&... values) {
    (get_scalar(values), ...);
  }
  ByteView get_bytes(std::size_t size) {
    if (size > rest_.size()) [[unlikely]] {
      ok_ = false;
      rest_ = {};
      return {};
    }
    const ByteView bytes = rest_.first(size);
    rest_ = rest_.subspan(size);
    return bytes;
  }
  ByteView rest() const { return rest_; }
  bool ok() const { return ok_; }

 private:
  template <typename T>
  void get_scalar(T& value) {
    value = T{};
    if (const ByteView bytes = get_bytes(sizeof(T)); !bytes.empty()) {
      std::memcpy(&value, bytes.data(), sizeof(T));
      value = boost::endian::little_to_native(value);
    }
  }

  ByteView rest_;
  bool ok_ = true;
};

}  // namespace dts
