#include "dts/config/settings.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "dts/config/encrypt.h"
#include "dts/config/paths.h"
#include "dts/config/preload.h"
#include "dts/config/stripe.h"

namespace dts::config {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kKiB = 1 << 10;
constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kGiB = 1 << 30;

template <typename T>
struct Notation {
  Result<T> (*parse)(std::string_view);
  std::string (*format)(T);
};
constexpr Notation<Config::Duration> kDuration{parse_duration, format_duration};
constexpr Notation<std::uint64_t> kSize{parse_size, format_size};
constexpr Notation<std::uint64_t> kCount{parse_count,
                                         [](std::uint64_t count) { return std::to_string(count); }};

template <typename Field, typename T>
Result<> store(Result<T> value, Field& field) {
  if (!value) return value.error();
  field = std::move(*value);
  return {};
}

template <typename Field, typename T>
Setting number(std::string_view name, Field Config::*field, Notation<T> notation,
               std::type_identity_t<T> least, std::type_identity_t<T> most, std::string_view help) {
  const std::string limits = notation.format(least) + " to " + notation.format(most);
  return {
      name,
      limits,
      help,
      [=](const Yaml& value, Config& config) {
        return store(value.as(notation.parse), config.*field);
      },
      [=](const Config& config) -> std::optional<Problem> {
        if (config.*field >= least && config.*field <= most) return std::nullopt;
        return Problem{std::string(name),
                       notation.format(config.*field) + " is outside its limits, " + limits};
      },
      [=](const Config& config) { return notation.format(config.*field); },
  };
}

// Raises a size's lower limit to the value of another.
Setting at_least(std::string_view other_name, std::size_t Config::*other,
                 std::size_t Config::*field, Setting setting) {
  setting.limits.replace(0, setting.limits.find(' '), other_name);
  setting.check = [=, name = setting.name, check = setting.check](const Config& config) {
    if (config.*field >= config.*other) return check(config);
    return std::optional(Problem{std::string(name), format_size(config.*field) + " is less than " +
                                                        std::string(other_name) + ", " +
                                                        format_size(config.*other)});
  };
  return setting;
}

// Lets a size be `auto`, which is stored as zero.
Setting or_auto(std::size_t Config::*field, Setting setting) {
  static constexpr std::string_view kWord[] = {"auto"};
  setting.limits = "auto, or " + setting.limits;
  setting.read = [=, read = setting.read](const Yaml& value, Config& config) -> Result<> {
    if (!value.keyword(kWord)) return read(value, config);
    config.*field = 0;
    return {};
  };
  setting.check = [=, check = setting.check](const Config& config) {
    return config.*field == 0 ? std::nullopt : check(config);
  };
  setting.show = [=, show = setting.show](const Config& config) {
    return config.*field == 0 ? std::string(kWord[0]) : show(config);
  };
  return setting;
}

Setting file(std::string_view name, std::string Config::*field, std::string_view help) {
  return {
      name,
      "a file name",
      help,
      [=](const Yaml& value, Config& config) { return store(value.as_file(), config.*field); },
      [=](const Config& config) -> std::optional<Problem> {
        if (std::ranges::none_of(config.*field, [](unsigned char c) { return c < ' '; })) return {};
        return Problem{std::string(name), quote(config.*field) + " has a control character"};
      },
      [=](const Config& config) { return yaml_string(config.*field); },
  };
}

Setting permission(std::string_view name, Permission Config::*field, std::string_view help) {
  static constexpr std::string_view kWords[] = {"deny", "allow"};
  return {
      name,
      "deny or allow",
      help,
      [=](const Yaml& value, Config& config) -> Result<> {
        const auto index = value.keyword(kWords);
        if (!index) return index.error();
        config.*field = static_cast<Permission>(*index);
        return {};
      },
      [](const Config&) { return std::optional<Problem>(); },
      [=](const Config& config) {
        return std::string(kWords[config.*field == Permission::kAllow]);
      },
  };
}

std::vector<Setting> make_settings() {
  return {
      {"paths", "up to " + std::to_string(kPathsMax) + " paths",
       "The paths, in order of preference. None means RoCE, then TCP.", read_paths, check_paths,
       show_paths},
      {"stripe", "auto, or a list of paths",
       "The paths that carry large transfers together. `auto` is all RoCE devices if there are no "
       "`paths`, and otherwise none.",
       read_stripe, check_stripe, show_stripe},
      {"require", "none or a transport", "Refuse a connection that cannot start on this transport.",
       read_require, check_require, show_require},
      file("key_file", &Config::key_file, "A key that both ends must prove, from `dts keygen`."),
      {"encrypt", "auto, true, false or required",
       "Whether tcp and datagram paths are encrypted. `auto` is true if there is a key_file.",
       read_encrypt, check_encrypt, show_encrypt},
      permission("drills", &Config::drills,
                 "Whether `dts drill`, run by the same user, may inject faults into this process."),
      {"preload", "up to " + std::to_string(kSubnetsMax) + " subnets",
       "Which peers the socket shim tries, and how it waits.", read_preload, check_preload,
       show_preload},

      number("connect_timeout", &Config::connect_timeout, kDuration, 10ms, 24h,
             "Bounds the dial and the handshake."),
      number("first_path_wait", &Config::first_path_wait, kDuration, 0s, 1min,
             "How long a new connection waits for its first choice before it starts on another."),
      number("session_timeout", &Config::session_timeout, kDuration, 10ms, 24h,
             "How long a connection waits while no path answers."),
      number("pause_timeout", &Config::pause_timeout, kDuration, 0s, 24h,
             "How long it waits for a paused peer whose host answers. 0 is no limit."),
      number("heartbeat", &Config::heartbeat, kDuration, 1ms, 1h,
             "How often a silent path is probed."),
      number("detect_floor", &Config::detect_floor, kDuration, 100us, 10s,
             "The least silence on a busy path before it is left."),
      number("flow_control_wait", &Config::flow_control_wait, kDuration, 0s, 1min,
             "How much longer a silent path is kept while unusually many pause frames arrive."),
      number("ack_timeout", &Config::ack_timeout, kDuration, 1ms, 10s,
             "How long a RoCE NIC waits for an acknowledgement before it sends again."),
      permission("congestion_switch", &Config::congestion_switch,
                 "Whether a connection may leave a path that works but is congested."),
      number("hold_down", &Config::hold_down, kDuration, 1ms, 1h,
             "How long a path that was left must pass probes before traffic returns to it."),
      number("hold_down_max", &Config::hold_down_max, kDuration, 1ms, 1h,
             "The hold-down doubles with each flap, up to this."),

      number("queue_depth", &Config::queue_depth, kCount, 1, 4096,
             "Bounds a connection's pending operations and, separately, its receives."),
      number("eager_limit", &Config::eager_limit, kSize, 0, 32 * kKiB,
             "Messages up to this size are copied and complete at once."),
      number("inline_limit", &Config::inline_limit, kSize, 0, kKiB,
             "RDMA writes and frames up to this size go inside the work request."),
      number("message_buffer", &Config::message_buffer, kSize, 64 * kKiB, 64 * kMiB,
             "The room for copied messages, per connection and direction."),
      number("chunk_size", &Config::chunk_size, kSize, 4 * kKiB, kMiB,
             "Long operations are cut into pieces of this size."),
      or_auto(&Config::inflight_limit,
              at_least("chunk_size", &Config::chunk_size, &Config::inflight_limit,
                       number("inflight_limit", &Config::inflight_limit, kSize, 4 * kKiB, kGiB,
                              "Caps one connection's one-sided bytes in flight."))),
      number("connections_max", &Config::connections_max, kCount, 1, 1'048'576,
             "The most connections that one worker holds."),
  };
}

}  // namespace

std::span<const Setting> settings() {
  static const std::vector<Setting> kSettings = make_settings();
  return kSettings;
}

}  // namespace dts::config
