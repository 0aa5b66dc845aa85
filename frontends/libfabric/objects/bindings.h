// What fi_ep_bind() has attached to an endpoint.
#pragma once

#include "frontends/libfabric/objects/address_vector.h"
#include "frontends/libfabric/objects/completion_queue.h"
#include "frontends/libfabric/objects/counter.h"

namespace dts::libfabric {

// Takes each completion to its queue and its counter. An Endpoint owns it, and calls it under the
// domain's lock.
class Bindings final : public Completions {
 public:
  Bindings(Domain& domain, std::uint64_t caps) : domain_(domain), caps_(caps) {}

  int bind(fid_t object, std::uint64_t flags);
  // Why the endpoint cannot be enabled yet, as a negated error, or else zero.
  int check() const;
  const AddressVector& addresses() const { return **addresses_; }
  bool wants_send_entry(std::uint64_t flags) const { return send_.wants_entry(flags); }
  bool wants_receive_entry(std::uint64_t flags) const { return receive_.wants_entry(flags); }
  // The application has given up its operations, and may have freed their contexts.
  void mute() { is_muted_ = true; }

  void report(const Completion& completion) override;
  void report_loss() override;

 private:
  struct Side {
    bool wants_entry(std::uint64_t flags) const {
      return !is_selective || (flags & FI_COMPLETION) != 0;
    }

    std::optional<Use<CompletionQueue>> queue;
    bool is_selective = false;
  };
  static constexpr std::array<std::uint64_t, 4> kCounted = {FI_SEND, FI_RECV, FI_READ, FI_WRITE};

  int bind_queue(CompletionQueue& queue, std::uint64_t flags);
  int bind_counter(Counter& counter, std::uint64_t flags);

  Domain& domain_;
  const std::uint64_t caps_;
  std::optional<Use<AddressVector>> addresses_;
  Side send_;
  Side receive_;
  std::array<std::optional<Use<Counter>>, kCounted.size()> counters_;
  bool is_muted_ = false;
};

}  // namespace dts::libfabric
