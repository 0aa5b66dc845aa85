#include "frontends/libfabric/objects/message_calls.h"

#include "frontends/libfabric/objects/endpoint.h"

namespace dts::libfabric {
namespace {

using std::size_t;
using std::uint64_t;
using Tag = std::optional<uint64_t>;

uint64_t send_flags(fid_ep* ep) { return object_of<Endpoint>(ep).send_flags(); }
uint64_t receive_flags(fid_ep* ep) { return object_of<Endpoint>(ep).receive_flags(); }
// The default of FI_MULTI_RECV is for untagged receives.
uint64_t tagged_flags(fid_ep* ep) { return receive_flags(ep) & ~FI_MULTI_RECV; }

ssize_t send(fid_ep* ep, const std::optional<Iov>& from, fi_addr_t to, Tag tag, uint64_t data,
             uint64_t flags, void* context, bool is_silent = false) {
  if (!from) return -FI_EINVAL;
  return object_of<Endpoint>(ep).transmit(
      {.header = {.kind = Header::Kind::kMessage,
                  .flags = tag ? Header::kTagged : Header::Flag(),
                  .size = from->size(),
                  .tag = tag.value_or(0),
                  .data = data},
       .source = *from,
       .to = to,
       .kind = FI_SEND | (tag ? FI_TAGGED : FI_MSG),
       .flags = flags,
       .context = context,
       .is_silent = is_silent});
}

ssize_t inject(fid_ep* ep, const Iov& from, fi_addr_t to, Tag tag, std::optional<uint64_t> data) {
  return send(ep, from, to, tag, data.value_or(0), FI_INJECT | (data ? FI_REMOTE_CQ_DATA : 0),
              nullptr, true);
}

ssize_t receive(fid_ep* ep, const std::optional<Iov>& into, fi_addr_t from, Tag tag,
                uint64_t ignore, uint64_t flags, void* context) {
  if (!into) return -FI_EINVAL;
  return object_of<Endpoint>(ep).receive(
      {*into, from, tag.has_value(), flags, context, tag.value_or(0), ignore});
}

}  // namespace

fi_ops_msg message_functions{
    .size = sizeof(fi_ops_msg),
    .recv =
        [](fid_ep* ep, void* into, size_t size, void*, fi_addr_t from, void* context) {
          return receive(ep, Iov(into, size), from, {}, 0, receive_flags(ep), context);
        },
    .recvv =
        [](fid_ep* ep, const iovec* list, void**, size_t count, fi_addr_t from, void* context) {
          return receive(ep, iov_of(list, count), from, {}, 0, receive_flags(ep), context);
        },
    .recvmsg =
        [](fid_ep* ep, const fi_msg* m, uint64_t flags) {
          return receive(ep, iov_of(m->msg_iov, m->iov_count), m->addr, {}, 0, flags, m->context);
        },
    .send =
        [](fid_ep* ep, const void* from, size_t size, void*, fi_addr_t to, void* context) {
          return send(ep, Iov(from, size), to, {}, 0, send_flags(ep), context);
        },
    .sendv =
        [](fid_ep* ep, const iovec* list, void**, size_t count, fi_addr_t to, void* context) {
          return send(ep, iov_of(list, count), to, {}, 0, send_flags(ep), context);
        },
    .sendmsg =
        [](fid_ep* ep, const fi_msg* m, uint64_t flags) {
          return send(ep, iov_of(m->msg_iov, m->iov_count), m->addr, {}, m->data, flags,
                      m->context);
        },
    .inject =
        [](fid_ep* ep, const void* from, size_t size, fi_addr_t to) {
          return inject(ep, {from, size}, to, {}, {});
        },
    .senddata =
        [](fid_ep* ep, const void* from, size_t size, void*, uint64_t data, fi_addr_t to,
           void* context) {
          return send(ep, Iov(from, size), to, {}, data, send_flags(ep) | FI_REMOTE_CQ_DATA,
                      context);
        },
    .injectdata =
        [](fid_ep* ep, const void* from, size_t size, uint64_t data, fi_addr_t to) {
          return inject(ep, {from, size}, to, {}, data);
        }};

fi_ops_tagged tagged_functions{
    .size = sizeof(fi_ops_tagged),
    .recv =
        [](fid_ep* ep, void* into, size_t size, void*, fi_addr_t from, uint64_t tag,
           uint64_t ignore, void* context) {
          return receive(ep, Iov(into, size), from, tag, ignore, tagged_flags(ep), context);
        },
    .recvv =
        [](fid_ep* ep, const iovec* list, void**, size_t count, fi_addr_t from, uint64_t tag,
           uint64_t ignore, void* context) {
          return receive(ep, iov_of(list, count), from, tag, ignore, tagged_flags(ep), context);
        },
    .recvmsg =
        [](fid_ep* ep, const fi_msg_tagged* m, uint64_t flags) {
          return receive(ep, iov_of(m->msg_iov, m->iov_count), m->addr, m->tag, m->ignore, flags,
                         m->context);
        },
    .send =
        [](fid_ep* ep, const void* from, size_t size, void*, fi_addr_t to, uint64_t tag,
           void* context) {
          return send(ep, Iov(from, size), to, tag, 0, send_flags(ep), context);
        },
    .sendv =
        [](fid_ep* ep, const iovec* list, void**, size_t count, fi_addr_t to, uint64_t tag,
           void* context) {
          return send(ep, iov_of(list, count), to, tag, 0, send_flags(ep), context);
        },
    .sendmsg =
        [](fid_ep* ep, const fi_msg_tagged* m, uint64_t flags) {
          return send(ep, iov_of(m->msg_iov, m->iov_count), m->addr, m->tag, m->data, flags,
                      m->context);
        },
    .inject =
        [](fid_ep* ep, const void* from, size_t size, fi_addr_t to, uint64_t tag) {
          return inject(ep, {from, size}, to, tag, {});
        },
    .senddata =
        [](fid_ep* ep, const void* from, size_t size, void*, uint64_t data, fi_addr_t to,
           uint64_t tag, void* context) {
          return send(ep, Iov(from, size), to, tag, data, send_flags(ep) | FI_REMOTE_CQ_DATA,
                      context);
        },
    .injectdata =
        [](fid_ep* ep, const void* from, size_t size, uint64_t data, fi_addr_t to, uint64_t tag) {
          return inject(ep, {from, size}, to, tag, data);
        }};

}  // namespace dts::libfabric
