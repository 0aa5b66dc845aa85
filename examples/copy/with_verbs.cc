// Copies the sender's standard input to the receiver's standard output, on rdma_cm and verbs.
//
// The receiver offers its buffer. The sender fills it with a one-sided write, whose immediate data
// is the length. A length of zero ends the stream.
#include <endian.h>
#include <rdma/rdma_verbs.h>

#include <array>
#include <iostream>
#include <memory>
#include <string>
#include <system_error>

namespace {

std::array<char, 64 << 10> chunk;
std::array<std::uint64_t, 2> offer;  // The receiver's address and key, big-endian.

using Endpoint = std::unique_ptr<rdma_cm_id, decltype(&rdma_destroy_ep)>;
using Region = std::unique_ptr<ibv_mr, decltype(&ibv_dereg_mr)>;

void check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

Endpoint open_endpoint(const char* ip, const char* port, int flags) {
  const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* address = nullptr;
  check(rdma_getaddrinfo(ip, port, &hints, &address) == 0, "rdma_getaddrinfo");
  const std::unique_ptr<rdma_addrinfo, decltype(&rdma_freeaddrinfo)> owner(address,
                                                                           rdma_freeaddrinfo);
  ibv_qp_init_attr queues{
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  rdma_cm_id* id = nullptr;
  check(rdma_create_ep(&id, address, nullptr, &queues) == 0, "rdma_create_ep");
  return {id, rdma_destroy_ep};
}

Region register_region(const Endpoint& id, auto& memory, unsigned access) {
  ibv_mr* region = ibv_reg_mr(id->pd, memory.data(), sizeof memory, access);
  check(region != nullptr, "ibv_reg_mr");
  return {region, ibv_dereg_mr};
}

// A receive must be in place before the peer sends.
void post_receive(const Endpoint& id, const Region& into) {
  check(rdma_post_recv(id.get(), nullptr, into->addr, into->length, into.get()) == 0,
        "rdma_post_recv");
}

// Any failure here is final: the queue pair is dead, and nobody knows what arrived.
ibv_wc await(const Endpoint& id, int (*next_completion)(rdma_cm_id*, ibv_wc*)) {
  ibv_wc completion{};
  check(next_completion(id.get(), &completion) == 1, "waiting for a completion");
  if (completion.status != IBV_WC_SUCCESS) {
    throw std::runtime_error(ibv_wc_status_str(completion.status));
  }
  return completion;
}

void run_receiver(const char* ip, const char* port) {
  const Endpoint listener = open_endpoint(ip, port, RAI_PASSIVE);
  check(rdma_listen(listener.get(), 1) == 0, "rdma_listen");
  std::cerr << "listening on " + std::string(ip) + ":" + port + "\n";
  rdma_cm_id* request = nullptr;
  check(rdma_get_request(listener.get(), &request) == 0, "rdma_get_request");
  const Endpoint id(request, rdma_destroy_ep);
  const Region region =
      register_region(id, chunk, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  const Region offer_region = register_region(id, offer, IBV_ACCESS_LOCAL_WRITE);
  offer = {htobe64(reinterpret_cast<std::uintptr_t>(chunk.data())), htobe64(region->rkey)};
  check(rdma_accept(id.get(), nullptr) == 0, "rdma_accept");

  while (true) {
    post_receive(id, region);
    check(rdma_post_send(id.get(), nullptr, offer.data(), sizeof offer, offer_region.get(), 0) == 0,
          "rdma_post_send");
    await(id, rdma_get_send_comp);
    const std::uint32_t size = be32toh(await(id, rdma_get_recv_comp).imm_data);
    if (size == 0) break;
    if (size > chunk.size()) throw std::runtime_error("the sender's length is too large");
    if (!std::cout.write(chunk.data(), size).flush()) throw std::runtime_error("cannot write");
  }
  // Wait for the sender to disconnect first, or its last write might never be acknowledged.
  rdma_cm_event* event = nullptr;
  check(rdma_get_cm_event(id->channel, &event) == 0, "rdma_get_cm_event");
  rdma_ack_cm_event(event);
}

void run_sender(const char* ip, const char* port) {
  const Endpoint id = open_endpoint(ip, port, 0);
  const Region region = register_region(id, chunk, 0);
  const Region offer_region = register_region(id, offer, IBV_ACCESS_LOCAL_WRITE);
  post_receive(id, offer_region);
  check(rdma_connect(id.get(), nullptr) == 0, "rdma_connect");

  std::uint32_t size = 0;
  do {
    await(id, rdma_get_recv_comp);
    size = std::cin.read(chunk.data(), chunk.size()).gcount();
    ibv_sge from{reinterpret_cast<std::uintptr_t>(chunk.data()), size, region->lkey};
    ibv_send_wr write{.sg_list = &from, .num_sge = size > 0, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM};
    write.imm_data = htobe32(size);
    write.wr.rdma = {be64toh(offer[0]), static_cast<std::uint32_t>(be64toh(offer[1]))};
    post_receive(id, offer_region);
    ibv_send_wr* refused = nullptr;
    errno = ibv_post_send(id->qp, &write, &refused);
    check(errno == 0, "ibv_post_send");
    await(id, rdma_get_send_comp);
  } while (size > 0);
  check(rdma_disconnect(id.get()) == 0, "rdma_disconnect");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string role = argc == 4 ? argv[1] : "";
  if (role != "send" && role != "receive") throw std::runtime_error("usage: send|receive IP PORT");
  (role == "send" ? run_sender : run_receiver)(argv[2], argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
