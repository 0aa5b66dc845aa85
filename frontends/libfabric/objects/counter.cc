#include "frontends/libfabric/objects/counter.h"

namespace dts::libfabric {

template <Counter::Count Which>
std::uint64_t Counter::read(fid_cntr* handle) {
  auto& self = object_of<Counter>(handle);
  self.domain_->call([&] {
    self.domain_->poll([] { return false; });
    return 0;
  });
  return self.*Which;
}

template <Counter::Count Which, bool Adds>
int Counter::change(fid_cntr* handle, std::uint64_t value) {
  auto& self = object_of<Counter>(handle);
  return self.domain_->call([&] {
    self.*Which = Adds ? self.*Which + value : value;
    self.domain_->notify();
    return 0;
  });
}

int Counter::wait(fid_cntr* handle, std::uint64_t threshold, int timeout) {
  auto& self = object_of<Counter>(handle);
  return self.domain_->call([&](progress::Lock& lock) {
    const std::uint64_t errors = self.errors_;
    const auto is_over = [&] { return self.successes_ >= threshold || self.errors_ != errors; };
    timeout == 0 ? self.domain_->poll(is_over)
                 : void(self.domain_->wait(lock, timeout_of(timeout), is_over));
    if (self.successes_ >= threshold) return 0;
    return self.errors_ != errors ? -FI_EAVAIL : -FI_ETIMEDOUT;
  });
}

int Counter::open(fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** opened, void* context) {
  static fi_ops common = common_functions(close_unless_busy<Counter>);
  static fi_ops_cntr functions{.size = sizeof functions,
                               .read = read<&Counter::successes_>,
                               .readerr = read<&Counter::errors_>,
                               .add = change<&Counter::successes_, true>,
                               .set = change<&Counter::successes_, false>,
                               .wait = wait,
                               .adderr = change<&Counter::errors_, true>,
                               .seterr = change<&Counter::errors_, false>};
  if (attributes == nullptr || attributes->flags != 0) return -FI_EINVAL;
  if (attributes->events != FI_CNTR_EVENTS_COMP || !is_plain_wait(attributes->wait_obj))
    return -FI_ENOSYS;
  return guarded([&] {
    *opened = new Counter(object_of<Domain>(domain));
    **opened = {{FI_CLASS_CNTR, context, &common}, &functions};
    return 0;
  });
}

}  // namespace dts::libfabric
