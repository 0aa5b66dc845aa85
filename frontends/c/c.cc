#include "dts/c.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "dts/engine.h"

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
// NOLINTEND(readability-identifier-naming)

namespace {

using dts::Errc;

static_assert(DTS_SLICE_BYTES == dts::RemoteSlice::kEncodedBytes);
static_assert(DTS_RIGHT_READ == static_cast<int>(dts::Rights::kRead) &&
              DTS_RIGHT_WRITE == static_cast<int>(dts::Rights::kWrite) &&
              DTS_RIGHT_ATOMIC == static_cast<int>(dts::Rights::kAtomic));

// Of a fixed size, so that running out of memory can be reported.
thread_local char last_error[1024];

int fail(Errc code, std::string_view message) {
  last_error[message.copy(last_error, sizeof(last_error) - 1)] = '\0';
  return static_cast<int>(code);
}

// The one place where failures become numbers. Below it, they are thrown.
template <typename Body>
int guard(Body body) {
  try {
    body();
    return DTS_OK;
  } catch (const dts::Exception& failure) {
    return fail(failure.code(), failure.what());
  } catch (const std::bad_alloc&) {
    return fail(Errc::kExhausted, "out of memory");
  } catch (const std::exception& failure) {
    return fail(Errc::kSystem, failure.what());
  }
}

[[noreturn]] void refuse(std::string why) {
  throw dts::Exception({Errc::kInvalidArgument, std::move(why)});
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

dts::Connection& connection_of(dts_connection* handle) {
  return need(handle, "connection")->connection;
}

dts::Timeout timeout_of(std::int64_t timeout_ms) {
  constexpr std::int64_t kLongestMs = INT64_MAX / 1'000'000;
  if (timeout_ms < 0) return {};
  return std::chrono::milliseconds(std::min(timeout_ms, kLongestMs));
}

dts::Buffer buffer_of(const dts_region* local, const void* data, std::size_t size) {
  if (size == 0) return {};
  need(data, "data");
  if (local == nullptr) return {const_cast<void*>(data), size};
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(data) -
                                reinterpret_cast<std::uintptr_t>(local->region.buffer().data());
  const dts::Buffer part = local->region.buffer(offset, size);
  if (part.size() != size) refuse("the buffer is not inside the local region");
  return part;
}

dts::RemoteSlice decode(const dts_slice* slice) {
  return dts::RemoteSlice::decode(std::as_bytes(std::span(need(slice, "slice")->bytes))).value();
}

void encode(const dts::RemoteSlice& slice, dts_slice* into) {
  std::memcpy(need(into, "the pointer for the new slice")->bytes, slice.encode().data(),
              DTS_SLICE_BYTES);
}

dts::Result<dts::Engine> engine_with(const dts::Result<dts::Config>& config) {
  return dts::Engine::create(dts::Context::create(config.value()).value());
}

const dts::PathInfo* path_of(const dts_info* info, std::size_t index) {
  return index < dts_info_path_count(info) ? &info->info.paths[index] : nullptr;
}

// Every to_string() of an enum views a string literal, which has a terminator.
template <typename Enum>
const char* name_of(Enum value) {
  return to_string(value).data();
}

}  // namespace

const char* dts_strerror(int error) {
  return name_of(static_cast<Errc>(error < 0 || error > UINT8_MAX ? UINT8_MAX : error));
}

const char* dts_last_error() { return last_error; }

int dts_engine_create(const char* config_file, dts_engine** engine) {
  return create(engine, [&] {
    return engine_with(config_file ? dts::Config::load(config_file)
                                   : dts::Config::from_environment());
  });
}

int dts_engine_create_from_yaml(const char* yaml, dts_engine** engine) {
  return create(engine, [&] { return engine_with(dts::Config::parse(need(yaml, "yaml"))); });
}

void dts_engine_destroy(dts_engine* engine) { delete engine; }

int dts_listen(dts_engine* engine, const char* address, dts_listener** listener) {
  return create(listener,
                [&] { return need(engine, "engine")->engine.listen(need(address, "address")); });
}

const char* dts_listener_address(const dts_listener* listener) {
  return listener ? listener->address.c_str() : nullptr;
}

int dts_accept(dts_listener* listener, int64_t timeout_ms, dts_connection** connection) {
  return create(connection, [&] {
    return need(listener, "listener")->listener.accept(timeout_of(timeout_ms));
  });
}

int dts_listener_close(dts_listener* listener) {
  return guard([&] { need(listener, "listener")->listener.close(); });
}

void dts_listener_destroy(dts_listener* listener) { delete listener; }

int dts_connect(dts_engine* engine, const char* address, int64_t timeout_ms,
                dts_connection** connection) {
  return create(connection, [&] {
    return need(engine, "engine")->engine.connect(need(address, "address"), timeout_of(timeout_ms));
  });
}

int dts_adopt(dts_engine* engine, int socket, int role, int64_t timeout_ms,
              dts_connection** connection) {
  const int status = create(connection, [&] {
    const dts::Engine& adopter = need(engine, "engine")->engine;
    if (socket < 0) refuse("socket is negative");
    if (role != DTS_ROLE_CONNECTING && role != DTS_ROLE_ACCEPTING) {
      refuse("role is neither DTS_ROLE_CONNECTING nor DTS_ROLE_ACCEPTING");
    }
    return adopter.adopt(
        std::exchange(socket, -1),
        role == DTS_ROLE_CONNECTING ? dts::Role::kConnecting : dts::Role::kAccepting,
        timeout_of(timeout_ms));
  });
  if (socket >= 0) close(socket);
  return status;
}

int dts_flush(dts_connection* connection, int64_t timeout_ms) {
  return guard([&] { connection_of(connection).flush(timeout_of(timeout_ms)).value(); });
}

int dts_close(dts_connection* connection, int64_t timeout_ms) {
  return guard([&] { connection_of(connection).close(timeout_of(timeout_ms)).value(); });
}

int dts_abort(dts_connection* connection) {
  return guard([&] { connection_of(connection).abort(); });
}

void dts_connection_destroy(dts_connection* connection) { delete connection; }

int dts_send(dts_connection* connection, const dts_region* local, const void* data, size_t size,
             int64_t timeout_ms) {
  return guard([&] {
    connection_of(connection).send(buffer_of(local, data, size), timeout_of(timeout_ms)).value();
  });
}

int dts_receive(dts_connection* connection, size_t bytes_max, int64_t timeout_ms,
                dts_message** message) {
  return create(message, [&] {
    return connection_of(connection).receive(timeout_of(timeout_ms), bytes_max);
  });
}

const void* dts_message_data(const dts_message* message) {
  return message ? message->message.bytes().data() : nullptr;
}

size_t dts_message_size(const dts_message* message) {
  return message ? message->message.bytes().size() : 0;
}

const uint32_t* dts_message_notice(const dts_message* message) {
  return message && message->notice ? &*message->notice : nullptr;
}

void dts_message_destroy(dts_message* message) { delete message; }

int dts_region_create(dts_engine* engine, void* memory, size_t size, unsigned rights,
                      dts_region** region) {
  return create(region, [&] {
    if (rights > DTS_RIGHT_ALL) refuse("rights has a bit that is no DTS_RIGHT_*");
    const dts::Context& context = need(engine, "engine")->engine.context();
    return context.register_region({memory, size}, {.rights = static_cast<dts::Rights>(rights)});
  });
}

int dts_region_share(const dts_region* region, dts_slice* slice) {
  return guard([&] { encode(need(region, "region")->region.share(), slice); });
}

int dts_region_revoke(dts_region* region) {
  return guard([&] {
    const dts::Error failure = need(region, "region")->region.revoke();
    if (failure.code != dts::Errc::kOk) throw dts::Exception(failure);
  });
}

void dts_region_destroy(dts_region* region) { delete region; }

int dts_slice_decode(const void* data, size_t size, dts_slice* slice) {
  return guard([&] {
    const auto* bytes = static_cast<const std::byte*>(need(data, "data"));
    encode(dts::RemoteSlice::decode({bytes, size}).value(), slice);
  });
}

int dts_slice_size(const dts_slice* slice, uint64_t* size) {
  return guard([&] { *need(size, "size") = decode(slice).size; });
}

int dts_slice_cut(const dts_slice* slice, uint64_t offset, uint64_t size, dts_slice* part) {
  return guard([&] { encode(decode(slice).cut(offset, size), part); });
}

int dts_write(dts_connection* connection, const dts_region* local, const void* data, size_t size,
              const dts_slice* to, const uint32_t* notice, int64_t timeout_ms) {
  return guard([&] {
    connection_of(connection)
        .write(buffer_of(local, data, size), decode(to),
               notice ? std::optional(*notice) : std::nullopt, timeout_of(timeout_ms))
        .value();
  });
}

int dts_read(dts_connection* connection, const dts_region* local, void* data, size_t size,
             const dts_slice* from, int64_t timeout_ms) {
  return guard([&] {
    connection_of(connection)
        .read(buffer_of(local, data, size), decode(from), timeout_of(timeout_ms))
        .value();
  });
}

int dts_fetch_add(dts_connection* connection, const dts_slice* word, uint64_t addend,
                  int64_t timeout_ms, uint64_t* before) {
  return guard([&] {
    const uint64_t value =
        connection_of(connection).fetch_add(decode(word), addend, timeout_of(timeout_ms)).value();
    if (before) *before = value;
  });
}

int dts_compare_swap(dts_connection* connection, const dts_slice* word, uint64_t expected,
                     uint64_t desired, int64_t timeout_ms, uint64_t* before) {
  return guard([&] {
    const uint64_t value =
        connection_of(connection)
            .compare_swap(decode(word), expected, desired, timeout_of(timeout_ms))
            .value();
    if (before) *before = value;
  });
}

int dts_pin(dts_connection* connection, const char* path) {
  return guard([&] { connection_of(connection).pin(need(path, "path")).value(); });
}

int dts_info_create(dts_connection* connection, dts_info** info) {
  return create(info, [&] { return connection_of(connection).info(); });
}

const char* dts_info_state(const dts_info* info) {
  return info ? name_of(info->info.state) : nullptr;
}

const char* dts_info_peer(const dts_info* info) { return info ? info->peer.c_str() : nullptr; }

const char* dts_info_path(const dts_info* info) { return info ? info->info.path.c_str() : nullptr; }

const char* dts_info_reason(const dts_info* info) {
  return info ? info->info.reason.c_str() : nullptr;
}

int dts_info_is_protected(const dts_info* info) { return info && info->info.is_protected; }

uint64_t dts_info_switch_count(const dts_info* info) { return info ? info->info.switch_count : 0; }

size_t dts_info_path_count(const dts_info* info) { return info ? info->info.paths.size() : 0; }

const char* dts_info_path_name(const dts_info* info, size_t index) {
  const dts::PathInfo* path = path_of(info, index);
  return path ? path->name.c_str() : nullptr;
}

const char* dts_info_path_transport(const dts_info* info, size_t index) {
  const dts::PathInfo* path = path_of(info, index);
  return path ? name_of(path->transport) : nullptr;
}

const char* dts_info_path_state(const dts_info* info, size_t index) {
  const dts::PathInfo* path = path_of(info, index);
  return path ? name_of(path->state) : nullptr;
}

void dts_info_destroy(dts_info* info) { delete info; }
