#include "transports/verbs/iwarp_link.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace dts::transport::verbs {
namespace {

// A proof is added after this many bytes or a quarter of the queue, so that a long series of puts
// completes in parts and the connection never runs dry.
constexpr std::size_t kProofWeight = 256 << 10;
constexpr std::size_t kPutWeight = kProofWeight / (SendChain::kDepth / 4);
// With this many READs out, a flush leaves its puts to share the next proof.
constexpr std::uint32_t kEagerReadsMax = 2;
// siw lends TCP the pages of an unsignalled request of this size, and TCP may read them even after
// the queue pair is gone. It copies a signalled one.
constexpr std::size_t kLentBytesMin = 4096;
constexpr std::size_t kUsedKeysMax = 256;

}  // namespace

IwarpLink::IwarpLink(VerbsWorker& verbs_worker, const Port& port, Parts parts)
    : RcLink(verbs_worker, port, std::move(parts)), software_(port.device->is_siw()) {
  if (software_) sends().signal_sends_from(kLentBytesMin);
  sends().keep_room(2);  // For a proof and a goodbye.
}

IwarpLink::~IwarpLink() {
  if (connect_thread_) {
    // Destroying the queue pair could block now, so the connect thread is left to do it. Nothing
    // was posted, so no completion can reach the next holder of the slot.
    release(true);
  }
  if (teardown_.stage() == QpTeardown::Stage::kGone) return;  // It has no queue pair to post to.
  sends().close();
  before_stop();
}

Result<> IwarpLink::connect(const Address& remote, const std::vector<std::byte>& private_data,
                            OnConnectFailed on_failed) {
  auto permit = verbs_worker_.permit_connect(remote);
  if (!permit) return permit.error();
  on_connect_failed_ = std::make_shared<OnConnectFailed>(std::move(on_failed));
  const auto report = [worker_queue = verbs_worker_.worker_queue(), name = port_.device->name(),
                       weak = std::weak_ptr(on_connect_failed_)](int error_number) {
    // With no memory for the post, the dial times out.
    if_memory_allows([&] {
      worker_queue->post(
          [weak, error_number, error = call_error("rdma_connect", name, error_number)] {
            if (const auto callback = weak.lock()) (*callback)(error, error_number);
          });
    });
  };
  auto thread = ConnectThread::start({std::move(*permit), pair_, private_data, report});
  if (!thread) return thread.error();
  connect_thread_ = std::move(*thread);
  return {};
}

void IwarpLink::on_accepted(CmEvent& reply) {
  // The kernel has settled the limits on READs, and not every driver reports them.
  reply.reads_in_max = reply.reads_out_max = UINT8_MAX;
  connect_thread_.reset();
}

std::string IwarpLink::on_started(ibv_mtu /*mtu*/) {
  queues_.keep_slot();
  return fmt::format("{}, {} iWARP from {}", port_.device->port_name(port_.number),
                     software_ ? "software" : "hardware", port_.local.address.host());
}

Result<> IwarpLink::confirm() {
  if (!teardown_.is_up()) return {};  // The link reports its failure once it has a handler.
  owes_goodbye_ = true;
  sends().send_nothing();
  const int status = sends().flush();
  if (status == 0) return {};
  return call_error("ibv_post_send", port_.device->name(), std::abs(status));
}

bool IwarpLink::await_first_message(std::function<void()> then) {
  on_first_message_ = std::move(then);
  return true;
}

// Sends the goodbye. If it cannot leave at once it is lost, and the peer may take the close for a
// refusal.
void IwarpLink::before_stop() {
  if (!std::exchange(owes_goodbye_, false)) return;
  sends().send_nothing();
  sends().flush();
}

std::optional<RemoteKey> IwarpLink::remote_key(const Memory& memory) {
  std::optional<RemoteKey> key = RcLink::remote_key(memory);
  if (key && software_) {
    key->address = reinterpret_cast<std::uintptr_t>(memory.data);
    verbs_worker_.devices().registrations().note_remote_key_on_siw(memory);
  }
  return key;
}

Started IwarpLink::transfer(Direction direction, std::span<const Transfer> batch,
                            std::uint32_t key) {
  return start_each(batch, key, [&](const Segment& local, RemoteKey remote) {
    return direction == Direction::kPut ? start_put(local, remote) : start_get(local, remote);
  });
}

std::size_t IwarpLink::start_put(const Segment& local, RemoteKey remote) {
  const std::size_t taken = start_transfer(IBV_WR_RDMA_WRITE, local, remote);
  if (taken == 0) return 0;
  if (software_ && taken >= kLentBytesMin) sends().signal_last();
  unproven_weight_ += kPutWeight + taken;
  if (unproven_weight_ >= kProofWeight) read_probe();
  return taken;
}

std::size_t IwarpLink::start_get(const Segment& local, RemoteKey remote) {
  // A NIC places a READ's data as it would a peer's WRITE, so the region needs the right to be
  // written. A get into any other region is staged.
  const bool in_place =
      software_ || local.memory == nullptr || allows(local.memory->rights, Rights::kWrite);
  const std::size_t taken =
      start_transfer(IBV_WR_RDMA_READ, in_place ? local : Segment{local.data, local.size}, remote);
  if (taken == 0) return 0;
  sends().signal_last();
  note_read();
  return taken;
}

std::size_t IwarpLink::start_transfer(ibv_wr_opcode opcode, const Segment& local,
                                      RemoteKey remote) {
  std::size_t taken = 0;
  if (admits(remote.key)) {
    taken = software_ ? sends().transfer<SendQueue::Addresses::kVirtual>(opcode, local, remote)
                      : sends().transfer(opcode, local, remote);
  }
  if (taken == 0) on_refused();
  return taken;
}

// When the peer refuses a transfer, the proofs of earlier ones are lost too, and the oldest of
// those would be blamed. So the first use of a key waits until earlier transfers are done. After
// that, only a key that is revoked while in use can get another transfer blamed.
bool IwarpLink::admits(std::uint32_t key) {
  if (used_keys_.size() == kUsedKeysMax) return true;
  const auto place = std::ranges::lower_bound(used_keys_, key);
  if (place != used_keys_.end() && *place == key) return true;
  if (sends().has_unfinished_directs()) return false;
  used_keys_.insert(place, key);
  return true;
}

std::uint32_t IwarpLink::read_probe() {
  note_read();
  sends().cover_directs();
  return RcLink::read_probe();
}

void IwarpLink::note_read() {
  ++reads_out_;
  unproven_weight_ = 0;
}

void IwarpLink::flush() {
  if (unproven_weight_ != 0 && reads_out_ < kEagerReadsMax && teardown_.is_up()) read_probe();
  // The device takes no requests while the connection closes.
  if (const int status = sends().flush()) {
    teardown_.fail({Errc::kClosed,
                    call_error("ibv_post_send", port_.device->name(), std::abs(status)).message});
  }
}

void IwarpLink::on_sent(const ibv_wc& completion) {
  ibv_wc meaning = completion;
  if (completion.status != IBV_WC_SUCCESS) {
    // No status says anything about the requests before this one.
    if (completion.status == IBV_WC_REM_ACCESS_ERR) meaning.status = IBV_WC_WR_FLUSH_ERR;
    return RcLink::on_sent(meaning);
  }
  const bool answered = completion.opcode == IBV_WC_RDMA_READ;
  if (answered) --reads_out_;
  const bool all_proven = reads_out_ == 0 && unproven_weight_ == 0;
  if (!answered && !all_proven) {
    overtaker_ = completion.wr_id;
    return;
  }
  if (overtaker_ &&
      SendQueue::precedes(WorkId::number(completion.wr_id), WorkId::number(*overtaker_))) {
    if (all_proven) meaning.wr_id = *std::exchange(overtaker_, std::nullopt);
  } else {
    overtaker_.reset();
  }
  if (unproven_weight_ != 0) flush();
  RcLink::on_sent(meaning);
}

void IwarpLink::on_received(const ibv_wc& completion) {
  const bool empty = completion.status == IBV_WC_SUCCESS && completion.byte_len == 0;
  if (on_first_message_ && teardown_.is_up()) {
    ReceiveBuffer* const hello = queues_.receives().complete(completion);
    if (hello == nullptr) return on_unusual_receive(completion);
    if (const int status = queues_.receives().repost(*hello)) {
      return fail_call("ibv_post_recv", status);
    }
    if (!empty) return fail_protocol("hello");
    owes_goodbye_ = true;
    return std::exchange(on_first_message_, nullptr)();
  }
  if (!empty) return RcLink::on_received(completion);
  heard_goodbye_ = true;
  owes_goodbye_ = false;
  RcLink::on_received({.wr_id = completion.wr_id, .status = IBV_WC_WR_FLUSH_ERR});
}

// siw also reports a broken queue pair when the peer has merely closed. It always flushes the
// queues too, so the completions report the failure instead.
void IwarpLink::on_device_event(const DeviceEvent& event) {
  if (event.kind != DeviceEvent::Kind::kPairBroken || !software_) RcLink::on_device_event(event);
}

Error IwarpLink::explain(const ibv_wc& completion) const {
  if (completion.status == IBV_WC_WR_FLUSH_ERR || completion.status == IBV_WC_LOC_QP_OP_ERR) {
    return {Errc::kClosed, "the peer closed its queue pair"};
  }
  return RcLink::explain(completion);
}

// Whatever ends an iWARP connection looks at first like a close by the peer. This runs once all
// earlier completions are in, and so can tell which it was.
void IwarpLink::classify_failure(Error& failure) const {
  if (failure.code != Errc::kClosed || heard_goodbye_) return;
  if (auto fault = local_fault()) {
    failure = std::move(*fault);
  } else if (sends().has_unfinished_directs()) {
    failure = {Errc::kRemoteAccess,
               "the peer's device refused a direct access, or the connection broke during one"};
  }
}

}  // namespace dts::transport::verbs
