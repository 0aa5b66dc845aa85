#include "dts/admin/control/wire.h"

#include <sys/socket.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <span>
#include <stdexcept>
#include <type_traits>

namespace dts::control {
namespace {

namespace json = boost::json;
using transport::Fault;

constexpr std::string_view kRequestNames[] = {"list",   "pin",  "enlist", "check",
                                              "inject", "heal", "sample"};

std::span<const std::string_view> names_of(Request::Kind /*kind*/) { return kRequestNames; }
std::span<const std::string_view> names_of(Fault::Kind /*kind*/) { return Fault::kNames; }

// Calls `field` with the name of each of a message's fields, and the field.
template <typename Message, typename Field>
void for_each_field(Message& m, Field field) {
  using M = std::remove_const_t<Message>;
  if constexpr (std::is_same_v<M, DrillTarget>) {
    field("worker", m.worker), field("id", m.id);
  } else if constexpr (std::is_same_v<M, PathView>) {
    field("name", m.name), field("interface", m.interface), field("healthy", m.healthy);
  } else if constexpr (std::is_same_v<M, ConnectionView>) {
    field("subject", m.subject), field("peer", m.peer), field("path", m.path);
    field("paths", m.paths);
  } else if constexpr (std::is_same_v<M, Listing>) {
    field("drills_allowed", m.drills_allowed), field("connections", m.connections);
  } else if constexpr (std::is_same_v<M, SampledSwitch>) {
    field("subject", m.subject), field("at_ns", m.at), field("from", m.from), field("to", m.to);
    field("reason", m.reason);
  } else if constexpr (std::is_same_v<M, SampledEnd>) {
    field("subject", m.subject), field("at_ns", m.at), field("error", m.error);
  } else if constexpr (std::is_same_v<M, StripedBytes>) {
    field("path", m.path), field("bytes", m.bytes);
  } else if constexpr (std::is_same_v<M, Sample>) {
    field("striped", m.striped);
    field("operations", m.operations), field("bytes", m.bytes), field("latencies_ns", m.latencies);
    field("stall_ns_max", m.stall_max), field("hits", m.hits), field("rescue", m.rescue);
    field("switch_count", m.switch_count), field("switches", m.switches), field("ends", m.ends);
  } else if constexpr (std::is_same_v<M, Fault>) {
    field("kind", m.kind), field("delay_ns", m.delay), field("bytes_per_s", m.bytes_per_s);
    field("down_ns", m.down), field("up_ns", m.up);
  } else if constexpr (std::is_same_v<M, Error>) {
    field("code", m.code), field("message", m.message);
  } else if constexpr (std::is_same_v<M, Request>) {
    field("request", m.kind), field("path", m.path), field("hold_ns", m.hold);
    field("fault", m.fault), field("drill", m.drill), field("token", m.token);
    field("subjects", m.subjects);
  } else {
    static_assert(std::is_same_v<M, Reply>);
    field("error", m.error), field("count", m.count), field("listing", m.listing);
    field("paths", m.paths), field("sample", m.sample);
  }
}

template <typename T>
json::value write(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return json::value(value);
  } else if constexpr (std::is_same_v<T, Errc>) {
    return static_cast<int>(value);
  } else if constexpr (std::is_enum_v<T>) {
    return json::value(names_of(value)[static_cast<std::size_t>(value)]);
  } else if constexpr (std::is_same_v<T, Duration>) {
    return value.count();
  } else if constexpr (std::is_same_v<T, TimePoint>) {
    return value.time_since_epoch().count();
  } else if constexpr (std::ranges::range<T>) {
    json::array items;
    for (const auto& item : value) items.push_back(write(item));
    return items;
  } else {
    json::object fields;
    for_each_field(value,
                   [&](const char* name, const auto& field) { fields[name] = write(field); });
    return fields;
  }
}

// Throws on a value of the wrong type.
template <typename T>
void read(const json::value& from, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = from.as_bool();
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = from.to_number<T>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = from.as_string();
  } else if constexpr (std::is_same_v<T, Errc>) {
    value = static_cast<Errc>(from.to_number<std::uint8_t>());
  } else if constexpr (std::is_enum_v<T>) {
    const std::string_view name = from.as_string();
    const auto names = names_of(value);
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw std::out_of_range("it is of a kind that this release lacks");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::is_same_v<T, Duration> || std::is_same_v<T, TimePoint>) {
    value = T(Duration(from.to_number<std::int64_t>()));
  } else if constexpr (std::ranges::range<T>) {
    for (const json::value& item : from.as_array()) read(item, value.emplace_back());
  } else {
    for_each_field(value, [&fields = from.as_object()](const char* name, auto& field) {
      if (const json::value* found = fields.if_contains(name)) read(*found, field);
    });
  }
}

template <typename Message>
Result<Message> decode(std::string_view line) {
  try {
    json::parse_options options;
    options.allow_invalid_utf8 = true;  // Names and reasons are whatever bytes a peer sent.
    Message message;
    read(json::parse(line, {}, options), message);
    return message;
  } catch (const std::exception& wrong) {
    return Error{Errc::kProtocol, std::string("a control message is wrong: ") + wrong.what()};
  }
}

}  // namespace

std::string encode(const Request& request) { return json::serialize(write(request)) + '\n'; }
std::string encode(const Reply& reply) { return json::serialize(write(reply)) + '\n'; }
Result<Request> decode_request(std::string_view line) { return decode<Request>(line); }
Result<Reply> decode_reply(std::string_view line) { return decode<Reply>(line); }

Result<sockaddr_un> socket_address(const std::string& file) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (file.size() >= sizeof(address.sun_path)) {
    return Error{Errc::kInvalidArgument,
                 file + " is too long a name for a socket; set DTS_RUN_DIR to a shorter one"};
  }
  file.copy(address.sun_path, file.size());
  return address;
}

}  // namespace dts::control
