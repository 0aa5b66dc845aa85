#include "frontends/libfabric/objects/bindings.h"

namespace dts::libfabric {

int Bindings::bind(fid_t object, std::uint64_t flags) {
  switch (object != nullptr ? object->fclass : std::size_t{FI_CLASS_UNSPEC}) {
    case FI_CLASS_AV:
      if (&object_of<AddressVector>(object).domain() != &domain_) return -FI_EDOMAIN;
      if (addresses_) return -FI_EINVAL;
      addresses_.emplace(object_of<AddressVector>(object));
      return 0;
    case FI_CLASS_CQ:
      return bind_queue(object_of<CompletionQueue>(object), flags);
    case FI_CLASS_CNTR:
      return bind_counter(object_of<Counter>(object), flags);
    case FI_CLASS_EQ:
      return 0;
    default:
      return -FI_EINVAL;
  }
}

int Bindings::bind_queue(CompletionQueue& queue, std::uint64_t flags) {
  const bool sends = (flags & FI_TRANSMIT) != 0;
  const bool receives = (flags & FI_RECV) != 0;
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0) return -FI_EBADFLAGS;
  if (&queue.domain() != &domain_) return -FI_EDOMAIN;
  if ((sends && send_.queue) || (receives && receive_.queue)) return -FI_EINVAL;
  for (Side* side : {sends ? &send_ : nullptr, receives ? &receive_ : nullptr}) {
    if (side == nullptr) continue;
    side->queue.emplace(queue);
    side->is_selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
  }
  return 0;
}

int Bindings::bind_counter(Counter& counter, std::uint64_t flags) {
  if ((flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE)) != 0) return -FI_EBADFLAGS;
  if (&counter.domain() != &domain_) return -FI_EDOMAIN;
  for (std::size_t index = 0; index < kCounted.size(); ++index) {
    if ((flags & kCounted[index]) != 0 && counters_[index]) return -FI_EINVAL;
  }
  for (std::size_t index = 0; index < kCounted.size(); ++index) {
    if ((flags & kCounted[index]) != 0) counters_[index].emplace(counter);
  }
  return 0;
}

int Bindings::check() const {
  if (!addresses_) return -FI_ENOAV;
  const auto has_value = [](const auto& counter) { return counter.has_value(); };
  return send_.queue || receive_.queue || std::ranges::any_of(counters_, has_value) ? 0 : -FI_ENOCQ;
}

void Bindings::report(const Completion& completion) {
  if (is_muted_) return;
  const std::uint64_t flags = completion.entry.flags;
  for (std::size_t index = 0; index < kCounted.size(); ++index) {
    if ((flags & kCounted[index]) != 0 && counters_[index])
      (*counters_[index])->count(completion.error != 0);
  }
  const bool is_received = (flags & (FI_RECV | FI_REMOTE_WRITE)) != 0;
  const Side& side = is_received ? receive_ : send_;
  if (!side.queue || (!completion.wants_entry && completion.error == 0)) return;
  // MPI libraries follow the context of every error, so a lost inject must not become an entry.
  if (!completion.wants_entry && completion.entry.op_context == nullptr) {
    return (*side.queue)->fail_next_read();
  }
  const bool has_source = is_received && addresses_ && (caps_ & FI_SOURCE) != 0;
  (*side.queue)
      ->push(completion, has_source ? addresses().address_of(completion.source) : FI_ADDR_NOTAVAIL);
}

void Bindings::report_loss() {
  const Side& side = receive_.queue ? receive_ : send_;
  if (side.queue && !is_muted_) (*side.queue)->fail_next_read();
}

}  // namespace dts::libfabric
