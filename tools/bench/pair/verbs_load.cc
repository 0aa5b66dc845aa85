// dts_load's loads on bare verbs: one RC queue pair, with nothing between a post and its
// completion; see load.h. Once connected, each end prints "ready DEVICE PORT GID_INDEX READS_MAX".
#include <rdma/rdma_cma.h>

#include <cstring>
#include <span>
#include <utility>

#include "tools/bench/pair/load.h"
#include "tools/bench/require.h"

namespace dts::bench {
namespace {

constexpr std::uint32_t kInlineBytes = 64;
constexpr std::uint32_t kReceives = 16;
constexpr std::uint32_t kSendsPerSignal = 32;

// Sent as raw bytes in rdma_cm's private data, so both ends must have the same architecture.
struct Target {
  std::uint64_t address;
  std::uint32_t key;
};

rdma_cm_id* make_endpoint(const char* host, const char* port, int flags) {
  const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* address = nullptr;
  require_call(rdma_getaddrinfo(host, port, &hints, &address) == 0, "rdma_getaddrinfo");
  rdma_cm_id* id = nullptr;
  require_call(rdma_create_ep(&id, address, nullptr, nullptr) == 0, "rdma_create_ep");
  rdma_freeaddrinfo(address);
  return id;
}

// Lives as long as the process, so it leaves its verbs handles for the exit to free.
class End {
 public:
  explicit End(rdma_cm_id* id) : id_(id), channel_(ibv_create_comp_channel(id->verbs)) {
    require_call(channel_ != nullptr, "ibv_create_comp_channel");
    cq_ = ibv_create_cq(id->verbs, 2 * kDepthMax + kReceives, nullptr, channel_, 0);
    require_call(cq_ != nullptr, "ibv_create_cq");
    ibv_qp_init_attr attributes{.send_cq = cq_,
                                .recv_cq = cq_,
                                .cap = {2 * kDepthMax, kReceives, 1, 1, kInlineBytes},
                                .qp_type = IBV_QPT_RC};
    require_call(rdma_create_qp(id, nullptr, &attributes) == 0, "rdma_create_qp");
    const ibv_mr* const region =
        ibv_reg_mr(id->qp->pd, memory_->bytes.data(), kBytesMax,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    require_call(region != nullptr, "ibv_reg_mr");
    whole_ = {reinterpret_cast<std::uintptr_t>(region->addr), kBytesMax, region->lkey};
    own_ = {whole_.addr, region->rkey};
    for (std::uint32_t i = 0; i < kReceives; ++i) post_receive();
  }

  void serve() {
    rdma_conn_param terms = parameters();
    require_call(rdma_accept(id_, &terms) == 0, "rdma_accept");
    say_ready();
    for (ServerMode mode = ServerMode::kSleep;;) {
      if (mode == ServerMode::kSleep)
        require_call(ibv_req_notify_cq(cq_, 0) == 0, "ibv_req_notify_cq");
      const auto completions = poll();
      if (completions.empty() && mode == ServerMode::kSleep) sleep();
      for (const ibv_wc& completion : completions) {
        if (completion.opcode != IBV_WC_RECV) continue;
        if (completion.byte_len == 1) mode = static_cast<ServerMode>(memory_->bytes[0]);
        send(completion.byte_len);
        post_receive();
      }
    }
  }

  void connect() {
    rdma_conn_param terms = parameters();
    require_call(rdma_connect(id_, &terms) == 0, "rdma_connect");
    std::memcpy(&remote_, id_->event->param.conn.private_data, sizeof(remote_));
    say_ready();
  }

  double measure(const Request& request) {
    if (request.verb == Verb::kSend) throw std::invalid_argument("bare sends are only echoed");
    const bool echoes = request.verb == Verb::kEcho;
    if (echoes) set_server_mode(ServerMode::kEcho);
    request_ = request;
    piece_ = {whole_.addr, static_cast<std::uint32_t>(request.size), whole_.lkey};
    const bool writes = request.verb == Verb::kWrite;
    work_ = {.sg_list = &piece_,
             .num_sge = 1,
             .opcode = writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
             .send_flags = IBV_SEND_SIGNALED | (writes ? inline_flag(request.size) : 0),
             .wr = {.rdma = {remote_.address, remote_.key}}};
    const double each = nanoseconds_each(*this, request);
    if (echoes) set_server_mode(ServerMode::kSleep);
    return each;
  }

  void post(std::size_t count) {
    if (request_.verb == Verb::kEcho) return ask(request_.size);
    while (count-- > 0) post_send(work_);
  }
  std::size_t reap() {
    return std::ranges::count_if(poll(), [](const ibv_wc& c) { return c.opcode != IBV_WC_SEND; });
  }

 private:
  static unsigned inline_flag(std::size_t size) {
    return size <= kInlineBytes ? IBV_SEND_INLINE : 0;
  }

  rdma_conn_param parameters() const {
    return {.private_data = &own_,
            .private_data_len = sizeof(own_),
            .responder_resources = RDMA_MAX_RESP_RES,
            .initiator_depth = RDMA_MAX_INIT_DEPTH,
            .retry_count = 6,
            .rnr_retry_count = 6};
  }

  void say_ready() const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr unused{};
    require_call(
        ibv_query_qp(id_->qp, &attributes, IBV_QP_AV | IBV_QP_MAX_QP_RD_ATOMIC, &unused) == 0,
        "ibv_query_qp");
    say(std::string("ready ") + ibv_get_device_name(id_->verbs->device) + ' ' +
        std::to_string(id_->port_num) + ' ' + std::to_string(attributes.ah_attr.grh.sgid_index) +
        ' ' + std::to_string(attributes.max_rd_atomic));
  }

  void post_send(ibv_send_wr& work) {
    ibv_send_wr* refused = nullptr;
    require_call(ibv_post_send(id_->qp, &work, &refused) == 0, "ibv_post_send");
  }

  void post_receive() {
    ibv_recv_wr work{.sg_list = &whole_, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require_call(ibv_post_recv(id_->qp, &work, &refused) == 0, "ibv_post_recv");
  }

  void send(std::size_t size) {
    ibv_sge piece{whole_.addr, static_cast<std::uint32_t>(size), whole_.lkey};
    const unsigned signal = ++sends_ % kSendsPerSignal == 0 ? IBV_SEND_SIGNALED : 0;
    ibv_send_wr work{.sg_list = &piece,
                     .num_sge = 1,
                     .opcode = IBV_WR_SEND,
                     .send_flags = signal | inline_flag(size)};
    post_send(work);
  }

  // Posts the next receive after the send, so that this overlaps with the message's flight.
  void ask(std::size_t size) {
    send(size);
    if (std::exchange(has_asked_, true)) post_receive();
  }

  void set_server_mode(ServerMode mode) {
    memory_->bytes[0] = static_cast<std::byte>(mode);
    ask(1);
    while (reap() == 0) continue;
  }

  std::span<const ibv_wc> poll() {
    const int count = ibv_poll_cq(cq_, static_cast<int>(completions_.size()), completions_.data());
    require_call(count >= 0, "ibv_poll_cq");
    const std::span<const ibv_wc> taken(completions_.data(), count);
    for (const ibv_wc& completion : taken) {
      if (completion.status != IBV_WC_SUCCESS) {
        throw std::runtime_error(ibv_wc_status_str(completion.status));
      }
    }
    return taken;
  }

  void sleep() {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    require_call(ibv_get_cq_event(channel_, &cq, &context) == 0, "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
  }

  rdma_cm_id* id_;
  ibv_comp_channel* channel_;
  ibv_cq* cq_ = nullptr;
  std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
  ibv_sge whole_{};
  Target own_{};
  Target remote_{};
  Request request_;
  ibv_sge piece_{};
  ibv_send_wr work_{};
  std::uint32_t sends_ = 0;
  bool has_asked_ = false;
  std::array<ibv_wc, 16> completions_{};
};

void serve(const char* host) {
  rdma_cm_id* const listener = make_endpoint(host, "0", RAI_PASSIVE);
  require_call(rdma_listen(listener, 1) == 0, "rdma_listen");
  say("listening " + std::to_string(ntohs(rdma_get_src_port(listener))));
  rdma_cm_id* id = nullptr;
  require_call(rdma_get_request(listener, &id) == 0, "rdma_get_request");
  End(id).serve();
}

void connect(const char* host, const char* port) {
  End end(make_endpoint(host, port, 0));
  end.connect();
  for (std::string line; std::getline(std::cin, line);) {
    say("took " + std::to_string(end.measure(parse_request(line))));
  }
}

}  // namespace
}  // namespace dts::bench

int main(int argc, char** argv) {
  return dts::bench::run(argc, argv, dts::bench::serve, dts::bench::connect);
}
