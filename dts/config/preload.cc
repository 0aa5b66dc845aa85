#include "dts/config/preload.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace dts::config {
namespace {

using namespace std::chrono_literals;

unsigned bits_of(const Address& address) { return address.family() == AF_INET ? 32 : 128; }

Result<> read_subnets(const Yaml& field, std::vector<Subnet>& subnets) {
  const auto items = field.items();
  if (!items) return items.error();
  for (const Yaml& item : *items) {
    const auto subnet = item.as(parse_subnet);
    if (!subnet) return subnet.error();
    subnets.push_back(*subnet);
  }
  return {};
}

std::optional<Problem> check_range(std::string_view key, Config::Duration value,
                                   Config::Duration least, Config::Duration most) {
  if (value >= least && value <= most) return std::nullopt;
  return Problem{"preload." + std::string(key),
                 format_duration(value) + " is outside its limits, " + format_duration(least) +
                     " to " + format_duration(most)};
}

}  // namespace

Result<Subnet> parse_subnet(std::string_view text) {
  text = trim(text);
  const std::size_t slash = text.find('/');
  const auto address = Address::parse_host(text.substr(0, slash));
  if (!address) return address.error();
  const unsigned bits = bits_of(*address);
  if (slash == std::string_view::npos) return Subnet{*address, bits};
  const auto prefix = parse_count(text.substr(slash + 1));
  if (!prefix || *prefix > bits) {
    return Error{Errc::kInvalidArgument, quote(text) + " needs a number from 0 to " +
                                             std::to_string(bits) + " after the /"};
  }
  return Subnet{*address, static_cast<unsigned>(*prefix)};
}

std::string format_subnet(const Subnet& subnet) {
  return subnet.address.host() + '/' + std::to_string(subnet.prefix_bits);
}

Result<> read_preload(const Yaml& value, Config& config) {
  const auto fields = value.fields(kPreloadKeys);
  if (!fields) return fields.error();
  for (const Yaml& field : *fields) {
    if (field.key() == "subnets") {
      if (auto read = read_subnets(field, config.preload.subnets); !read) return read;
      continue;
    }
    const auto duration = field.as(parse_duration);
    if (!duration) return duration.error();
    (field.key() == "spin" ? config.preload.spin : config.preload.unread_max) = *duration;
  }
  return {};
}

std::optional<Problem> check_preload(const Config& config) {
  const PreloadConfig& preload = config.preload;
  if (preload.subnets.size() > kSubnetsMax) {
    return Problem{"preload.subnets", std::to_string(preload.subnets.size()) +
                                          " subnets; the limit is " + std::to_string(kSubnetsMax)};
  }
  for (std::size_t i = 0; i < preload.subnets.size(); ++i) {
    const Subnet& subnet = preload.subnets[i];
    if (subnet.address.empty() || subnet.prefix_bits > bits_of(subnet.address)) {
      return Problem{"preload.subnets[" + std::to_string(i) + "]",
                     "needs an address, and a prefix no longer than it"};
    }
  }
  if (auto problem = check_range("unread_max", preload.unread_max, 10ms, 24h)) return problem;
  return check_range("spin", preload.spin, 0s, 1s);
}

std::string show_preload(const Config& config) {
  std::string subnets;
  for (const Subnet& subnet : config.preload.subnets) {
    subnets += (subnets.empty() ? "" : ", ") + yaml_string(format_subnet(subnet));
  }
  return "{subnets: [" + subnets + "], unread_max: " + format_duration(config.preload.unread_max) +
         ", spin: " + format_duration(config.preload.spin) + "}";
}

Result<> check_fit_for_shim(const Config& config) {
  if (config.key_file.empty()) {
    return Error{Errc::kConfig, "the config has no key_file; make one with `dts keygen`"};
  }
  if (config.preload.subnets.empty()) {
    return Error{Errc::kConfig, "the config has no preload.subnets, so no peer may be tried"};
  }
  return {};
}

}  // namespace dts::config
