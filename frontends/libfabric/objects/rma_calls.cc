#include "frontends/libfabric/objects/rma_calls.h"

#include "frontends/libfabric/objects/endpoint.h"

namespace dts::libfabric {
namespace {

using std::size_t;
using std::uint64_t;

// Where in which peer's memory.
struct Target {
  fi_addr_t peer;
  uint64_t address;
  uint64_t key;
};

uint64_t default_flags(fid_ep* ep) { return object_of<Endpoint>(ep).send_flags(); }

// `direction` is FI_WRITE or FI_READ.
ssize_t access(fid_ep* ep, uint64_t direction, const std::optional<Iov>& local,
               const Target& target, uint64_t data, uint64_t flags, void* context,
               bool is_silent = false) {
  if (!local) return -FI_EINVAL;
  const bool writes = direction == FI_WRITE;
  return object_of<Endpoint>(ep).transmit(
      {.header = {.kind = writes ? Header::Kind::kWrite : Header::Kind::kRead,
                  .size = local->size(),
                  .data = data,
                  .key = target.key,
                  .address = target.address},
       .source = writes ? *local : Iov(),
       .result = writes ? Iov() : *local,
       .to = target.peer,
       .kind = FI_RMA | direction,
       .flags = flags,
       .context = context,
       .is_silent = is_silent});
}

template <uint64_t Direction, typename Memory>
ssize_t access_one(fid_ep* ep, Memory* memory, size_t size, void* /*descriptor*/, fi_addr_t peer,
                   uint64_t address, uint64_t key, void* context) {
  return access(ep, Direction, Iov(memory, size), {peer, address, key}, 0, default_flags(ep),
                context);
}

template <uint64_t Direction>
ssize_t access_list(fid_ep* ep, const iovec* list, void** /*descriptors*/, size_t count,
                    fi_addr_t peer, uint64_t address, uint64_t key, void* context) {
  return access(ep, Direction, iov_of(list, count), {peer, address, key}, 0, default_flags(ep),
                context);
}

template <uint64_t Direction>
ssize_t access_message(fid_ep* ep, const fi_msg_rma* m, uint64_t flags) {
  const std::optional<Iov> local = iov_of(m->msg_iov, m->iov_count);
  if (!local || m->rma_iov_count != 1 || m->rma_iov->len < local->size()) return -FI_EINVAL;
  return access(ep, Direction, local, {m->addr, m->rma_iov->addr, m->rma_iov->key}, m->data, flags,
                m->context);
}

}  // namespace

fi_ops_rma rma_functions{.size = sizeof(fi_ops_rma),
                         .read = access_one<FI_READ, void>,
                         .readv = access_list<FI_READ>,
                         .readmsg = access_message<FI_READ>,
                         .write = access_one<FI_WRITE, const void>,
                         .writev = access_list<FI_WRITE>,
                         .writemsg = access_message<FI_WRITE>,
                         .inject =
                             [](fid_ep* ep, const void* from, size_t size, fi_addr_t peer,
                                uint64_t address, uint64_t key) {
                               return access(ep, FI_WRITE, Iov(from, size), {peer, address, key}, 0,
                                             FI_INJECT, nullptr, true);
                             },
                         .writedata =
                             [](fid_ep* ep, const void* from, size_t size, void*, uint64_t data,
                                fi_addr_t peer, uint64_t address, uint64_t key, void* context) {
                               return access(ep, FI_WRITE, Iov(from, size), {peer, address, key},
                                             data, default_flags(ep) | FI_REMOTE_CQ_DATA, context);
                             },
                         .injectdata =
                             [](fid_ep* ep, const void* from, size_t size, uint64_t data,
                                fi_addr_t peer, uint64_t address, uint64_t key) {
                               return access(ep, FI_WRITE, Iov(from, size), {peer, address, key},
                                             data, FI_INJECT | FI_REMOTE_CQ_DATA, nullptr, true);
                             }};

}  // namespace dts::libfabric
