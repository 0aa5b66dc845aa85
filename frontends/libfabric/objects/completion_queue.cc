#include "frontends/libfabric/objects/completion_queue.h"

namespace dts::libfabric {
namespace {

CompletionQueue& queue_of(fid_cq* handle) { return object_of<CompletionQueue>(handle); }

}  // namespace

int CompletionQueue::open(fid_domain* domain, fi_cq_attr* attributes, fid_cq** opened,
                          void* context) {
  static fi_ops common = common_functions(close_unless_busy<CompletionQueue>);
  static fi_ops_cq functions{
      .size = sizeof functions,
      .read = [](fid_cq* cq, void* into,
                 std::size_t count) { return queue_of(cq).read(into, count, nullptr, {}); },
      .readfrom = [](fid_cq* cq, void* into, std::size_t count,
                     fi_addr_t* sources) { return queue_of(cq).read(into, count, sources, {}); },
      .readerr =
          [](fid_cq* cq, fi_cq_err_entry* into, std::uint64_t) {
            return queue_of(cq).domain_->call([&] { return queue_of(cq).take_error(*into); });
          },
      .sread = [](fid_cq* cq, void* into, std::size_t count, const void*,
                  int timeout) { return queue_of(cq).read(into, count, nullptr, timeout); },
      .sreadfrom = [](fid_cq* cq, void* into, std::size_t count, fi_addr_t* sources, const void*,
                      int timeout) { return queue_of(cq).read(into, count, sources, timeout); },
      .signal = [](fid_cq* cq) -> int {
        return queue_of(cq).domain_->call([&] {
          queue_of(cq).is_signalled_ = true;
          queue_of(cq).domain_->notify();
          return 0;
        });
      },
      .strerror = [](fid_cq*, int error, const void*, char* into,
                     std::size_t room) { return describe_error(error, into, room); }};
  constexpr std::array kEntryBytes = {sizeof(fi_cq_entry), sizeof(fi_cq_entry),
                                      sizeof(fi_cq_msg_entry), sizeof(fi_cq_data_entry),
                                      sizeof(fi_cq_tagged_entry)};
  if (attributes == nullptr || attributes->format > FI_CQ_FORMAT_TAGGED) return -FI_EINVAL;
  if ((attributes->flags & ~FI_AFFINITY) != 0) return -FI_EBADFLAGS;
  if (!is_plain_wait(attributes->wait_obj)) return -FI_ENOSYS;
  if (attributes->format == FI_CQ_FORMAT_UNSPEC) attributes->format = FI_CQ_FORMAT_CONTEXT;
  return guarded([&] {
    *opened = new CompletionQueue(object_of<Domain>(domain), kEntryBytes[attributes->format]);
    **opened = {{FI_CLASS_CQ, context, &common}, &functions};
    return 0;
  });
}

void CompletionQueue::push(const Completion& completion, fi_addr_t source) {
  try {
    entries_.push_back({completion.entry, source, completion.overflow, completion.error});
  } catch (const std::bad_alloc&) {
    has_failed_ = true;
  }
  domain_->notify();
}

void CompletionQueue::fail_next_read() {
  has_failed_ = true;
  domain_->notify();
}

ssize_t CompletionQueue::read(void* into, std::size_t count, fi_addr_t* sources,
                              std::optional<int> timeout) {
  return domain_->call([&](progress::Lock& lock) {
    if (timeout) {
      domain_->wait(lock, timeout_of(*timeout), [this] { return has_news() || is_signalled_; });
      is_signalled_ = false;
    } else if (!has_news()) {
      domain_->poll([this] { return has_news(); });
    }
    return take(static_cast<std::byte*>(into), count, sources);
  });
}

ssize_t CompletionQueue::take(std::byte* into, std::size_t count, fi_addr_t* sources) {
  if (entries_.empty()) return std::exchange(has_failed_, false) ? -FI_EIO : -FI_EAGAIN;
  if (entries_.front().error != 0) return -FI_EAVAIL;
  std::size_t taken = 0;
  for (; taken < count && !entries_.empty() && entries_.front().error == 0; ++taken) {
    std::memcpy(into + taken * entry_bytes_, &entries_.front().entry, entry_bytes_);
    if (sources != nullptr) sources[taken] = entries_.front().source;
    entries_.pop_front();
  }
  return static_cast<ssize_t>(taken);
}

// The caller's struct may be of an older or a newer libfabric, so only the first fields are
// written.
ssize_t CompletionQueue::take_error(fi_cq_err_entry& into) {
  if (entries_.empty() || entries_.front().error == 0) return -FI_EAGAIN;
  const Entry& first = entries_.front();
  std::memcpy(&into, &first.entry, sizeof first.entry);
  into.olen = first.overflow;
  into.err = into.prov_errno = first.error;
  if (std::exchange(into.err_data_size, 0) == 0) into.err_data = nullptr;
  entries_.pop_front();
  return 1;
}

}  // namespace dts::libfabric
