// What is behind the handles of dts/c.h, and how its functions check their arguments and fail.
#pragma once

#include <algorithm>
#include <cstring>
#include <new>
#include <string>
#include <utility>

#include "dts/c.h"
#include "dts/engine.h"
#include "dts/interrupter.h"

// NOLINTBEGIN(readability-identifier-naming): dts/c.h names them.
struct dts_engine {
  dts::Engine engine;
};
struct dts_listener {
  dts::Listener listener;
  std::string address = listener.address().to_string();
};
struct dts_connection {
  dts::Connection connection;
};
struct dts_message {
  dts::Message message;
  std::optional<std::uint32_t> notice = message.notice();
};
struct dts_region {
  dts::Region region;
};
struct dts_info {
  dts::ConnectionInfo info;
  std::string peer = info.peer.to_string();
};
struct dts_batch {
  dts::Batch batch;
};
struct dts_interrupter {
  dts::Interrupter interrupter;
};
// NOLINTEND(readability-identifier-naming)

namespace dts::c {

// Sets dts_last_error(), and returns the code's number.
int fail(Errc code, std::string_view message);

// The one place where failures become numbers. Below it, they are thrown.
template <typename Body>
int guard(Body body) {
  try {
    body();
    return DTS_OK;
  } catch (const Exception& failure) {
    return fail(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return fail(Errc::kExhausted, "out of memory");
  } catch (const std::exception& failure) {
    return fail(Errc::kSystem, failure.what());
  }
}

[[noreturn]] inline void refuse(std::string why) {
  throw Exception({Errc::kInvalidArgument, std::move(why)});
}

template <typename T>
T* need(T* argument, const char* name) {
  if (argument == nullptr) refuse(std::string(name) + " is NULL");
  return argument;
}

// The handle is allocated first, so that a lack of memory cannot lose a message or a connection.
template <typename Handle, typename Make>
int create(Handle** handle, Make make) {
  return guard([&] {
    *need(handle, "the pointer for the new handle") = nullptr;
    *handle = new Handle{make().value()};
  });
}

inline Connection& connection_of(dts_connection* handle) {
  return need(handle, "connection")->connection;
}

inline Timeout timeout_of(std::int64_t timeout_ms) {
  constexpr std::int64_t kLongestMs = INT64_MAX / 1'000'000;
  if (timeout_ms < 0) return {};
  return std::chrono::milliseconds(std::min(timeout_ms, kLongestMs));
}

inline Buffer buffer_of(const dts_region* local, const void* data, std::size_t size) {
  if (size == 0) return {};
  need(data, "data");
  if (local == nullptr) return {const_cast<void*>(data), size};
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(data) -
                                reinterpret_cast<std::uintptr_t>(local->region.buffer().data());
  const Buffer part = local->region.buffer(offset, size);
  if (part.size() != size) refuse("the buffer is not inside the local region");
  return part;
}

inline RemoteSlice decode(const dts_slice* slice) {
  return RemoteSlice::decode(std::as_bytes(std::span(need(slice, "slice")->bytes))).value();
}

// The structs that begin with `struct_size` have not grown yet, so none may be shorter than now.
template <typename Struct>
Struct& need_sized(Struct* given, const char* name) {
  if (need(given, name)->struct_size < sizeof(Struct)) {
    refuse(std::string(name) + " has a struct_size of " + std::to_string(given->struct_size) +
           "; set it to the struct's sizeof");
  }
  return *given;
}

// A later version's struct is fine, as long as it asks for nothing that this one does not know.
template <typename Struct>
const Struct& read_sized(const Struct* given, const char* name) {
  constexpr std::size_t kBytesMax = 4096;
  const std::size_t size = need_sized(given, name).struct_size;
  const auto* bytes = reinterpret_cast<const std::byte*>(given);
  if (size > kBytesMax) refuse(std::string(name) + " has a struct_size that no version has");
  if (std::any_of(bytes + sizeof(Struct), bytes + size,
                  [](std::byte b) { return b != std::byte{}; })) {
    throw Exception({Errc::kUnsupported,
                     std::string(name) + " sets a field that dts " DTS_VERSION " does not know"});
  }
  return *given;
}

}  // namespace dts::c
