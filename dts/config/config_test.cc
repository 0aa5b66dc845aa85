#include "dts/config.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "base/units.h"
#include "dts/config/encrypt.h"
#include "dts/config/paths.h"
#include "dts/config/preload.h"
#include "dts/config/settings.h"

namespace dts::config {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

std::string show(const Config& config) {
  std::string text;
  for (const Setting& setting : settings()) {
    text.append(setting.name).append(": ").append(setting.show(config)).append("\n");
  }
  return text;
}

// The settings, or else the error.
std::string outcome(const Result<Config>& config) {
  return config ? show(*config) : config.error().message;
}

std::string contents(const std::string& file) {
  std::ifstream stream(file);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::string save(const std::string& name, const std::string& text) {
  std::string file = testing::TempDir() + name;
  std::ofstream(file) << text;
  return file;
}

TEST(Units, ReadWhatPeopleWrite) {
  for (const char* text : {"1500ms", "1500 ms", "1.5s", " 1.5 S ", "+1.50sec", ".025min",
                           "1500000us", "1500000\u00b5s", "1500000000ns"}) {
    EXPECT_EQ(parse_duration(text).value(), 1500ms) << text;
  }
  for (const char* text : {"65536", "64KiB", "64k", "64 K", "64ki", "65536B", "0.0625MiB"}) {
    EXPECT_EQ(parse_size(text).value(), 65536U) << text;
  }
  EXPECT_EQ(parse_duration("0").value(), 0s);
  EXPECT_EQ(format_duration(90s), "90s");
  EXPECT_EQ(format_duration(-2min), "-2min");
  EXPECT_EQ(format_size(3 << 20), "3MiB");
  EXPECT_EQ(format_size(1025), "1025");
}

TEST(Units, RefuseWhatIsUnclear) {
  for (const char* text : {"", "ms", ".s", "10", "-1s", "1,5s", "1.2.3s", "1 s sec", "1m30s",
                           "1e3s", "0.1ns", "9999999999h", "99999999999999999999ns"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
  for (const char* text : {"", "64KB", "4.000", "4,096", "0.3k", "0x10", "9999999999G"}) {
    EXPECT_FALSE(parse_size(text)) << text;
  }
  for (const char* text : {"", "1k", "1.000", "1 000", "-1", "true"}) {
    EXPECT_FALSE(parse_count(text)) << text;
  }
}

TEST(Config, EveryKeyReachesItsOwnField) {
  const Config config = Config::parse(R"(
paths:
  - {name: fast, transport: roce, interface: eth0}
  - {name: spare, transport: tcp, address: "2001:db8::1", port: 7472}
require: roce
key_file: "it's a key"
connect_timeout: 11s
pause_timeout: 5min
first_path_wait: 12s
session_timeout: 13s
heartbeat: 14s
detect_floor: 15ms
queue_depth: 16
eager_limit: 17
inline_limit: 22
message_buffer: 18M
chunk_size: 19k
inflight_limit: 20M
connections_max: 21
flow_control_wait: 23ms
ack_timeout: 24ms
congestion_switch: deny
)")
                            .value();
  ASSERT_EQ(config.paths.size(), 2U);
  EXPECT_EQ(config.paths[0].name, "fast");
  EXPECT_EQ(config.paths[0].transport, TransportKind::kRoce);
  EXPECT_EQ(config.paths[0].interface, "eth0");
  EXPECT_EQ(config.paths[1].transport, TransportKind::kTcp);
  EXPECT_EQ(config.paths[1].address.host(), "2001:db8::1");
  EXPECT_EQ(config.paths[1].port, 7472);
  EXPECT_EQ(config.require, TransportKind::kRoce);
  EXPECT_EQ(config.key_file, "it's a key");
  EXPECT_EQ(config.connect_timeout, 11s);
  EXPECT_EQ(config.pause_timeout, 5min);
  EXPECT_EQ(config.first_path_wait, 12s);
  EXPECT_EQ(config.session_timeout, 13s);
  EXPECT_EQ(config.heartbeat, 14s);
  EXPECT_EQ(config.detect_floor, 15ms);
  EXPECT_EQ(config.queue_depth, 16U);
  EXPECT_EQ(config.eager_limit, 17U);
  EXPECT_EQ(config.inline_limit, 22U);
  EXPECT_EQ(config.message_buffer, 18U << 20);
  EXPECT_EQ(config.chunk_size, 19U << 10);
  EXPECT_EQ(config.inflight_limit, 20U << 20);
  EXPECT_EQ(config.connections_max, 21U);
  EXPECT_EQ(config.flow_control_wait, 23ms);
  EXPECT_EQ(config.ack_timeout, 24ms);
  EXPECT_EQ(config.congestion_switch, Permission::kDeny);
  EXPECT_EQ(Config::parse("inflight_limit: Auto").value().inflight_limit, 0U);
  EXPECT_EQ(outcome(Config::parse(show(config))), show(config));
}

TEST(Config, OneMeaningHasManySpellings) {
  Config expected;
  expected.paths = {{.name = "a"}, {.name = "b"}};
  expected.heartbeat = expected.connect_timeout = 2s;
  const std::string paths = "paths: [{name: a, transport: tcp}, {name: b, transport: tcp}]";
  for (const std::string& text : {
           "\xef\xbb\xbfheartbeat: 2s\r\nconnect_timeout: 2s\r\n" + paths + "\r\n",
           "heartbeat: 2s\rconnect_timeout: 2s\r" + paths + "\r",
           "---\nHeartBeat: '2 S'\nCONNECT_TIMEOUT: 2000ms\n" + paths + "\n...\n",
           "heartbeat: &t 2s\t# A tab is fine here,\n\t# and here.\n\t\nconnect_timeout: *t\n" +
               paths,
           "heartbeat: 2s\nconnect_timeout: 2s\npaths:\n- &a {Name: a, transport: TCP}\n"
           "- {name: b, <<: *a}\n---\n"s,
       }) {
    EXPECT_EQ(outcome(Config::parse(text)), show(expected)) << text;
  }
  for (const char* text : {"", "\n", "# Nothing.", "---\n", "{}", "\xef\xbb\xbf", "paths:"}) {
    EXPECT_EQ(outcome(Config::parse(text)), show({})) << text;
  }
}

TEST(Config, ErrorsNameTheFileLineAndKey) {
  std::string nine = "paths:\n";
  for (const char name : "abcdefghi"s) nine += "- {transport: tcp, name: "s + name + "}\n";
  const std::string path = "paths:\n- name: a\n  transport: tcp\n";
  const std::pair<std::string, std::string> cases[] = {
      {"\nhartbeat: 1s", "f:2: hartbeat: unknown key; did you mean \"heartbeat\"?"},
      {"colour: red", "f:1: colour: unknown key; expected one of paths, stripe,"},
      {"heartbeat: 1s\nHeartbeat: 2s", "f:2: heartbeat: duplicate key, first set on line 1"},
      {"paths:\n\t- name: a", "f:2: - name: indented with a tab"},
      {"heartbeat: 10", "f:1: heartbeat: \"10\" has no unit"},
      {"key_file:\nheartbeat: 1s", "f:1: key_file: has no value"},
      {"key_file: ~/key", "f:1: key_file: \"~\" is not expanded"},
      {"key_file: \"key\nheartbeat: 1s\n", "f:1: a quotation mark is never closed"},
      {"a: 1\nb: c: d", "f:2: bad YAML: illegal map value in \"b: c: d\""},
      {"heartbeat: [1s]", "f:1: heartbeat: expected a single value, but found a list"},
      {"a: 1\nb:\u00a02\nc: 3", "f:2: a no-break space follows the colon"},
      {"heartbeat=1s", "f:1: expected \"key: value\" pairs"},
      {"heartbeat: 1s\n---\nheartbeat: 2s", "f:3: a second document"},
      {"heartbeat: !env X", "f:1: the tag \"!env\" is not supported"},
      {"\nqueue_depth: 0", "f:2: queue_depth: 0 is outside its limits, 1 to 4096"},
      {"\ninflight_limit: 8k\nchunk_size: 16k",
       "f:2: inflight_limit: 8KiB is less than chunk_size"},
      {"paths: {name: a}", "f:1: paths: expected a list"},
      {"paths:\n- name: a", "f:2: paths[0].transport: missing"},
      {"paths:\n- transport: rocev2", "f:2: paths[0].transport: \"rocev2\" is unknown; did you"},
      {"paths:\n- transport: tcp\n  name: auto", "f:3: paths[0].name: \"auto\" is reserved"},
      {"paths:\n- transport: tcp\n  name: a b", "f:3: paths[0].name: \"a b\" is not 1 to 32"},
      {path + "- transport: roce\n  name: a", "f:5: paths[1].name: duplicate"},
      {path + "  interfase: eth0", "f:4: paths[0].interfase: unknown key; did you mean"},
      {path + "  interface: eth0 eth1", "f:4: paths[0].interface: \"eth0 eth1\" is not"},
      {path + "  address: 192.0.2.1:80", "f:4: paths[0].address: "},
      {path + "  port: 65536", "f:4: paths[0].port: 65536 is outside"},
      {path + "require: roce", "f:4: require: no path has the transport \"roce\""},
      {nine, "f:1: paths: 9 paths; the most is 8"},
      {"paths: &p [*p]", "f:1: an alias inside its own anchor"},
      {"paths: " + std::string(1000, '['), "f:1: nested more than 32 deep"},
      {",", "f:1: not a single YAML document"},
  };
  for (const auto& [text, start] : cases) {
    const auto config = Config::parse(text, "f");
    EXPECT_EQ(config.code(), Errc::kConfig) << text;
    EXPECT_EQ(outcome(config).substr(0, start.size()), start);
  }
}

TEST(Config, AliasesCannotExpandWithoutBound) {
  std::string text = "a: &a [x, x, x, x]\n";
  for (char name = 'b'; name <= 'z'; ++name) {
    const std::string alias = {'*', static_cast<char>(name - 1), ','};
    text += std::string{name, ':', ' ', '&', name, ' ', '['} + alias + alias + alias + "x]\n";
  }
  EXPECT_NE(outcome(Config::parse(text)).find("with aliases expanded"), std::string::npos);
}

template <typename T>
void expect_limits(T Config::*field, std::type_identity_t<T> least, std::type_identity_t<T> most) {
  const auto valid = [&](T value) {
    Config config;
    config.*field = value;
    return static_cast<bool>(config.validate());
  };
  EXPECT_TRUE(valid(least) && valid(most));
  EXPECT_FALSE(valid(least - T{1}) || valid(most + T{1}));
}

TEST(Config, ValidateKeepsProgramsToTheSameLimits) {
  expect_limits(&Config::connect_timeout, 10ms, 24h);
  expect_limits(&Config::first_path_wait, 0s, 1min);
  expect_limits(&Config::session_timeout, 10ms, 24h);
  expect_limits(&Config::heartbeat, 1ms, 1h);
  expect_limits(&Config::detect_floor, 100us, 10s);
  expect_limits(&Config::flow_control_wait, 0s, 1min);
  expect_limits(&Config::ack_timeout, 1ms, 10s);
  expect_limits(&Config::queue_depth, 1, 4096);
  expect_limits(&Config::eager_limit, 0, 32 << 10);
  expect_limits(&Config::inline_limit, 0, 1 << 10);
  expect_limits(&Config::message_buffer, 64 << 10, 64 << 20);
  expect_limits(&Config::chunk_size, 4 << 10, 1 << 20);
  expect_limits(&Config::inflight_limit, Config{}.chunk_size, 1 << 30);
  expect_limits(&Config::connections_max, 1, 1 << 20);

  Config config;
  config.paths = {{.name = "a", .address = Address::parse("192.0.2.1:80").value()}};
  EXPECT_EQ(config.validate().error().message,
            "paths[0].address: has a port; set that with `port`");
}

TEST(Config, LoadsFiles) {
  const std::string file = save("relative.yaml", "key_file: keys/a");
  EXPECT_EQ(Config::load(file).value().key_file, testing::TempDir() + "keys/a");
  EXPECT_EQ(Config::load(save("absolute.yaml", "key_file: /a")).value().key_file, "/a");
  EXPECT_EQ(outcome(Config::load("absent.yaml")), "absent.yaml: No such file or directory");
  EXPECT_EQ(outcome(Config::load("configs")), "configs: Is a directory");
  EXPECT_EQ(outcome(Config::load("/dev/zero")), "/dev/zero: larger than 1MiB");

  setenv("DTS_CONFIG", file.c_str(), 1);
  EXPECT_EQ(outcome(Config::from_environment()), outcome(Config::load(file)));
  unsetenv("DTS_CONFIG");
  EXPECT_EQ(outcome(Config::from_environment()), show({}));
}

TEST(Config, ShippedFilesLoad) {
  EXPECT_EQ(outcome(Config::load("configs/default.yaml")), show({}));
  const Config two = Config::load("configs/two-nics.yaml").value();
  ASSERT_EQ(two.paths.size(), 2U);
  EXPECT_EQ(two.paths[1].interface, "eth1");
  EXPECT_TRUE(check_fit_for_shim(Config::load("configs/preload.yaml").value()));
  EXPECT_EQ(Config::load("configs/low-latency.yaml")->detect_floor, 300us);
}

TEST(Config, EncryptNeedsAKeyAndAPathThatCanBeEncrypted) {
  const auto parse = [](const std::string& text) { return Config::parse(text, "f"); };
  const Config config = parse(R"(key_file: /k
encrypt: Required
paths: [{name: a, transport: roce, encrypt: false}, {name: b, transport: iwarp},
        {name: c, transport: tcp}, {name: d, transport: datagram, encrypt: True}])")
                            .value();
  std::vector<Encryption> each;
  for (const PathConfig& path : config.paths) each.push_back(encryption_of(config, path));
  using enum Encryption;
  EXPECT_EQ(each, (std::vector{kFalse, kFalse, kRequired, kTrue}));
  EXPECT_EQ(outcome(Config::parse(show(config))), show(config));

  EXPECT_TRUE(parse("encrypt: false"));
  EXPECT_TRUE(
      outcome(parse("encrypt: true")).starts_with("f:1: encrypt: encryption needs a key_file"));
  EXPECT_EQ(outcome(parse("key_file: /k\npaths: [{name: a, transport: roce, encrypt: required}]")),
            "f:2: paths[0].encrypt: dts can encrypt only a tcp or datagram path");
}

TEST(Config, PreloadIsReadAndChecked) {
  const auto parse = [](const std::string& keys) {
    return Config::parse("preload:\n" + keys, "f");
  };
  const Config config =
      parse("  Subnets: [192.0.2.0/24, ' 2001:db8::/32', 198.51.100.7]\n  spin: 50 us").value();
  ASSERT_EQ(config.preload.subnets.size(), 3U);
  EXPECT_EQ(format_subnet(config.preload.subnets[1]), "2001:db8::/32");
  EXPECT_EQ(format_subnet(config.preload.subnets[2]), "198.51.100.7/32");
  EXPECT_EQ(config.preload.spin, 50us);
  EXPECT_EQ(outcome(Config::parse(show(config))), show(config));

  EXPECT_EQ(outcome(parse("  subnets: [192.0.2.0/33]")),
            "f:2: preload.subnets[0]: \"192.0.2.0/33\" needs a number from 0 to 32 after the /");
  EXPECT_TRUE(outcome(parse("  subnets: [lan/8]")).starts_with("f:2: preload.subnets[0]: "));
  EXPECT_TRUE(outcome(parse("  subnet: []")).ends_with("did you mean \"subnets\"?"));
  EXPECT_EQ(outcome(parse("  spin: 2s")), "f:2: preload.spin: 2s is outside its limits, 0 to 1s");
  Config crowded = config;
  crowded.preload.subnets.resize(kSubnetsMax + 1, config.preload.subnets[0]);
  EXPECT_FALSE(crowded.validate());
}

TEST(Config, RocePinsAreReadAndChecked) {
  const auto parse = [](const std::string& keys) {
    return Config::parse("paths:\n- {name: a, transport: " + keys + "}", "f");
  };
  const PathConfig path = parse("roce, traffic_class: 0, mtu: 1024, gid_index: 3")->paths.at(0);
  EXPECT_EQ(path.traffic_class, 0);
  EXPECT_EQ(path.mtu, 1024);
  EXPECT_EQ(path.gid_index, 3);
  EXPECT_TRUE(parse("roce, mtu: 1500").error().message.starts_with("f:2: paths[0].mtu: 1500"));
  EXPECT_FALSE(parse("roce, traffic_class: 256"));
  EXPECT_FALSE(parse("tcp, gid_index: 1"));
  EXPECT_FALSE(parse("datagram, mtu: 1024"));
  EXPECT_FALSE(parse("roce, carrier: ud"));
  const Config over_ud = parse("datagram, carrier: UD, mtu: 1024").value();
  EXPECT_EQ(Config::parse(show(over_ud))->paths.at(0).carrier, Carrier::kUd);
}

TEST(Config, AStripeNamesSeveralKnownPaths) {
  const std::string paths = "paths: [{name: a, transport: tcp}, {name: b, transport: roce}]\n";
  const auto stripe_of = [](const std::string& text) { return Config::parse(text).value().stripe; };
  using Names = std::vector<std::string>;
  EXPECT_EQ(stripe_of(paths + "stripe:\r\n  - b\r\n  - 'a '\r\n"), (Names{"b", "a"}));
  EXPECT_EQ(stripe_of("stripe: [roce, roce2, tcp]"), (Names{"roce", "roce2", "tcp"}));
  EXPECT_EQ(stripe_of("stripe: []"), Names());
  EXPECT_EQ(stripe_of("stripe: Auto"), std::nullopt);
  const auto error_of = [&](const char* text) {
    return Config::parse(paths + text, "f").error().message;
  };
  EXPECT_EQ(error_of("stripe: [a, c]"),
            "f:2: stripe[1]: no path is named \"c\"; the paths are a, b");
  EXPECT_THAT(error_of("stripe: [a, a]"), testing::StartsWith("f:2: stripe[1]: duplicate"));
  EXPECT_THAT(error_of("stripe: [a]"), testing::StartsWith("f:2: stripe: one path is no stripe"));
  EXPECT_THAT(error_of("stripe: a, b"), testing::HasSubstr("list"));
}

TEST(Config, APortMayBeARange) {
  const auto parse = [](const std::string& ports) {
    return Config::parse("paths:\n- {name: a, transport: tcp, port: " + ports + "}", "f");
  };
  for (const char* typed : {"7472-7535", "'7472 - 7535'"}) {
    const Config config = Config::parse(show(parse(typed).value())).value();
    EXPECT_EQ(std::pair(config.paths.at(0).port, config.paths.at(0).port_last),
              (std::pair<std::uint16_t, std::uint16_t>(7472, 7535)));
  }
  for (const char* wrong :
       {"7535-7472", "0-10", "7472-", "7472-0", "1-65535", "7472-70000", "1-2-3"}) {
    EXPECT_TRUE(outcome(parse(wrong)).starts_with("f:2: paths[0].port: ")) << wrong;
  }
}

TEST(Config, IwarpAndTcpCannotShareAPort) {
  const auto parse = [](const std::string& iwarp, const std::string& other) {
    return Config::parse("paths:\n- {name: a, transport: iwarp, port: 7472" + iwarp +
                             "}\n- {name: b, port: 7472, transport: " + other + "}",
                         "f");
  };
  EXPECT_TRUE(
      outcome(parse("", "tcp")).starts_with("f:3: paths[1].port: 7472 is also the port of"));
  EXPECT_FALSE(parse(", interface: eth1", "tcp, interface: eth1"));
  EXPECT_TRUE(parse(", interface: eth1", "tcp, interface: eth2"));
  EXPECT_TRUE(parse("", "datagram"));
}

TEST(Config, EveryKeyIsDocumented) {
  const std::string page = contents("docs/config.md");
  const std::string defaults = contents("configs/default.yaml");
  for (const Setting& setting : settings()) {
    const std::string name(setting.name);
    const std::string row = "| `" + name + "` | `" + setting.show({}) + "` | " + setting.limits;
    EXPECT_NE(page.find(row + " |"), std::string::npos) << row;
    EXPECT_NE(defaults.find(name + ": "), std::string::npos) << name;
  }
  const PreloadConfig preload;
  for (const auto& [key, value] :
       {std::pair("unread_max"s, preload.unread_max), {"spin", preload.spin}}) {
    const std::string refusal = outcome(Config::parse("preload: {" + key + ": 999h}"));
    const std::string row = "| `" + key + "` | `" + format_duration(value) + "` | " +
                            refusal.substr(refusal.rfind(", ") + 2) + " |";
    EXPECT_NE(page.find(row), std::string::npos) << row;
  }
  EXPECT_NE(page.find("| `subnets` | `[]` | up to " + std::to_string(kSubnetsMax) + " |"),
            std::string::npos);
  for (const std::string_view key : kPathKeys) {
    EXPECT_NE(page.find("| `" + std::string(key) + "` |"), std::string::npos) << key;
  }
  std::size_t rows = 0;
  for (std::size_t at = 0; (at = page.find("\n| `", at)) != std::string::npos; ++at) ++rows;
  EXPECT_EQ(rows, settings().size() + std::size(kPreloadKeys) + std::size(kPathKeys));
}

}  // namespace
}  // namespace dts::config
