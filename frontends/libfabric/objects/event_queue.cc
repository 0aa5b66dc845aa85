#include "frontends/libfabric/objects/event_queue.h"

#include <poll.h>

#include "frontends/libfabric/objects/fabric.h"

namespace dts::libfabric {
namespace {

// It is always empty.
struct EventQueue : fid_eq, Shared {
  using Handle = fid_eq;
  Use<Fabric> fabric;
};

}  // namespace

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** opened, void* context) {
  static fi_ops common = common_functions(close_unless_busy<EventQueue>);
  static fi_ops_eq functions{
      .size = sizeof functions,
      .read = [](auto...) -> ssize_t { return -FI_EAGAIN; },
      .readerr = [](auto...) -> ssize_t { return -FI_EAGAIN; },
      .write = kUnsupported,
      .sread = [](fid_eq*, std::uint32_t*, void*, std::size_t, int timeout,
                  std::uint64_t) -> ssize_t {
        poll(nullptr, 0, timeout);
        return -FI_EAGAIN;
      },
      .strerror = [](fid_eq*, int error, const void*, char* into,
                     std::size_t room) { return describe_error(error, into, room); }};
  if (attributes == nullptr) return -FI_EINVAL;
  if ((attributes->flags & FI_WRITE) != 0 || !is_plain_wait(attributes->wait_obj))
    return -FI_ENOSYS;
  return guarded([&] {
    *opened = new EventQueue{
        {{FI_CLASS_EQ, context, &common}, &functions}, {}, Use(object_of<Fabric>(fabric))};
    return 0;
  });
}

}  // namespace dts::libfabric
