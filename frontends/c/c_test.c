#include "dts/c.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { kPatienceMs = 20000 };

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == DTS_OK)
#define REFUSED(call, words) CHECK((call) == DTS_INVALID_ARGUMENT && says(words))

static void check(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (latest error: %s)\n", line, text, dts_last_error());
  _exit(1);
}

static int says(const char* words) { return strstr(dts_last_error(), words) != NULL; }
static int same(const char* text, const char* wanted) { return text && !strcmp(text, wanted); }

static dts_engine* engine;
static dts_listener* listener;
static dts_connection* client;
static dts_connection* server;

static void expect_text(dts_connection* connection, const char* text) {
  dts_message* message;
  OK(dts_receive(connection, SIZE_MAX, kPatienceMs, &message));
  CHECK(dts_message_notice(message) == NULL && dts_message_size(message) == strlen(text));
  CHECK(!*text || !memcmp(dts_message_data(message), text, strlen(text)));
  dts_message_destroy(message);
}

static void messages_arrive_and_then_the_stream_ends(void) {
  dts_message* message = (dts_message*)&message;
  CHECK(dts_receive(server, SIZE_MAX, 1, &message) == DTS_TIMED_OUT && message == NULL);
  OK(dts_send(client, NULL, "hello", 5, INT64_MAX));
  OK(dts_send(client, NULL, NULL, 0, DTS_FOREVER));
  OK(dts_flush(client, kPatienceMs));
  OK(dts_close(client, kPatienceMs));
  CHECK(dts_receive(server, 4, kPatienceMs, &message) == DTS_TOO_SMALL && says("5 bytes"));
  expect_text(server, "hello");
  expect_text(server, "");
  CHECK(dts_receive(server, SIZE_MAX, DTS_FOREVER, &message) == DTS_CLOSED);
}

static void one_sided_calls_reach_a_shared_region(void) {
  uint64_t words[4] = {0}, value;
  char local[8] = "payload";
  const uint32_t notice = 7;
  dts_region *target, *source;
  dts_slice slice, part;
  dts_message* message;
  OK(dts_region_create(engine, words, sizeof words, DTS_RIGHT_ALL, &target));
  OK(dts_region_create(engine, local, sizeof local, 0, &source));
  OK(dts_region_share(target, &part));
  OK(dts_send(server, NULL, &part, sizeof part, kPatienceMs));
  OK(dts_receive(client, sizeof slice, kPatienceMs, &message));
  OK(dts_slice_decode(dts_message_data(message), dts_message_size(message), &slice));
  dts_message_destroy(message);
  OK(dts_slice_cut(&slice, 8, UINT64_MAX, &part));
  CHECK(dts_slice_size(&part, &value) == DTS_OK && value == 24);

  OK(dts_write(client, source, local, 8, &part, &notice, DTS_FOREVER));
  OK(dts_receive(server, 0, kPatienceMs, &message));
  CHECK(*dts_message_notice(message) == 7 && same((char*)&words[1], "payload"));
  dts_message_destroy(message);
  OK(dts_read(client, source, local + 4, 3, &part, kPatienceMs));
  CHECK(same(local, "paylpay"));
  OK(dts_fetch_add(client, &slice, 5, kPatienceMs, NULL));
  CHECK(dts_compare_swap(client, &slice, 5, 9, kPatienceMs, &value) == DTS_OK && value == 5);
  CHECK(dts_fetch_add(client, &slice, 0, kPatienceMs, &value) == DTS_OK && value == 9);

  REFUSED(dts_write(client, source, local + 1, 8, &part, NULL, 0), "not inside");
  REFUSED(dts_send(client, source, &value, 1, 0), "not inside");
  OK(dts_slice_cut(&slice, 30, 8, &part));
  CHECK(dts_read(client, NULL, local, 8, &part, kPatienceMs) == DTS_OUT_OF_BOUNDS);
  OK(dts_region_share(source, &part));
  CHECK(dts_read(server, NULL, &value, 8, &part, kPatienceMs) == DTS_ACCESS_DENIED);
  OK(dts_region_revoke(target));
  CHECK(dts_read(client, NULL, local, 8, &slice, kPatienceMs) == DTS_REVOKED);
  dts_region_destroy(target);
  dts_region_destroy(source);
}

static void a_batch_is_tested_awaited_and_cancelled(void) {
  uint64_t words[2] = {0};
  char text[8] = "payload", got[8] = "";
  dts_region* target;
  dts_slice slice;
  dts_batch *batches[3] = {NULL}, *refused;
  dts_result result = {sizeof result};
  struct pollfd readable = {0, POLLIN};
  size_t index;
  dts_operation out[3] = {{sizeof *out, DTS_OP_WRITE, DTS_FLAG_NOTICE},
                          {sizeof *out, DTS_OP_FETCH_ADD},
                          {sizeof *out, DTS_OP_SEND, DTS_FLAG_LINKED}};
  dts_operation in[2] = {{sizeof *in, DTS_OP_RECEIVE}, {sizeof *in, DTS_OP_RECEIVE}};
  OK(dts_region_create(engine, words, sizeof words, DTS_RIGHT_ALL, &target));
  OK(dts_region_share(target, &slice));
  out[0].data = out[2].data = text;
  out[0].size = out[2].size = in[1].size = sizeof text;
  out[0].remote = out[1].remote = &slice;
  out[0].remote_offset = 8;
  out[0].operand = out[1].operand = 7;
  in[1].data = got;

  OK(dts_submit(server, in, 2, &batches[1]));
  CHECK(!dts_batch_test(batches[1]) && dts_batch_wait(batches[1], 1) == DTS_TIMED_OUT);
  REFUSED(dts_batch_result(batches[1], 0, &result), "not finished");
  OK(dts_batch_fd(batches[1], &readable.fd));
  OK(dts_submit(client, out, 3, &batches[2]));
  CHECK(poll(&readable, 1, kPatienceMs) == 1 && dts_batch_test(batches[1]));
  CHECK(dts_batch_wait_any(batches, 3, kPatienceMs, &index) == DTS_OK && index == 1);
  OK(dts_batch_wait(batches[1], 0));
  REFUSED(dts_batch_wait(batches[1], 0), "already been waited for");
  CHECK(dts_batch_wait_any(batches, 3, kPatienceMs, &index) == DTS_OK && index == 2);
  OK(dts_batch_result(batches[1], 0, &result));
  CHECK(result.status == DTS_OK && result.flags == DTS_FLAG_NOTICE && result.value == 7);
  CHECK(same(got, text) && same((char*)&words[1], text) && words[0] == 7);

  OK(dts_submit(server, in, 2, &batches[0]));
  OK(dts_batch_cancel(batches[0]));
  CHECK(dts_batch_wait(batches[0], 0) == DTS_CANCELLED);

  out[1].kind = 0;
  REFUSED(dts_submit(client, out, 3, &refused), "operation 1: kind");
  out[1].struct_size = 0;
  REFUSED(dts_submit(client, out, 3, &refused), "struct_size");
  REFUSED(dts_submit(client, out, SIZE_MAX, &refused), "over the limit");
  OK(dts_send(client, NULL, "next", 5, kPatienceMs));
  OK(dts_receive_into(server, NULL, got, sizeof got, kPatienceMs, &result));
  CHECK(refused == NULL && result.size == 5 && result.flags == 0 && same(got, "next"));
  for (index = 0; index < 3; ++index) dts_batch_destroy(batches[index]);
  dts_region_destroy(target);
}

static void a_later_versions_struct_works_unless_it_asks_for_more(void) {
  struct {
    dts_operation known;
    uint64_t later;
  } flushes[2] = {{{sizeof *flushes, DTS_OP_FLUSH}}, {{sizeof *flushes, DTS_OP_FLUSH}}};
  dts_batch* batch;
  char version[20];
  OK(dts_submit(client, &flushes->known, 2, &batch));
  OK(dts_batch_wait(batch, kPatienceMs));
  dts_batch_destroy(batch);
  flushes[1].later = 1;
  CHECK(dts_submit(client, &flushes->known, 2, &batch) == DTS_UNSUPPORTED && says(DTS_VERSION));
  snprintf(version, sizeof version, "%d.%d.%d", DTS_VERSION_MAJOR, DTS_VERSION_MINOR,
           DTS_VERSION_PATCH);
  CHECK(same(dts_version(), version));
  CHECK(DTS_VERSION_AT_LEAST(0, 1, 99) && !DTS_VERSION_AT_LEAST(DTS_VERSION_MAJOR + 1, 0, 0));
}

static void a_listener_yields_messages_and_then_the_end(void) {
  dts_connection* from;
  dts_message* message;
  CHECK(dts_listener_receive(listener, 10, 1, &from, &message) == DTS_TIMED_OUT && from == NULL);
  OK(dts_send(client, NULL, "ask", 3, kPatienceMs));
  OK(dts_listener_receive(listener, 10, kPatienceMs, &from, &message));
  CHECK(dts_message_size(message) == 3 && dts_connection_id(from) == dts_connection_id(server));
  OK(dts_send(from, NULL, "answer", 6, kPatienceMs));
  dts_message_destroy(message);
  dts_connection_destroy(from);
  expect_text(client, "answer");
  OK(dts_close(client, kPatienceMs));
  CHECK(dts_listener_receive(listener, 10, kPatienceMs, &from, &message) == DTS_CLOSED);
  CHECK(from != NULL && message == NULL);
  dts_connection_destroy(from);
}

static void a_port_is_shared_only_on_request(void) {
  const dts_listen_options options = {sizeof options, 1};
  dts_engine* other;
  dts_listener *first, *second;
  OK(dts_engine_create_from_yaml("", &other));
  OK(dts_listen_with(engine, "127.0.0.1:0", &options, &first));
  CHECK(dts_listen(other, dts_listener_address(first), &second) != DTS_OK);
  OK(dts_listen_with(other, dts_listener_address(first), &options, &second));
  dts_listener_destroy(first);
  dts_listener_destroy(second);
  dts_engine_destroy(other);
}

static dts_interrupter* interrupter;
static void on_alarm(int number) {
  (void)number;
  dts_interrupt(interrupter);
}

static void a_signal_handler_interrupts_a_call(void) {
  dts_message* message;
  OK(dts_interrupter_create(&interrupter));
  signal(SIGALRM, on_alarm);
  raise(SIGALRM);
  CHECK(dts_receive(server, 10, DTS_FOREVER, &message) == DTS_INTERRUPTED && says("interrupted"));
  OK(dts_send(client, NULL, "after", 5, kPatienceMs));
  expect_text(server, "after");
  dts_interrupter_destroy(interrupter);
}

static void a_connect_goes_on_to_the_next_address(void) {
  dts_listener* closed = NULL;
  dts_connection* connection = NULL;
  char both[100];
  OK(dts_listen(engine, "127.0.0.1:0", &closed));
  OK(dts_listener_close(closed));
  snprintf(both, sizeof both, "%s, %s", dts_listener_address(closed),
           dts_listener_address(listener));
  OK(dts_connect(engine, both, kPatienceMs, &connection));
  dts_connection_destroy(connection);
  dts_listener_destroy(closed);
}

static void a_pin_shows_in_the_info(void) {
  const struct timespec pause = {0, 1000000};
  dts_info* info = NULL;
  CHECK(dts_pin(client, "c") == DTS_INVALID_ARGUMENT);
  OK(dts_pin(client, "b"));
  for (int tries = 0; tries < kPatienceMs && dts_info_switch_count(info) == 0; ++tries) {
    nanosleep(&pause, NULL);
    dts_info_destroy(info);
    OK(dts_info_create(client, &info));
  }
  CHECK(same(dts_info_path(info), "b") && same(dts_info_state(info), "running"));
  CHECK(same(dts_info_peer(info), dts_listener_address(listener)) && *dts_info_reason(info));
  CHECK(dts_info_path_count(info) == 2 && same(dts_info_path_name(info, 1), "b"));
  CHECK(same(dts_info_path_transport(info, 1), "tcp") && dts_info_path_name(info, 2) == NULL);
  CHECK(same(dts_info_path_state(info, 1), "active"));
  CHECK(dts_info_is_protected(info) == same(dts_info_path_state(info, 0), "standby"));
  dts_info_destroy(info);
}

static void* wait_in_vain(void* unused) {
  dts_message* message;
  dts_connection* connection;
  CHECK(same(dts_last_error(), ""));
  CHECK(dts_receive(client, 1, DTS_FOREVER, &message) == DTS_ABORTED);
  CHECK(dts_accept(listener, DTS_FOREVER, &connection) == DTS_CLOSED);
  return unused;
}

static void another_thread_can_end_a_wait_and_has_its_own_error(void) {
  pthread_t waiter;
  REFUSED(dts_pin(client, NULL), "path is NULL");
  CHECK(pthread_create(&waiter, NULL, wait_in_vain, NULL) == 0);
  OK(dts_abort(client));
  OK(dts_listener_close(listener));
  CHECK(pthread_join(waiter, NULL) == 0 && says("path is NULL"));
}

static void* adopt_and_greet(void* socket) {
  dts_connection* connection;
  OK(dts_adopt(engine, *(int*)socket, DTS_ROLE_CONNECTING, kPatienceMs, &connection));
  OK(dts_send(connection, NULL, "adopted", 7, kPatienceMs));
  dts_connection_destroy(connection);
  return NULL;
}

static void sockets_are_adopted_or_else_closed(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr* name = (struct sockaddr*)&address;
  socklen_t size = sizeof address;
  int listening = socket(AF_INET, SOCK_STREAM, 0), dialled = socket(AF_INET, SOCK_STREAM, 0);
  pthread_t other;
  dts_connection* adopted;
  CHECK(!bind(listening, name, size) && !listen(listening, 1) &&
        !getsockname(listening, name, &size));
  CHECK(!connect(dialled, name, size) && !pthread_create(&other, NULL, adopt_and_greet, &dialled));
  OK(dts_adopt(engine, accept(listening, NULL, NULL), DTS_ROLE_ACCEPTING, kPatienceMs, &adopted));
  expect_text(adopted, "adopted");
  CHECK(pthread_join(other, NULL) == 0);
  dts_connection_destroy(adopted);

  /* Far above the numbers that the engine's thread may be given meanwhile. */
  dialled = fcntl(listening, F_DUPFD, 500);
  REFUSED(dts_adopt(engine, dialled, 2, 0, &adopted), "role");
  CHECK(dialled >= 0 && fcntl(dialled, F_GETFD) == -1 && close(listening) == 0);
}

static void bad_arguments_are_errors(void) {
  dts_engine* no_engine = engine;
  dts_listener* no_listener;
  dts_connection* connection;
  dts_message* message;
  dts_region* region;
  dts_info* info;
  dts_slice slice = {{0}};
  char byte = 0;
  CHECK(dts_engine_create_from_yaml("pahts: []", &no_engine) == DTS_BAD_CONFIG && says("pahts"));
  CHECK(no_engine == NULL && dts_engine_create("missing.yaml", &no_engine) != DTS_OK);
  CHECK(says("missing.yaml"));
  REFUSED(dts_engine_create(NULL, NULL), "NULL");
  REFUSED(dts_engine_create_from_yaml(NULL, &no_engine), "yaml is NULL");
  REFUSED(dts_listen(NULL, "127.0.0.1:0", &no_listener), "engine is NULL");
  REFUSED(dts_listen(engine, NULL, &no_listener), "address is NULL");
  REFUSED(dts_accept(NULL, 0, &connection), "listener is NULL");
  REFUSED(dts_listener_close(NULL), "listener is NULL");
  REFUSED(dts_connect(engine, "no port", 0, &connection), "no port");
  REFUSED(dts_adopt(engine, -1, DTS_ROLE_ACCEPTING, 0, &connection), "socket");
  REFUSED(dts_send(NULL, NULL, &byte, 1, 0), "connection is NULL");
  REFUSED(dts_send(client, NULL, NULL, 1, 0), "data is NULL");
  REFUSED(dts_send(client, NULL, &byte, SIZE_MAX, kPatienceMs), "send");
  REFUSED(dts_receive(NULL, 1, 0, &message), "connection is NULL");
  REFUSED(dts_receive(client, 1, 0, NULL), "NULL");
  REFUSED(dts_write(client, NULL, &byte, 1, NULL, NULL, 0), "slice is NULL");
  REFUSED(dts_read(client, NULL, &byte, 1, &slice, 0), "not a remote slice");
  REFUSED(dts_slice_decode(&byte, 1, &slice), "1 bytes");
  REFUSED(dts_region_create(engine, NULL, 1, 0, &region), "memory");
  REFUSED(dts_region_create(engine, &byte, 1, 8, &region), "rights");
  REFUSED(dts_region_share(NULL, &slice), "region is NULL");
  REFUSED(dts_info_create(NULL, &info), "connection is NULL");
  CHECK(!dts_message_data(NULL) && !dts_message_size(NULL) && !dts_message_notice(NULL));
  CHECK(!dts_listener_address(NULL) && !dts_info_path(NULL) && !dts_info_path_state(NULL, 0));
  dts_connection_destroy(NULL);
  OK(dts_send(client, NULL, "unharmed", 8, kPatienceMs));
  expect_text(server, "unharmed");
}

static void every_error_has_its_words(void) {
  static const struct {
    int number;
    const char* words;
  } errors[] = {
      {DTS_OK, "ok"},
      {DTS_CANCELLED, "linked to a failed operation"},
      {DTS_UNSUPPORTED, "unsupported"},
      {DTS_NOT_APPLIED, "not applied"},
      {DTS_OUTCOME_UNKNOWN, "outcome unknown"},
      {DTS_REFUSED, "refused"},
      {DTS_UNREACHABLE, "unreachable"},
      {DTS_PEER_LOST, "peer lost"},
      {DTS_WRONG_KEY, "wrong key"},
      {DTS_PROTOCOL, "protocol error"},
      {DTS_NO_PATH, "no usable path"},
      {DTS_PATH_FAILED, "path failed"},
      {DTS_REMOTE_ACCESS, "remote access error"},
      {DTS_NO_DEVICE, "no device"},
      {DTS_NO_PERMISSION, "no permission"},
      {DTS_NO_ADDRESS, "no address"},
      {DTS_EXHAUSTED, "out of resources"},
      {DTS_SYSTEM, "system error"},
      {-1, "unknown error"},
      {256, "unknown error"},
  };
  for (size_t i = 0; i < sizeof errors / sizeof *errors; ++i) {
    CHECK(same(dts_strerror(errors[i].number), errors[i].words));
  }
}

static void run(void (*test)(void)) {
  const char* yaml = "paths: [{name: a, transport: tcp}, {name: b, transport: tcp}]";
  OK(dts_engine_create_from_yaml(yaml, &engine));
  OK(dts_listen(engine, "127.0.0.1:0", &listener));
  OK(dts_connect(engine, dts_listener_address(listener), kPatienceMs, &client));
  OK(dts_accept(listener, kPatienceMs, &server));
  test();
  dts_engine_destroy(engine);
  dts_listener_destroy(listener);
  dts_connection_destroy(client);
  dts_connection_destroy(server);
}

int main(void) {
  every_error_has_its_words();
  run(messages_arrive_and_then_the_stream_ends);
  run(one_sided_calls_reach_a_shared_region);
  run(a_batch_is_tested_awaited_and_cancelled);
  run(a_later_versions_struct_works_unless_it_asks_for_more);
  run(a_listener_yields_messages_and_then_the_end);
  run(a_port_is_shared_only_on_request);
  run(a_signal_handler_interrupts_a_call);
  run(a_connect_goes_on_to_the_next_address);
  run(a_pin_shows_in_the_info);
  run(another_thread_can_end_a_wait_and_has_its_own_error);
  run(sockets_are_adopted_or_else_closed);
  run(bad_arguments_are_errors);
  return EXIT_SUCCESS;
}
