// A reliable connection over RoCEv2.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "transports/verbs/rc_link.h"

namespace dts::transport::verbs {

// The peer's NIC acknowledges every request, so a completion shows that the request and all before
// it have arrived. Puts and gets therefore go straight to the send queue, a batch at a time. Its
// owner and its thread are as for any RcLink.
class RoceLink final : public RcLink {
 public:
  RoceLink(VerbsWorker& verbs_worker, const Port& port, Parts parts)
      : RcLink(verbs_worker, port, std::move(parts)) {}

  Result<> connect(const Address& remote, const std::vector<std::byte>& private_data,
                   OnConnectFailed on_failed) override;

  void flush() override;
  Started transfer(Direction direction, std::span<const Transfer> batch,
                   std::uint32_t key) override;
  bool test_largest_packet() override;
  bool all_acked() const override { return teardown_.is_up() && sends().idle(); }
  void set_drop_input(bool drop_input) override { teardown_.set_drop_input(drop_input); }
  bool may_have_lost_puts() const override { return may_have_lost_puts_; }

 private:
  std::string on_started(ibv_mtu mtu) override;
  void after_destroy() override;

  template <ibv_wr_opcode Opcode>
  [[gnu::noinline]] Started transfer_batch(std::span<const Transfer> batch, std::uint32_t key);
  template <ibv_wr_opcode Opcode>
  [[gnu::noinline]] Started transfer_one(const Transfer& one, std::uint32_t key);
  template <ibv_wr_opcode Opcode>
  [[gnu::noinline]] Started transfer_once_ready(const Transfer& one, std::uint32_t key);

  std::uint32_t packet_bytes_ = 0;
  bool may_have_lost_puts_ = false;
};

}  // namespace dts::transport::verbs
