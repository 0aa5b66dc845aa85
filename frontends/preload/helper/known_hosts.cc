#include "frontends/preload/helper/known_hosts.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "dts/admin/stats/directory.h"
#include "frontends/preload/stream/discovery.h"

namespace dts::preload::known_hosts {
namespace {

// Empty if there is no run directory. Network namespaces may share one, and reuse addresses.
std::string path_of(const Address& address) {
  const Result<std::string> directory = stats::run_directory();
  struct stat network {};
  if (!directory || stat("/proc/self/ns/net", &network) != 0) return {};
  return *directory + "/host-" + std::to_string(network.st_ino) + '-' + address.host();
}

}  // namespace

// The file has one address on each line, and the first is the source.
Host load(const Address& address) {
  Host host;
  std::ifstream file(path_of(address));
  for (std::string line; host.alternates.size() < Answer::kAlternatesMax && file >> line;) {
    const Result<Address> parsed = Address::parse_host(line);
    if (!parsed) return {};
    if (host.source.empty()) {
      host.source = *parsed;
    } else {
      host.alternates.push_back(*parsed);
    }
  }
  return host;
}

void store(const Address& address, const Host& host) {
  const std::string path = path_of(address);
  if (path.empty()) return;
  const std::string draft = path + '.' + std::to_string(getpid());
  std::ofstream file(draft);
  file << host.source.host() << '\n';
  for (const Address& alternate : host.alternates) {
    if (!alternate.same_host(address)) file << alternate.host() << '\n';
  }
  file.close();
  if (!file || std::rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
}

}  // namespace dts::preload::known_hosts
