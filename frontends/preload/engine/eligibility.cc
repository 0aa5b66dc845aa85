#include "frontends/preload/engine/eligibility.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/fd.h"
#include "base/interfaces.h"
#include "dts/config/preload.h"
#include "frontends/preload/stream/message.h"
#include "frontends/preload/stream/window.h"

namespace dts::preload {
namespace {

// Descriptors left free so that the sockets that are already borrowed can redial their paths.
constexpr rlim_t kSpareDescriptors = 64;

// liburing makes its system calls inline, where no wrapper sees them.
bool maps_io_uring() {
  static TimePoint checked_at;
  static bool found = false;
  if (found || Clock::now() - checked_at < std::chrono::seconds(1)) return found;
  checked_at = Clock::now();
  std::ifstream maps("/proc/self/maps");
  for (std::string line; !found && std::getline(maps, line);) found = line.ends_with("[io_uring]");
  return found;
}

}  // namespace

Result<std::shared_ptr<runtime::ContextImpl>> load_context() {
  auto config = Config::from_environment();
  if (!config) return config.error();
  if (auto fit = config::check_fit_for_shim(*config); !fit) return fit.error();
  if (auto ready = runtime::init_secrets(); !ready) return ready.error();
  const auto key = runtime::load_key_file(config->key_file);
  if (!key) return key.error();
  // dts must copy each message when it is posted, since the stream reuses its buffer. A whole
  // window of messages must also fit.
  config->eager_limit = kMessageBytesMax;
  config->message_buffer = std::max(config->message_buffer, 2 * kWindowBytes);
  config->queue_depth = std::max(config->queue_depth, Config{}.queue_depth);
  return std::make_shared<runtime::ContextImpl>(*config, *key);
}

bool is_in_subnets(const runtime::ContextImpl& context, const Address& peer) {
  return std::ranges::any_of(context.config.preload.subnets, [&](const Subnet& subnet) {
    return InterfaceAddress{{}, subnet.address, subnet.prefix_bits}.shares_subnet_with(peer);
  });
}

Result<> check_paths(const runtime::ContextImpl& context, const Address& local) {
  Result<> result;
  std::size_t others = 0;
  for (const PathConfig& path : context.paths) {
    if (path.transport == TransportKind::kTcp ||
        (path.transport == TransportKind::kDatagram && path.carrier == Carrier::kUdp)) {
      ++others;
      continue;
    }
    const auto found =
        context.transports.at(path.transport)->locate(runtime::spec_of(path), local.with_port(0));
    if (found) return {};
    if (result) result = Error{found.code(), "no RDMA: " + found.error().message};
  }
  return others > 1 ? Result<>() : result;
}

const char* find_obstacle() {
  if (maps_io_uring()) return "the program uses io_uring";
  rlimit limit{};
  const Fd lowest(fcntl(0, F_DUPFD_CLOEXEC, 0));
  if (!lowest || (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                  lowest.get() + kSpareDescriptors > limit.rlim_cur)) {
    return "too few descriptors are left; raise ulimit -n";
  }
  return nullptr;
}

}  // namespace dts::preload
