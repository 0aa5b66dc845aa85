// Addresses, durations, sizes and counts.
#include <string>

#include "base/units.h"
#include "dts/address.h"
#include "tests/fuzz/target.h"

namespace dts::fuzz {
namespace {

template <typename Parse, typename Format>
void check_text(std::string_view text, Parse parse, Format format) {
  const auto value = parse(text);
  if (!value) {
    const std::string& message = value.error().message;
    require(value.code() == Errc::kInvalidArgument, "a refusal has its code");
    require(!message.empty() && message.size() < 1024, "a refusal is short");
    return require(is_printable(message), "a refusal is one printable line");
  }
  const auto again = parse(format(*value));
  require(again && *again == *value, "a value survives being printed and read");
}

template <typename Parse>
void check_spelling(std::string_view text, Parse parse) {
  std::string loud = " " + std::string(text) + " ";
  for (char& letter : loud) letter = letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
  const auto plain = parse(text);
  const auto other = parse(loud);
  require(plain ? other && *other == *plain : !other, "letter case and margins change nothing");
}

void run_text(ByteView bytes) {
  const std::string_view text = text_of(bytes);
  check_text(text, Address::parse, [](const Address& address) { return address.to_string(); });
  check_text(text, Address::parse_host, [](const Address& address) { return address.host(); });
  check_text(text, config::parse_duration, config::format_duration);
  check_text(text, config::parse_size, config::format_size);
  check_text(text, config::parse_count, [](std::uint64_t count) { return std::to_string(count); });
  check_spelling(text, config::parse_duration);
  check_spelling(text, config::parse_size);
}

std::vector<Bytes> text_seeds() {
  std::vector<Bytes> seeds;
  for (const std::string_view text : {"192.0.2.1:7471",
                                      "[2001:db8::1]:7471",
                                      "[fe80::1%eth0]:1",
                                      ":7471",
                                      "fe80::1%7",
                                      "[::ffff:192.0.2.1]",
                                      "name.example:1",
                                      "0x7f000001:1",
                                      "10ms",
                                      "+1.5 Seconds",
                                      "2 min",
                                      "5\u00b5s",
                                      "9223372036854775807ns",
                                      "2562047h",
                                      "64KiB",
                                      "1.5M",
                                      "64KB",
                                      "8589934591g",
                                      "4,096",
                                      "9999999999999999999",
                                      "0"}) {
    seeds.push_back(to_bytes(bytes_of(text)));
  }
  return seeds;
}

const bool kText = enrol({"text", run_text, text_seeds});

}  // namespace
}  // namespace dts::fuzz
