// Stands in for librdmacm's functions.
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <algorithm>

#include "tests/lab/verbs_faults/wrapping.h"

namespace dts::verbs_faults {
namespace {

bool is_iwarp(const rdma_cm_id* id) {
  return id->verbs != nullptr && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

// Returns whether `old` was among them.
bool replace_passive_id(const rdma_cm_id* old, const rdma_cm_id* id) {
  const Locked state;
  auto* const place = std::ranges::find(state->passive_ids, old);
  if (place == state->passive_ids.end()) return false;
  *place = id;
  return true;
}

}  // namespace

extern "C" {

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
  if (status != 0 || (*event)->event != RDMA_CM_EVENT_CONNECT_REQUEST) return status;
  count(&Objects::ids, 1);
  if (is_iwarp((*event)->id)) replace_passive_id(nullptr, (*event)->id);
  return status;
}
int rdma_destroy_id(rdma_cm_id* id) {
  while (Locked()->holds_ids) usleep(1000);
  if (replace_passive_id(id, nullptr)) control("rdma_destroy_id", id->verbs);
  return destroy(&Objects::ids, REAL(rdma_destroy_id), id);
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* address) {
  return cm(REAL(rdma_bind_addr), id, address);
}
// An iWARP NIC opens and closes ports, and ends the dials that reach them, in firmware.
int rdma_listen(rdma_cm_id* id, int backlog) {
  if (is_iwarp(id)) control("rdma_listen", id->verbs);
  const int status = cm(REAL(rdma_listen), id, backlog);
  if (is_iwarp(id) && status == 0) replace_passive_id(nullptr, id);
  return status;
}
int rdma_resolve_addr(rdma_cm_id* id, sockaddr* source, sockaddr* target, int limit_ms) {
  return cm(REAL(rdma_resolve_addr), id, source, target, limit_ms);
}
int rdma_resolve_route(rdma_cm_id* id, int limit_ms) {
  return cm(REAL(rdma_resolve_route), id, limit_ms);
}
int rdma_set_option(rdma_cm_id* id, int level, int name, void* value, size_t size) {
  if (level == RDMA_OPTION_ID && name == RDMA_OPTION_ID_ACK_TIMEOUT) {
    Locked()->requests.ack_timeout = *static_cast<std::uint8_t*>(value);
    if (profile().ignores_ack_timeout) return 0;
  }
  return cm(REAL(rdma_set_option), id, level, name, value, size);
}
int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask) {
  return cm(REAL(rdma_init_qp_attr), id, attributes, mask);
}

// Each message of the handshake needs an address handle, which bnxt_re and irdma make in firmware.
int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  control("rdma_connect", id->verbs);
  return cm(REAL(rdma_connect), id, parameters);
}
int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  control("rdma_accept", id->verbs);
  return cm(REAL(rdma_accept), id, parameters);
}
int rdma_establish(rdma_cm_id* id) {
  control("rdma_establish", id->verbs);
  return cm(REAL(rdma_establish), id);
}
int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t size) {
  control("rdma_reject", id->verbs);
  return REAL(rdma_reject)(id, private_data, size);
}

}  // extern "C"
}  // namespace dts::verbs_faults
