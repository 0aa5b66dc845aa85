// fi_cntr_open().
#pragma once

#include "frontends/libfabric/objects/domain.h"

namespace dts::libfabric {

class Counter final : public fid_cntr, public Shared {
 public:
  using Handle = fid_cntr;
  static int open(fid_domain* domain, fi_cntr_attr* attributes, fid_cntr** opened, void* context);

  Domain& domain() const { return *domain_; }
  // It needs the domain's lock.
  void count(bool is_error) {
    ++(is_error ? errors_ : successes_);
    domain_->notify();
  }

 private:
  using Count = std::atomic<std::uint64_t> Counter::*;

  explicit Counter(Domain& domain) : fid_cntr{}, domain_(domain) {}
  template <Count Which>
  static std::uint64_t read(fid_cntr* handle);
  template <Count Which, bool Adds>
  static int change(fid_cntr* handle, std::uint64_t value);
  static int wait(fid_cntr* handle, std::uint64_t threshold, int timeout);

  Use<Domain> domain_;
  std::atomic<std::uint64_t> successes_ = 0;
  std::atomic<std::uint64_t> errors_ = 0;
};

}  // namespace dts::libfabric
