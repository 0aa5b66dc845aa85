// Stands in for the libraries' functions, and for the provider's in each context.
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <type_traits>

#include "tests/lab/verbs_faults/state.h"

namespace dts::verbs_faults {
namespace {

// Whether this thread is inside a library, whose own calls pass untouched.
thread_local bool nested = false;

void* look_up(const char* name) {
  // Its handle also reaches libibverbs.
  static void* const library = dlopen("librdmacm.so.1", RTLD_NOW);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol != nullptr) return symbol;
  std::fprintf(stderr, "verbs_faults: cannot find %s\n", name);
  std::abort();
}

template <typename Function>
struct Real {
  const char* name;

  template <typename... Args>
  auto operator()(Args... args) const {
    struct Nesting {
      bool before = std::exchange(nested, true);
      ~Nesting() { nested = before; }
    } nesting;
    return reinterpret_cast<Function*>(look_up(name))(args...);
  }
};
#define REAL(function) \
  Real<decltype(function)> { #function }

// Counts a set-up call. If it must fail, sets errno.
bool fails(const char* name) {
  if (nested) return false;
  const Locked state;
  ++state->calls;
  if (state->calls_until_fault == 0 || --state->calls_until_fault != 0) return false;
  state->failed_call = name;
  errno = state->error_number;
  return true;
}

bool refuses(Teardown call) {
  const Locked state;
  if (nested || state->refused != call) return false;
  ++state->refusals;
  return true;
}

bool holds_registration(std::size_t size) {
  const Locked state;
  return state->held_bytes_min != 0 && size >= state->held_bytes_min;
}

void insist(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "verbs_faults: %s\n", rule);
  std::abort();
}

bool is_mapped(std::uint64_t address) {
  return msync(reinterpret_cast<void*>(address - address % getpagesize()), 1, MS_ASYNC) == 0;
}

void count(int Objects::*kind, int change) {
  if (!nested) Locked()->live.*kind += change;
}

template <typename Function, typename... Args>
auto create(int Objects::*kind, Real<Function> real, Args... args) {
  auto* object = fails(real.name) ? nullptr : real(args...);
  if (object != nullptr) count(kind, 1);
  return object;
}

template <typename Function, typename Object>
int destroy(int Objects::*kind, Real<Function> real, Object* object) {
  const int status = real(object);
  if (status == 0) count(kind, -1);
  return status;
}

template <typename Function, typename... Args>
int verb(Real<Function> real, Args... args) {
  return fails(real.name) ? errno : real(args...);
}

template <typename Function, typename... Args>
int cm(Real<Function> real, Args... args) {
  return fails(real.name) ? -1 : real(args...);
}

State::Provider& place_of(const Locked& state, const ibv_context* context) {
  return state->providers.at(
      std::ranges::find(state->providers, context, &State::Provider::context) -
      state->providers.begin());
}

ibv_context_ops provider(const ibv_context* context) { return place_of(Locked(), context).ops; }

int poll_cq(ibv_cq* cq, int size, ibv_wc* completions) {
  const int polled = provider(cq->context).poll_cq(cq, size, completions);
  const Locked state;
  if (state->broken_cqs.contains(cq)) return -1;
  if (polled <= 0) return polled;
  if (long& left = state->completions_until_break; left != 0) {
    left = std::max(left - polled, 0L);
    if (left == 0) {
      state->broken_cqs.insert(cq);
      ++state->breaks;
      return -1;
    }
  }
  const auto is_hidden = [&](const ibv_wc& completion) {
    if (completion.status == IBV_WC_WR_FLUSH_ERR && state->withholds_flushes) {
      ++state->withheld;
      return true;
    }
    const bool is_receive = completion.status == IBV_WC_SUCCESS && completion.opcode == IBV_WC_RECV;
    state->posts.receives_waiting -= is_receive;
    if (!is_receive || state->receives_to_lose == 0) return false;
    --state->receives_to_lose;
    return true;
  };
  return static_cast<int>(std::remove_if(completions, completions + polled, is_hidden) -
                          completions);
}

void count_posts(const ibv_send_wr* work) {
  const Locked state;
  ++state->posts.doorbells;
  for (; work != nullptr; work = work->next) state->posts.sends += work->opcode == IBV_WR_SEND;
}

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** refused) {
  if (first->opcode == IBV_WR_SEND) {
    const auto corruption = std::exchange(Locked()->corruption, std::nullopt);
    if (corruption && corruption->first < first->sg_list->length) {
      reinterpret_cast<std::uint8_t*>(first->sg_list->addr)[corruption->first] = corruption->second;
    }
    ibv_send_wr copy = *first;
    copy.next = nullptr;
    copy.send_flags &= ~IBV_SEND_SIGNALED;
    const int repeats = std::exchange(Locked()->send_repeats, 0);
    for (int i = 0; i < repeats; ++i) provider(qp->context).post_send(qp, &copy, refused);
  }
  count_posts(first);
  return provider(qp->context).post_send(qp, first, refused);
}

int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** refused) {
  insist(qp->state != IBV_QPS_INIT || is_mapped(first->sg_list->addr),
         "a receive buffer must be registered at its own address");
  if (qp->state == IBV_QPS_INIT && fails("ibv_post_recv")) {
    *refused = first;
    return errno;
  }
  ++Locked()->posts.receives_waiting;
  return provider(qp->context).post_recv(qp, first, refused);
}

// Only a queue's first post is part of the set-up. dts leaves the queue's context unused.
int post_srq_recv(ibv_srq* srq, ibv_recv_wr* first, ibv_recv_wr** refused) {
  if (std::exchange(srq->srq_context, srq) == nullptr) {
    insist(is_mapped(first->sg_list->addr),
           "a receive buffer must be registered at its own address");
    if (fails("ibv_post_srq_recv")) {
      *refused = first;
      return errno;
    }
  }
  ++Locked()->posts.receives_waiting;
  return provider(srq->context).post_srq_recv(srq, first, refused);
}

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* size) {
  return fails("ibv_get_device_list") ? nullptr : REAL(ibv_get_device_list)(size);
}

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = create(&Objects::contexts, REAL(ibv_open_device), device);
  if (context == nullptr || nested) return context;
  place_of(Locked(), nullptr) = {context, context->ops};
  context->ops.poll_cq = poll_cq;
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  context->ops.post_srq_recv = post_srq_recv;
  return context;
}
int ibv_close_device(ibv_context* context) {
  if (!nested) place_of(Locked(), context) = {};
  return destroy(&Objects::contexts, REAL(ibv_close_device), context);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  const int status = verb(REAL(ibv_query_device), context, attributes);
  if (Locked()->hides_srq) attributes->max_srq = 0;
  return status;
}
// NOLINTNEXTLINE(readability-identifier-naming): the library's name.
ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t size,
                             uint32_t flags, size_t entry_size) {
  if (fails("ibv_query_gid_table")) return -errno;
  return REAL(_ibv_query_gid_table)(context, entries, size, flags, entry_size);
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return create(&Objects::pds, REAL(ibv_alloc_pd), context);
}
int ibv_dealloc_pd(ibv_pd* pd) { return destroy(&Objects::pds, REAL(ibv_dealloc_pd), pd); }

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* data, size_t size, uint64_t iova, unsigned access) {
  while (holds_registration(size)) usleep(1000);
  return create(&Objects::mrs, REAL(ibv_reg_mr_iova2), pd, data, size, iova, access);
}
int ibv_dereg_mr(ibv_mr* mr) {
  return refuses(Teardown::kDeregisterMr) ? EIO : destroy(&Objects::mrs, REAL(ibv_dereg_mr), mr);
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return create(&Objects::channels, REAL(ibv_create_comp_channel), context);
}
int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return destroy(&Objects::channels, REAL(ibv_destroy_comp_channel), channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* user, ibv_comp_channel* channel,
                      int vector) {
  if (const int shrunk = Locked()->cq_entries) entries = shrunk;
  return create(&Objects::cqs, REAL(ibv_create_cq), context, entries, user, channel, vector);
}
int ibv_resize_cq(ibv_cq* cq, int entries) {
  ++Locked()->resizes;
  if (Locked()->refuses_resize) return EOPNOTSUPP;
  return REAL(ibv_resize_cq)(cq, entries);
}
int ibv_destroy_cq(ibv_cq* cq) {
  Locked()->broken_cqs.erase(cq);
  return destroy(&Objects::cqs, REAL(ibv_destroy_cq), cq);
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* attributes) {
  return create(&Objects::srqs, REAL(ibv_create_srq), pd, attributes);
}
int ibv_destroy_srq(ibv_srq* srq) { return destroy(&Objects::srqs, REAL(ibv_destroy_srq), srq); }

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  insist(attributes->qp_type != IBV_QPT_RC || attributes->sq_sig_all == 0, "sq_sig_all must be 0");
  return create(&Objects::qps, REAL(ibv_create_qp), pd, attributes);
}
int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  if (attributes->qp_state == IBV_QPS_ERR) {
    return refuses(Teardown::kStopQp) ? EIO : REAL(ibv_modify_qp)(qp, attributes, mask);
  }
  return verb(REAL(ibv_modify_qp), qp, attributes, mask);
}
int ibv_destroy_qp(ibv_qp* qp) {
  return refuses(Teardown::kDestroyQp) ? EIO : destroy(&Objects::qps, REAL(ibv_destroy_qp), qp);
}

rdma_event_channel* rdma_create_event_channel() {
  return create(&Objects::channels, REAL(rdma_create_event_channel));
}
void rdma_destroy_event_channel(rdma_event_channel* channel) {
  REAL(rdma_destroy_event_channel)(channel);
  count(&Objects::channels, -1);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* user,
                   rdma_port_space space) {
  const int status = cm(REAL(rdma_create_id), channel, id, user, space);
  if (status == 0) count(&Objects::ids, 1);
  return status;
}
int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const int status = REAL(rdma_get_cm_event)(channel, event);
  if (status == 0 && (*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST) count(&Objects::ids, 1);
  return status;
}
int rdma_destroy_id(rdma_cm_id* id) { return destroy(&Objects::ids, REAL(rdma_destroy_id), id); }

int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  return cm(REAL(rdma_bind_addr), id, address);
}
int rdma_listen(rdma_cm_id* id, int backlog) { return cm(REAL(rdma_listen), id, backlog); }
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* target, int limit_ms) {
  return cm(REAL(rdma_resolve_addr), id, source, target, limit_ms);
}
int rdma_resolve_route(rdma_cm_id* id, int limit_ms) {
  return cm(REAL(rdma_resolve_route), id, limit_ms);
}
int rdma_set_option(rdma_cm_id* id, int level, int name, void* value, size_t size) {
  return cm(REAL(rdma_set_option), id, level, name, value, size);
}
int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask) {
  return cm(REAL(rdma_init_qp_attr), id, attributes, mask);
}
int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  return cm(REAL(rdma_connect), id, parameters);
}
int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  return cm(REAL(rdma_accept), id, parameters);
}
int rdma_establish(rdma_cm_id* id) { return cm(REAL(rdma_establish), id); }

}  // extern "C"
}  // namespace dts::verbs_faults
