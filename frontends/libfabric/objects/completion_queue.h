// fi_cq_open().
#pragma once

#include <deque>

#include "frontends/libfabric/messaging/completions.h"
#include "frontends/libfabric/objects/domain.h"

namespace dts::libfabric {

// It grows as needed, whatever size was asked for. Errors keep their place among the entries.
class CompletionQueue final : public fid_cq, public Shared {
 public:
  using Handle = fid_cq;
  static int open(fid_domain* domain, fi_cq_attr* attributes, fid_cq** opened, void* context);

  Domain& domain() const { return *domain_; }
  // These two need the domain's lock.
  void push(const Completion& completion, fi_addr_t source);
  // For a failure that belongs to no context. One read returns it as its own result.
  void fail_next_read();

 private:
  struct Entry {
    fi_cq_tagged_entry entry;
    fi_addr_t source;
    std::size_t overflow;
    int error;
  };

  CompletionQueue(Domain& domain, std::size_t entry_bytes)
      : fid_cq{}, domain_(domain), entry_bytes_(entry_bytes) {}
  bool has_news() const { return !entries_.empty() || has_failed_; }
  // With no timeout it does not wait.
  ssize_t read(void* into, std::size_t count, fi_addr_t* sources, std::optional<int> timeout);
  ssize_t take(std::byte* into, std::size_t count, fi_addr_t* sources);
  ssize_t take_error(fi_cq_err_entry& into);

  Use<Domain> domain_;
  const std::size_t entry_bytes_;  // Each format is the start of the tagged one.
  std::deque<Entry> entries_;
  bool has_failed_ = false;
  bool is_signalled_ = false;
};

}  // namespace dts::libfabric
