#include "transports/verbs/counters.h"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <fstream>
#include <memory>

namespace dts::transport::verbs {
namespace {

constexpr const char* kCongestionEventNames[] = {
    // mlx5
    "np_ecn_marked_roce_packets", "np_cnp_sent", "rp_cnp_handled", "rp_cnp_ignored",
    "out_of_sequence", "packet_seq_err", "local_ack_timeout_err", "implied_nak_seq_err",
    "roce_adp_retrans",
    // mlx5 and rxe
    "duplicate_request",
    // rxe
    "completer_retry_err", "out_of_seq_request", "rcvd_seq_err",
    // bnxt_re
    "to_retransmits", "seq_err_naks_rcvd", "oos_drop_count",
    // irdma
    "cnpSent", "cnpHandled", "cnpIgnored", "RxECNMrkd"};

// '#' stands for a priority.
constexpr std::string_view kPauseNames[] = {
    // mlx5
    "rx_prio#_pause", "tx_prio#_pause", "rx_pause_ctrl_phy", "tx_pause_ctrl_phy",
    // bnxt_en
    "rx_pause_frames", "tx_pause_frames", "rx_pfc_frames", "tx_pfc_frames",
    // ice
    "rx_priority_#_xoff.nic", "tx_priority_#_xoff.nic", "link_xoff_rx.nic", "link_xoff_tx.nic",
    // i40e
    "port.rx_priority_#_xoff_rx", "port.tx_priority_#_xoff_tx", "port.link_xoff_rx",
    "port.link_xoff_tx"};

// The kernel writes as many statistics as the interface has by then, whatever room the caller
// claims, and adding queues adds statistics. So there is always room for this many.
constexpr std::size_t kStatisticsMax = std::size_t{1} << 16;

// A request, and behind it room for the answer. Pages that are never written cost nothing.
template <typename Request>
class Reply {
 public:
  Reply(std::uint32_t command, std::size_t item_bytes)
      : words_(new std::uint64_t[(sizeof(Request) + kStatisticsMax * item_bytes) / 8 + 1]) {
    std::memset(words_.get(), 0, sizeof(Request));
    get()->cmd = command;
  }
  Request* get() { return reinterpret_cast<Request*>(words_.get()); }

 private:
  std::unique_ptr<std::uint64_t[]> words_;
};

}  // namespace

bool counts_pause_frames(std::string_view name) {
  return std::ranges::any_of(kPauseNames, [&](std::string_view pattern) {
    return std::ranges::equal(pattern, name, [](char wanted, char found) {
      return wanted == '#' ? found >= '0' && found <= '7' : wanted == found;
    });
  });
}

PortCounters::PortCounters(const std::string& directory)
    : socket_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
  for (const char* name : kCongestionEventNames) {
    Fd file(::open((directory + "/hw_counters/" + name).c_str(), O_RDONLY | O_CLOEXEC));
    if (file) congestion_events_.push_back(std::move(file));
  }
  // The first GID belongs to the port's own interface; a VLAN above it has no pause counters.
  std::ifstream(directory + "/gid_attrs/ndevs/0") >> interface_;
  find_pauses(count_statistics());
}

CongestionCounters PortCounters::read() {
  return {.congestion_events = read_congestion_events(), .pauses = read_pauses()};
}

std::uint64_t PortCounters::read_congestion_events() const {
  std::uint64_t sum = 0;
  for (const Fd& file : congestion_events_) {
    std::array<char, 32> text{};
    const ssize_t size = pread(file.get(), text.data(), text.size(), 0);
    std::uint64_t count = 0;
    if (size <= 0 || std::from_chars(text.data(), text.data() + size, count).ec != std::errc()) {
      return 0;
    }
    sum += count;
  }
  return congestion_events_.empty() ? 0 : sum + 1;
}

std::uint64_t PortCounters::read_pauses() {
  if (pauses_.empty()) return 0;
  Reply<ethtool_stats> answer(ETHTOOL_GSTATS, sizeof(std::uint64_t));
  ethtool_stats* values = answer.get();
  values->n_stats = statistics_;
  if (!ask_ethtool(values)) return 0;
  if (values->n_stats != statistics_) {
    find_pauses(count_statistics());
    return 0;
  }
  std::uint64_t sum = 0;
  for (const std::size_t index : pauses_) sum += values->data[index];
  return sum + 1;
}

void PortCounters::find_pauses(std::uint32_t statistics) {
  statistics_ = statistics;
  pauses_.clear();
  if (statistics == 0) return;
  Reply<ethtool_gstrings> answer(ETHTOOL_GSTRINGS, ETH_GSTRING_LEN);
  ethtool_gstrings* names = answer.get();
  names->string_set = ETH_SS_STATS;
  names->len = statistics;
  if (!ask_ethtool(names) || names->len != statistics) return;
  for (std::size_t i = 0; i < statistics; ++i) {
    const char* name = reinterpret_cast<const char*>(names->data) + i * ETH_GSTRING_LEN;
    if (counts_pause_frames({name, strnlen(name, ETH_GSTRING_LEN)})) pauses_.push_back(i);
  }
}

std::uint32_t PortCounters::count_statistics() const {
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  return ask_ethtool(&driver) && driver.n_stats <= kStatisticsMax ? driver.n_stats : 0;
}

bool PortCounters::ask_ethtool(void* request) const {
  if (interface_.empty()) return false;
  ifreq call{};
  interface_.copy(call.ifr_name, IFNAMSIZ - 1);
  call.ifr_data = static_cast<char*>(request);
  return ioctl(socket_.get(), SIOCETHTOOL, &call) == 0;
}

}  // namespace dts::transport::verbs
