#include "tools/cli/doctor/gather.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "dts/admin/stats/directory.h"
#include "dts/config/paths.h"
#include "tools/cli/doctor/mpi.h"
#include "tools/cli/doctor/network.h"
#include "tools/cli/doctor/path_tester.h"
#include "tools/cli/doctor/transports.h"
#include "tools/cli/installation/installation.h"

namespace dts::doctor {
namespace {

template <typename T>
void keep(Result<T> result, T& value, Error& problem) {
  if (result) {
    value = std::move(*result);
  } else {
    problem = result.error();
  }
}

Limit limit_of(int resource) {
  static_assert(RLIM_INFINITY == Limit::kNone);
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? Limit{limit.rlim_cur, limit.rlim_max} : Limit{};
}

bool may_lock_any() {
  // The capability counts only in the first user namespace, which maps every id.
  std::uint64_t inside = 0, outside = 0, count = 0;
  if (std::ifstream("/proc/self/uid_map") >> inside >> outside >> count && count != UINT32_MAX) {
    return false;
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

void examine_key(Facts& facts) {
  const std::string& file = facts.config.key_file;
  if (file.empty()) return;
  if (const auto context = Context::create({.key_file = file}); !context) {
    facts.key_problem = context.error();
  }
  if (struct stat status{}; stat(file.c_str(), &status) == 0) {
    facts.key_mode = status.st_mode & ACCESSPERMS;
  }
}

bool is_routed(const PathConfig& path) {
  return profile_of(path).follows_routes && path.interface.empty();
}

PathFacts examine_path(const PathConfig& config, const Address& near) {
  PathFacts path{config};
  if (is_routed(config) && config.address.empty() && near.empty()) return path;
  if (auto placement = profile_of(config).place(config, near)) {
    path.placement = std::move(*placement);
  } else {
    path.problem = placement.error();
  }
  return path;
}

// Only the handshake reveals a path's address at the peer, so this reads it from the live sockets.
void trace_route(PathFacts& path, const Address& peer) {
  if (!path.placement || !is_routed(path.config)) return;
  const Address& local = path.placement->local.address;
  const Address remote = path.config.address.empty() ? peer : connected_peer_of(local);
  if (const auto route = look_up_route(remote, local)) path.routed_over = route->interface;
}

void test_peer(std::span<const Address> addresses, Facts& facts) {
  auto tester = PathTester::connect(facts.config, addresses);
  const Address peer = tester ? tester->peer() : addresses.front();
  facts.peer = peer.to_string();
  for (PathFacts& path : facts.paths) trace_route(path, peer);
  if (!tester) {
    facts.peer_problem = tester.error();
    return;
  }
  const std::vector<Attempt> attempts = tester->run();
  std::optional<PathConfig> standby = dts::config::found_standby(facts.config);
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    const PathInfo& tried = tester->paths()[i];
    if (standby && tried.name == standby->name && !tried.interface.empty()) {
      standby->interface = tried.interface;
      facts.paths.push_back(examine_path(*standby, {}));
    }
    for (PathFacts& path : facts.paths) {
      if (path.config.name == tried.name) path.attempt = attempts[i];
    }
  }
}

}  // namespace

Facts gather(const std::string& config_file, const Result<Config>& config,
             std::span<const Address> peer) {
  Facts facts{.config_file = config_file};
  keep(config, facts.config, facts.config_problem);
  keep(list_interfaces(), facts.interfaces, facts.interfaces_problem);
  for (const NetworkInterface& nic : facts.interfaces) {
    facts.ipv4[nic.name] = read_ipv4_settings(nic.name);
  }
  keep(stats::run_directory(), facts.run_directory, facts.run_directory_problem);
  facts.rdma = transport::verbs::take_inventory();
  facts.memlock = limit_of(RLIMIT_MEMLOCK);
  facts.may_lock_any = may_lock_any();
  facts.descriptors = limit_of(RLIMIT_NOFILE);
  examine_key(facts);
  facts.mpi = find_mpi_libraries();
  facts.has_provider = cli::find_provider().has_value();

  const Address near =
      look_up_route(peer.empty() ? Address() : peer.front(), {}).value_or(KernelRoute{}).source;
  for (const PathConfig& path : dts::config::effective_paths(facts.config)) {
    facts.paths.push_back(examine_path(path, near));
  }
  if (!peer.empty()) test_peer(peer, facts);
  return facts;
}

}  // namespace dts::doctor
