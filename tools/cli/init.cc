// dts init: writes a key, and a config that describes this host's NICs.
#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/fd.h"
#include "base/interfaces.h"
#include "base/text.h"
#include "base/units.h"
#include "dts/config/default_file.h"
#include "dts/config/preload.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/text/escape.h"
#include "transports/verbs/inventory.h"

namespace dts::cli {
namespace {

namespace fs = std::filesystem;

struct Nic {
  InterfaceAddress first;  // Its best address.
  std::string rdma_port;   // Empty if it has none.
  std::string transport = "tcp";
};

// Those with RDMA come first.
std::vector<Nic> find_nics() {
  std::vector<InterfaceAddress> addresses = interface_addresses().value();
  std::ranges::stable_partition(addresses,
                                [](const auto& each) { return each.address.family() == AF_INET; });
  const transport::verbs::Inventory inventory = transport::verbs::take_inventory();
  std::vector<Nic> nics;
  for (const InterfaceAddress& each : addresses) {
    const auto is_same = [&](const Nic& nic) { return nic.first.interface == each.interface; };
    if (each.address.is_loopback() || each.address.is_link_local() ||
        std::ranges::any_of(nics, is_same))
      continue;
    Nic& nic = nics.emplace_back(Nic{each});
    for (const transport::verbs::PortListing& port : inventory.ports) {
      const auto is_on_it = [&](const auto& gid) { return gid.local.interface == each.interface; };
      if (port.supported && std::ranges::any_of(port.gids, is_on_it))
        nic = {each, port.name(), port.protocol};
    }
  }
  std::ranges::stable_partition(nics, [](const Nic& nic) { return !nic.rdma_port.empty(); });
  return nics;
}

std::string subnet_of(const InterfaceAddress& own) {
  sockaddr_in6 raw{};
  std::memcpy(&raw, own.address.data(), own.address.size());
  const std::span bytes =
      own.address.family() == AF_INET
          ? std::as_writable_bytes(std::span(&reinterpret_cast<sockaddr_in&>(raw).sin_addr, 1))
          : std::as_writable_bytes(std::span(&raw.sin6_addr, 1));
  for (std::size_t bit = own.prefix_bits; bit < 8 * bytes.size(); ++bit) {
    bytes[bit / 8] &= ~(std::byte{0x80} >> bit % 8);
  }
  return config::format_subnet(
      {Address::from_sockaddr(reinterpret_cast<sockaddr*>(&raw)), own.prefix_bits});
}

std::string config_for(const std::vector<Nic>& nics) {
  std::string text =
      R"(# Written by `dts init`. Check it with `dts doctor`. default.yaml, in share/dts, has every setting.

# Copy this key to every host that is to talk to this one.
key_file: key

# With a key and no paths, dts uses every RoCE port and the dialled address, and finds a standby on
# another NIC on whose subnet both ends have an address. It encrypts all but RoCE.
)";
  if (nics.empty()) return text + "#\n# This host had no NIC with an address.\n";
  text +=
      "#\n# To choose for yourself, remove the marks below, and give the paths the same names on "
      "every host.\n# paths:\n";
  std::string subnets;
  for (std::size_t i = 0; i < std::min(nics.size(), kPathsMax); ++i) {
    const Nic& nic = nics[i];
    const std::string name = i == 0 ? "fast" : i == 1 ? "spare" : fmt::format("spare{}", i);
    text += plain(fmt::format("#   - {{name: {}, transport: {}, interface: {}}}  # {}/{}{}", name,
                              nic.transport, config::yaml_string(nic.first.interface),
                              nic.first.address.host(), nic.first.prefix_bits,
                              nic.rdma_port.empty() ? "" : ", " + nic.rdma_port)) +
            '\n';
    subnets += (i == 0 ? "" : ", ") + config::yaml_string(subnet_of(nic.first));
  }
  return text +
         "\n# For socket programs under `dts run`: the peers whose connections are protected.\n" +
         "# preload: {subnets: [" + subnets + "]}\n";
}

std::optional<gid_t> group_of(const Arguments& arguments) {
  if (!arguments.has("group")) return std::nullopt;
  const std::string& name = arguments.text("group");
  group entry{};
  group* found = nullptr;
  std::vector<char> room(1 << 20);
  getgrnam_r(name.c_str(), &entry, room.data(), room.size(), &found);
  if (found == nullptr) throw UsageError("--group: there is no group named " + config::quote(name));
  return found->gr_gid;
}

bool is_taken(const fs::path& file) { return fs::exists(fs::symlink_status(file)); }

void write_key(const std::string& file, std::optional<gid_t> group) {
  generate_key_file(file).value();
  if (!group || (lchown(file.c_str(), -1, *group) == 0 && chmod(file.c_str(), 0640) == 0)) return;
  const Error failure = error_from_errno("cannot give " + file + " to the group", errno);
  unlink(file.c_str());
  throw Exception(failure);
}

// Empty unless a key that was kept is out of the group's reach.
std::string remark_on_kept(const std::string& file, std::optional<gid_t> group,
                           const Arguments& arguments) {
  struct stat status {};
  if (!group || (stat(file.c_str(), &status) == 0 && status.st_gid == *group &&
                 (status.st_mode & S_IRGRP) != 0))
    return "";
  return fmt::format(" The group {0} cannot read it; run `chgrp {0} {1} && chmod 640 {1}`.",
                     shell_word(arguments.text("group")), shell_word(file));
}

void write_config(const std::string& file) {
  const std::string text = config_for(find_nics());
  const Fd fd(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!fd) throw Exception(error_from_errno("cannot create " + file, errno));
  if (write_all(fd.get(), text) && fsync(fd.get()) == 0) return;
  const Error failure = error_from_errno("cannot write " + file, errno);
  unlink(file.c_str());
  throw Exception(failure);
}

int run(const Arguments& arguments) {
  const fs::path directory =
      arguments.has("DIRECTORY") ? arguments.text("DIRECTORY") : config::kHostDirectory;
  const std::optional<gid_t> group = group_of(arguments);
  umask(022);  // Every user's processes read the config.
  if (std::error_code failure; !fs::create_directories(directory, failure) && failure) {
    throw Exception(error_from_errno("cannot make " + directory.string(), failure.value()));
  }
  const std::string key = directory / "key";
  const std::string file = directory / "dts.yaml";
  const bool has_key = is_taken(key);
  const bool has_config = is_taken(file);
  if (!has_key) write_key(key, group);
  if (!has_config) write_config(file);
  const std::string readers =
      group ? "The group " + arguments.text("group") + " can read it"
            : "Only its owner can read it, and so use this config; --group admits others";
  print_result(
      plain(has_key ? "Kept " + key + '.' + remark_on_kept(key, group, arguments)
                    : "Wrote " + key + ". " + readers + '.') +
      '\n' + plain((has_config ? "Kept " : "Wrote ") + file + '.') + '\n' +
      (arguments.has("DIRECTORY") ? plain("dts reads it with DTS_CONFIG=" + file) + '\n' : "") +
      (has_key ? ""
               : "On each other host, copy the key to the same place, and then run `dts init`.\n"));
  return 0;
}

}  // namespace

Command init_command() {
  return {
      .name = "init",
      .synopsis = "[DIRECTORY] [OPTIONS]",
      .summary = "Write a key, and a commented config for this host's NICs",
      .details =
          "It writes key and dts.yaml in DIRECTORY, and keeps either one that exists. The default\n"
          "is /etc/dts, where dts finds the config by itself.",
      .operands = {"DIRECTORY"},
      .flags = {{"group", "NAME",
                 "let this group read the new key, for services that are not root"}},
      .examples = {"dts init --group storage", "dts init ~/.config/dts"},
      .run = run};
}

}  // namespace dts::cli
