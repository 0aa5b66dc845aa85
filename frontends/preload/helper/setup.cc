#include "frontends/preload/helper/setup.h"

#include <sys/resource.h>

#include <cstdlib>

#include "base/interfaces.h"
#include "base/log.h"
#include "base/mapped_address.h"
#include "base/text.h"
#include "base/units.h"
#include "dts/cm/found_standby.h"
#include "dts/config/preload.h"
#include "dts/worker/context_access.h"

namespace dts::preload {
namespace {

using namespace std::chrono_literals;

// Kernel TCP outlasts an outage of about this long, so a stream over dts must too.
constexpr Duration kSessionTimeoutMin = 15min;
constexpr std::uint64_t kHoldMillisecondsMax = 3'600'000;

Result<Context> make_context(Config config) {
  config.session_timeout = std::max(config.session_timeout, kSessionTimeoutMin);
  config.queue_depth = std::max(config.queue_depth, Config().queue_depth);
  return Context::create(config);
}

bool needs_rdma(const PathConfig& path) {
  return path.transport != TransportKind::kTcp &&
         (path.transport != TransportKind::kDatagram || path.carrier != Carrier::kUdp);
}

Duration read_hold() {
  const char* text = std::getenv("DTS_PRELOAD_WAIT");
  if (text == nullptr || *text == '\0') return {};
  const auto count = config::parse_count(text);
  if (count && *count <= kHoldMillisecondsMax) return std::chrono::milliseconds(*count);
  log::warning("DTS_PRELOAD_WAIT is '{}'; expected milliseconds, up to {}", log::printable(text),
               kHoldMillisecondsMax);
  return {};
}

bool may_find_standby(const runtime::ContextImpl& context, const Address& local) {
  const auto own = context.transports.at(TransportKind::kTcp)->locate({}, local);
  runtime::NicLookup nics;
  return context.found_standby && own &&
         !runtime::standby_candidates(nics, own->front().interface, Clock::now()).empty();
}

// Fails if the config names RDMA paths, none of them has a device, and at most one other is left.
Result<> check_paths(const runtime::ContextImpl& context, const Address& local) {
  Result<> result;
  std::size_t others = may_find_standby(context, local) ? 1 : 0;
  for (const PathConfig& path : context.paths) {
    if (!needs_rdma(path)) {
      ++others;
      continue;
    }
    const auto found = context.transports.at(path.transport)->locate(runtime::spec_of(path), local);
    if (found) return {};
    if (result) result = Error{found.code(), "no RDMA: " + found.error().message};
  }
  return others > 1 ? Result<>() : result;
}

}  // namespace

Setup::Setup() : hold_(read_hold()) {
  const Result<Config> config = Config::from_environment();
  const Result<> fit = config ? config::check_fit_for_shim(*config) : config.error();
  Result<Context> made = fit ? make_context(*config) : fit.error();
  if (!made) {
    problem_ = made.error().message;
    log::warning("staying on plain TCP: {}", log::printable(problem_));
    made = make_context({.preload = config ? config->preload : PreloadConfig()});
  }
  if (config) exit_timeout_ = config->session_timeout;
  handle_ = made.value();
  context_ = runtime::ContextAccess::impl_of(*handle_);
  context_->delay_acks();
}

// dts's links use up to half of the limit, and each device pins the memory again.
PinBudget Setup::pin_budget() const {
  constexpr std::size_t kPinnedPeersMax = 32;
  const auto devices = static_cast<std::size_t>(std::ranges::count_if(context_->paths, needs_rdma));
  rlimit limit{};
  if (devices == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return {*handle_};
  return {*handle_, std::min<std::size_t>(limit.rlim_cur / 2 / devices / MessageMemory::kBytes,
                                          kPinnedPeersMax)};
}

bool Setup::is_in_subnets(const Address& peer) const {
  return std::ranges::any_of(context_->config.preload.subnets, [&](const Subnet& subnet) {
    return InterfaceAddress{{}, subnet.address, subnet.prefix_bits}.shares_subnet_with(peer);
  });
}

void Setup::describe_subnets(control::Settings& settings) const {
  static_assert(config::kSubnetsMax <= std::tuple_size_v<decltype(settings.subnets)>);
  constexpr unsigned kMappedPrefixBits = 96;
  for (const Subnet& subnet : context_->config.preload.subnets) {
    const bool is_ipv6 = subnet.address.family() == AF_INET6;
    settings.has_ipv6_subnet |= is_ipv6;
    settings.subnets.at(settings.subnet_count++) = {
        ipv6_host_of(subnet.address), subnet.prefix_bits + (is_ipv6 ? 0 : kMappedPrefixBits)};
  }
}

// Paths that have worked once stay fit: a device that is down now is an outage to ride out.
const std::string& Setup::find_obstacle(const Address& local, TimePoint now) {
  if (!problem_.empty()) return problem_;
  Obstacle& obstacle = obstacles_[local.host()];
  if (now < obstacle.check_again_at) return obstacle.reason;
  const Result<> fit = check_paths(*context_, local.with_port(0));
  if (!fit && obstacle.reason.empty()) {
    log::warning("staying on plain TCP: {}", log::printable(fit.error().message));
  }
  obstacle = fit ? Obstacle{"", kNever} : Obstacle{fit.error().message, now + 1s};
  return obstacle.reason;
}

}  // namespace dts::preload
