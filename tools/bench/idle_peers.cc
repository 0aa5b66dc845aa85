// Two processes, each with one TransportWorker, open many links between them, use each link, and
// let them fall idle. Each process prints a line of JSON with its footprint at no links, at one and
// at all of them. The suite `peers` runs this program.
//
//   idle_peers datagram|tcp|roce ADDRESS PEERS
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iostream>
#include <thread>
#include <vector>

#include "tools/bench/footprint.h"
#include "tools/bench/require.h"
#include "transports/datagram/datagram.h"
#include "transports/tcp/tcp.h"
#include "transports/verbs/roce.h"

namespace dts::bench {
namespace {

using namespace std::chrono_literals;
using namespace transport;

constexpr std::size_t kSmallBytes = 4096;
constexpr std::size_t kBulkBytes = 1 << 20;
constexpr std::size_t kBulkEvery = 100;
constexpr std::size_t kBusyMax = 16;
constexpr Duration kRest = 1s;
constexpr Duration kStuckAfter = 60s;

// One end of one link. It sends a number of bytes as frames and, if the link supports one-sided
// operations, also puts and gets the same number.
class Peer final : LinkHandler {
 public:
  void begin(std::unique_ptr<Link> link, const Memory& memory, std::size_t bytes) {
    link_ = std::move(link);
    link_->set_handler(*this);
    memory_ = &memory;
    to_send_ = to_receive_ = bytes;
    if (!link_->caps().direct) return;
    to_put_ = to_get_ = bytes;
    own_key_ = link_->remote_key(memory).value();
  }

  // Posts what the link has room for. Returns whether all of this end's traffic has finished.
  bool step() {
    if (!link_) return false;
    std::array<std::byte, 12> header;
    ByteWriter(header).put(own_key_.address, own_key_.key);
    while (to_send_ > 0) {
      const std::size_t size = std::min(to_send_, link_->caps().payload_bytes_max);
      if (!link_->send(header, {memory_->data, size})) break;
      to_send_ -= size;
    }
    if (peer_key_) {
      transfer(&Link::put, to_put_);
      transfer(&Link::get, to_get_);
    }
    link_->flush();
    return to_send_ + to_receive_ + to_put_ + to_get_ + transfers_ == 0;
  }

 private:
  void transfer(std::size_t (Link::*start)(const Segment&, RemoteKey), std::size_t& left) {
    for (; left > 0; ++transfers_) {
      const std::size_t size = (*link_.*start)({memory_->data, left, memory_}, *peer_key_);
      if (size == 0) break;
      left -= size;
    }
  }

  void on_header(ByteView header, std::size_t payload_size) override {
    peer_key_.emplace();
    ByteReader(header).get(peer_key_->address, peer_key_->key);
    arriving_ = payload_size;
  }
  ByteSpan receive_buffer(std::size_t offset) override {
    return {memory_->data + offset, arriving_ - offset};
  }
  void on_payload() override { to_receive_ -= arriving_; }
  void on_direct_done(std::size_t count) override { transfers_ -= count; }
  void on_probe_answered() override {}
  void on_writable() override {}
  void on_failed(const Error& error) override { throw Exception(error); }
  void on_fenced() override {}

  std::unique_ptr<Link> link_;
  const Memory* memory_ = nullptr;
  RemoteKey own_key_;
  std::optional<RemoteKey> peer_key_;
  std::size_t to_send_ = 0, to_receive_ = 0, to_put_ = 0, to_get_ = 0;
  std::size_t arriving_ = 0, transfers_ = 0;
};

std::unique_ptr<Transport> make_transport(const std::string& name) {
  if (name == "datagram") return make_datagram_transport(nullptr);
  if (name == "tcp") return make_tcp_transport();
  require(name == "roce", "the transport is datagram, tcp or roce");
  return make_roce_transport();
}

// One of the two processes, which polls on one thread. Its own tables are allocated before the
// first footprint, so that they do not count against the transport.
class End final : AcceptHandler {
 public:
  End(const std::string& name, const Address& host, std::size_t count, int other_process)
      : other_process_(other_process), peers_(count), dials_(count), empty_(Footprint::now()) {
    transport_ = make_transport(name);
    local_ = transport_->locate({}, host).value().front().address;
    transport_worker_ = transport_->make_worker(*reactor_);
    memory_.data = bytes_.data();
    memory_.size = bytes_.size();
    memory_.rights = Rights::kAll;
    memory_.remote_base = std::uint64_t{1} << 40;
    transport_->attach(memory_);
    while (memory_.keys_to_come != 0) std::this_thread::yield();
  }

  void run(bool accepts) {
    if (accepts) listener_ = transport_worker_->listen({}, local_, *this).value();
    remote_ = local_.with_port(barrier(accepts ? listener_->address().port() : 0));
    const Footprint one = grow_to(1);
    const Footprint all = grow_to(peers_.size());
    std::cout << R"({"end":")" << (accepts ? "accepting" : "dialling") << R"(","peers":)"
              << peers_.size();
    for (const auto& [name, each] : {std::pair{"none", empty_}, {"one", one}, {"all", all}}) {
      std::cout << ",\"" << name << R"(":{"heap":)" << each.heap << R"(,"resident":)"
                << each.resident << R"(,"pinned":)" << each.pinned << R"(,"kernel":)" << each.kernel
                << R"(,"descriptors":)" << each.descriptors << '}';
    }
    std::cout << "}\n" << std::flush;
    barrier();
  }

 private:
  Footprint grow_to(std::size_t count) {
    for (TimePoint limit = Clock::now() + kStuckAfter; begun_ < count || !busy_.empty();) {
      while (!listener_ && begun_ < count && busy_.size() < kBusyMax) dial();
      poll();
      if (std::erase_if(busy_, [this](std::size_t index) { return peers_[index].step(); }) != 0) {
        limit = reactor_->now() + kStuckAfter;
      }
      require(reactor_->now() < limit, "the links are stuck");
    }
    barrier();
    for (const TimePoint end = Clock::now() + kRest; Clock::now() < end;) poll();
    const Footprint footprint = Footprint::now();
    barrier();
    return footprint;
  }

  void dial() {
    const std::size_t index = begun_++;
    busy_.push_back(index);
    std::array<std::byte, 8> request;
    ByteWriter(request).put(std::uint64_t{index});
    const auto on_dialled = [this, index](Result<DialResult> dialled) {
      begin(index, std::move(dialled.value().link));
      dials_[index].reset();
    };
    dials_[index] = transport_worker_->dial({}, local_, remote_, request, on_dialled).value();
  }

  ConnectReply on_request(ByteView /*request*/, const Address& /*from*/) override {
    return {true, {std::byte{1}}};
  }
  void on_link(ByteView request, std::unique_ptr<Link> link, const Address& /*local*/,
               const Address& /*remote*/) override {
    std::uint64_t index = 0;
    ByteReader(request).get(index);
    begin(index, std::move(link));
    busy_.push_back(index);
    ++begun_;
  }
  void begin(std::size_t index, std::unique_ptr<Link> link) {
    peers_.at(index).begin(std::move(link), memory_,
                           index % kBulkEvery == 0 ? kBulkBytes : kSmallBytes);
  }

  void poll() {
    reactor_->update_now();
    const bool may_sleep = !transport_worker_->poll() && transport_worker_->prepare_to_sleep();
    reactor_->run_descriptors(reactor_->now() + (may_sleep ? 1ms : 0ms));
    reactor_->run_timers();
  }

  // Waits until the other process has called this too, and returns the number that it passed. The
  // links are polled meanwhile.
  std::uint16_t barrier(std::uint16_t number = 0) {
    require(write(other_process_, &number, sizeof number) > 0, "the other process has gone");
    for (const TimePoint limit = Clock::now() + kStuckAfter; Clock::now() < limit; poll()) {
      const ssize_t size = recv(other_process_, &number, sizeof number, MSG_DONTWAIT);
      require(size != 0, "the other process has gone");
      if (size > 0) return number;
    }
    throw std::runtime_error("the other process is stuck");
  }

  int other_process_;
  std::vector<std::byte> bytes_ = std::vector<std::byte>(kBulkBytes);
  Memory memory_;
  std::unique_ptr<Reactor> reactor_ = Reactor::create().value();
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<TransportWorker> transport_worker_;
  std::unique_ptr<LinkListener> listener_;
  std::vector<Peer> peers_;
  std::vector<std::unique_ptr<Dial>> dials_;
  std::vector<std::size_t> busy_;
  std::size_t begun_ = 0;
  Address local_;
  Address remote_;
  Footprint empty_;
};

[[noreturn]] void measure(const std::string& name, const Address& host, std::size_t count) {
  require(count > 1, "it takes two peers or more");
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);

  std::array<int, 2> pair{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair.data()) == 0, "cannot make a socket pair");
  const pid_t child = fork();
  require(child >= 0, "cannot fork");
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(pair[child == 0 ? 0 : 1]);
  const int other_process = pair[child == 0 ? 1 : 0];
  End end(name, host, count, other_process);
  end.run(child != 0);
  // A process that polled after the other had exited would see its links fail. So both stop polling
  // before either exits.
  char nothing = 0;
  shutdown(other_process, SHUT_WR);
  require(read(other_process, &nothing, 1) == 0, "the other process has gone");
  if (child != 0) waitpid(child, nullptr, 0);
  _exit(0);
}

}  // namespace
}  // namespace dts::bench

int main(int count, char** words) try {
  if (count != 4) throw std::invalid_argument("usage: idle_peers datagram|tcp|roce ADDRESS PEERS");
  dts::bench::measure(words[1], dts::Address::parse_host(words[2]).value(), std::stoul(words[3]));
} catch (const std::exception& failure) {
  std::cerr << "idle_peers: " << failure.what() << '\n';
  return 1;
}
