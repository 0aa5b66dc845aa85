/* dts for C99, and for other languages' bindings: the calls of dts/engine.h.
 *
 * A function that can fail returns DTS_OK or an error number, and dts_last_error() names the cause.
 * A failed call sets the handle that it would have made to NULL. Any thread may make any call, also
 * while others wait in theirs; only destroying a handle must not overlap a call on it. Handles may
 * be destroyed in any order, and destroying NULL does nothing. A function that only reads a handle
 * gives 0 or NULL for NULL, and what it points to lives as long as the handle.
 *
 * Once a call has returned, dts never touches its buffer, strings or slices; only a region's memory
 * and a batch's buffers stay in use. After DTS_TIMED_OUT or DTS_INTERRUPTED the connection lives
 * on, and the message says whether the operation is still pending.
 *
 * A struct that begins with `struct_size` may grow in later versions. Zero it, and set that field
 * to its sizeof, also where dts fills it in. */
#ifndef DTS_C_H_
#define DTS_C_H_

#include <stddef.h>
#include <stdint.h>

#include "dts/version.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): these are C's conventions. */

/* The numbers never change, and are those of dts::Errc. Later versions may add more. */
enum {
  DTS_OK = 0,

  /* One call failed. The connection goes on. */
  DTS_INVALID_ARGUMENT = 1,
  DTS_OUT_OF_BOUNDS = 2,
  DTS_ACCESS_DENIED = 3,
  DTS_REVOKED = 4,
  DTS_CANCELLED = 5,
  DTS_TOO_SMALL = 6,
  DTS_TIMED_OUT = 7,
  DTS_UNSUPPORTED = 8,
  DTS_INTERRUPTED = 9,

  /* The connection ended with the operation pending. */
  DTS_NOT_APPLIED = 32,
  DTS_OUTCOME_UNKNOWN = 33,

  /* A connection ended, or never began. */
  DTS_CLOSED = 64,
  DTS_ABORTED = 65,
  DTS_REFUSED = 66,
  DTS_UNREACHABLE = 67,
  DTS_PEER_LOST = 68,
  DTS_WRONG_KEY = 69,
  DTS_PROTOCOL = 70,
  DTS_NO_PATH = 71,
  DTS_PATH_FAILED = 72,
  DTS_REMOTE_ACCESS = 73,

  /* This host cannot do what was asked. */
  DTS_BAD_CONFIG = 96,
  DTS_NO_DEVICE = 97,
  DTS_NO_PERMISSION = 98,
  DTS_NO_ADDRESS = 99,
  DTS_EXHAUSTED = 100,
  DTS_SYSTEM = 101
};

enum { DTS_FOREVER = -1 }; /* As `timeout_ms`, like any negative number. */
enum { DTS_ROLE_CONNECTING = 0, DTS_ROLE_ACCEPTING = 1 };
enum { DTS_RIGHT_READ = 1, DTS_RIGHT_WRITE = 2, DTS_RIGHT_ATOMIC = 4, DTS_RIGHT_ALL = 7 };
enum { DTS_MEMORY_HOST = 0, DTS_MEMORY_CUDA = 1 };
enum { DTS_SLICE_BYTES = 34 };

typedef struct dts_engine dts_engine;
typedef struct dts_listener dts_listener;
typedef struct dts_connection dts_connection;
typedef struct dts_message dts_message;
typedef struct dts_region dts_region;
typedef struct dts_info dts_info;
typedef struct dts_batch dts_batch;
typedef struct dts_interrupter dts_interrupter;

/* Names part of a peer's region. Send it as it is: these are the bytes of RemoteSlice::encode(). */
typedef struct dts_slice {
  unsigned char bytes[DTS_SLICE_BYTES];
} dts_slice;

typedef struct dts_listen_options {
  size_t struct_size;
  int shared; /* Other engines of this process may listen on the address, if they set this too. */
} dts_listen_options;

enum {
  DTS_OP_SEND = 1,
  DTS_OP_RECEIVE = 2,
  DTS_OP_WRITE = 3,
  DTS_OP_READ = 4,
  DTS_OP_FETCH_ADD = 5,
  DTS_OP_COMPARE_SWAP = 6,
  DTS_OP_FLUSH = 7,
  DTS_OP_CLOSE = 8
};
enum {
  DTS_FLAG_FENCE = 1,  /* It starts only when every earlier read has its data. */
  DTS_FLAG_LINKED = 2, /* It fails with DTS_CANCELLED if the operation before it failed. */
  DTS_FLAG_NOTICE = 4  /* A write carries a notice, or a receive has taken one. */
};

/* One operation of a batch. A kind ignores the fields that its blocking call lacks. */
typedef struct dts_operation {
  size_t struct_size;
  int kind;
  unsigned flags;
  const dts_region* local;
  void* data;
  size_t size;
  const dts_slice* remote;
  uint64_t remote_offset; /* Into the slice. */
  uint64_t operand;       /* The addend, the desired value or the notice. */
  uint64_t expected;
} dts_operation;

typedef struct dts_result {
  size_t struct_size;
  int status;
  unsigned flags;
  size_t size;    /* Bytes moved. In a batch, with DTS_TOO_SMALL, the size of the message. */
  uint64_t value; /* The word before an atomic, or the notice. */
} dts_result;

/* NOLINTEND(readability-identifier-naming) */

/* DTS_VERSION, as the library that is running has it. */
const char* dts_version(void);
/* A few constant words, such as "out of bounds". */
const char* dts_strerror(int error);
/* The cause of this thread's latest failed call, until its next one. Never NULL. */
const char* dts_last_error(void);

/* An engine is a context and the thread that serves its connections. In a forked child, calls
 * on inherited handles fail with DTS_UNSUPPORTED, and destroying them is harmless.
 * With NULL for `config_file` it takes DTS_CONFIG's file, /etc/dts/dts.yaml or the defaults. */
int dts_engine_create(const char* config_file, dts_engine** engine);
int dts_engine_create_from_yaml(const char* yaml, dts_engine** engine);
void dts_engine_destroy(dts_engine* engine);

/* An address is "host:port", "[v6]:port" or ":port". */
int dts_listen(dts_engine* engine, const char* address, dts_listener** listener);
/* `options` may be NULL. */
int dts_listen_with(dts_engine* engine, const char* address, const dts_listen_options* options,
                    dts_listener** listener);
const char* dts_listener_address(const dts_listener* listener); /* With the port that was picked. */
int dts_accept(dts_listener* listener, int64_t timeout_ms, dts_connection** connection);
/* The next message or notice from any of the listener's connections, accepted or not, and a new
 * handle of that connection. If it fails and yet sets `connection`, the error is that connection's,
 * as from dts_receive(), and the listener is done with it. Destroy the handle either way. */
int dts_listener_receive(dts_listener* listener, size_t bytes_max, int64_t timeout_ms,
                         dts_connection** connection, dts_message** message);
int dts_listener_close(dts_listener* listener); /* Makes those two fail with DTS_CLOSED. */
void dts_listener_destroy(dts_listener* listener);

/* `address` may list several, with commas between. They, and every address of each name, are tried
 * in order, 250 ms apart, until one answers. */
int dts_connect(dts_engine* engine, const char* address, int64_t timeout_ms,
                dts_connection** connection);
/* Takes over a connected TCP socket with no unread bytes, and closes it even on failure. The peer
 * must adopt its end, in the other role. */
int dts_adopt(dts_engine* engine, int socket, int role, int64_t timeout_ms,
              dts_connection** connection);
/* Returns once the peer's library holds everything sent before. */
int dts_flush(dts_connection* connection, int64_t timeout_ms);
/* A flush that then ends the connection both ways. */
int dts_close(dts_connection* connection, int64_t timeout_ms);
/* Needs no peer, and fails the calls that wait. */
int dts_abort(dts_connection* connection);
/* The same for every handle of one connection, and never used twice within an engine. */
uint64_t dts_connection_id(const dts_connection* connection);
/* Closes, if this is the last handle and no listener keeps the connection. Sends that have
 * succeeded are delivered, however late the peer's application reads. So they are at exit(), and
 * when the engine ends; either waits for `session_timeout` at most. */
void dts_connection_destroy(dts_connection* connection);

/* Here and below, `local` is NULL or the region that holds the buffer. With a region, the bytes
 * move over RDMA with no copy. GPU memory needs one. */
int dts_send(dts_connection* connection, const dts_region* local, const void* data, size_t size,
             int64_t timeout_ms);
/* The next message or notice; DTS_CLOSED at the end of a cleanly closed stream. A message longer
 * than `bytes_max` gives DTS_TOO_SMALL, and stays next. A timeout loses nothing either. */
int dts_receive(dts_connection* connection, size_t bytes_max, int64_t timeout_ms,
                dts_message** message);
/* The same into the caller's buffer, whose size is the limit. */
int dts_receive_into(dts_connection* connection, const dts_region* local, void* data, size_t size,
                     int64_t timeout_ms, dts_result* result);
const void* dts_message_data(const dts_message* message);
size_t dts_message_size(const dts_message* message);
const uint32_t* dts_message_notice(const dts_message* message); /* NULL unless it is a notice. */
void dts_message_destroy(dts_message* message);

/* `rights` is what peers may do. The memory must stay mapped until the region is destroyed. */
int dts_region_create(dts_engine* engine, void* memory, size_t size, unsigned rights,
                      dts_region** region);
/* The same for a DTS_MEMORY_* kind. A region in GPU memory takes no atomics. */
int dts_region_create_of_kind(dts_engine* engine, void* memory, size_t size, unsigned rights,
                              int kind, dts_region** region);
int dts_region_share(const dts_region* region, dts_slice* slice);
/* Succeeds once no peer can touch the memory. It fails only if a faulty device will not let go, and
 * may then be called again. */
int dts_region_revoke(dts_region* region);
/* Revokes, and logs a failure. */
void dts_region_destroy(dts_region* region);

/* Checks bytes that a peer has sent. */
int dts_slice_decode(const void* data, size_t size, dts_slice* slice);
int dts_slice_size(const dts_slice* slice, uint64_t* size);
/* The part that starts `offset` bytes in, cut short at the end of `slice`. */
int dts_slice_cut(const dts_slice* slice, uint64_t offset, uint64_t size, dts_slice* part);

/* Unless `notice` is NULL, the target receives it once the bytes are in place. */
int dts_write(dts_connection* connection, const dts_region* local, const void* data, size_t size,
              const dts_slice* to, const uint32_t* notice, int64_t timeout_ms);
int dts_read(dts_connection* connection, const dts_region* local, void* data, size_t size,
             const dts_slice* from, int64_t timeout_ms);
/* These act on the aligned 8-byte word at the start of the slice. `before` may be NULL. */
int dts_fetch_add(dts_connection* connection, const dts_slice* word, uint64_t addend,
                  int64_t timeout_ms, uint64_t* before);
int dts_compare_swap(dts_connection* connection, const dts_slice* word, uint64_t expected,
                     uint64_t desired, int64_t timeout_ms, uint64_t* before);

/* Starts up to 65,536 operations in order, and does not wait. Only their buffers are needed after
 * it has returned, and those until the batch has finished. If it fails, it has started none. */
int dts_submit(dts_connection* connection, const dts_operation* operations, size_t count,
               dts_batch** batch);
/* Polls once, and gives 1 if dts_batch_wait() would return at once. */
int dts_batch_test(dts_batch* batch);
/* Gives the error of the first operation that failed. That works once. After DTS_TIMED_OUT or
 * DTS_INTERRUPTED the batch goes on, still with its buffers, and may be waited for again. */
int dts_batch_wait(dts_batch* batch, int64_t timeout_ms);
/* Finds a batch that has finished, and leaves its result to dts_batch_wait(). It skips NULL, and
 * batches that have been waited for. All must be of one engine. */
int dts_batch_wait_any(dts_batch* const* batches, size_t count, int64_t timeout_ms, size_t* index);
/* A descriptor that is readable once the batch has finished. Destroying the batch closes it. */
int dts_batch_fd(dts_batch* batch, int* fd);
/* Of the operation at `index`, once the batch has finished. */
int dts_batch_result(const dts_batch* batch, size_t index, dts_result* result);
/* Finishes the batch now, and returns once its buffers are free. Operations that had begun go on
 * with copies, and no message is lost. */
int dts_batch_cancel(dts_batch* batch);
void dts_batch_destroy(dts_batch* batch); /* Cancels. */

/* Names the calling thread. */
int dts_interrupter_create(dts_interrupter** interrupter);
/* Makes that thread's present call, or else its next one that has to wait, fail with
 * DTS_INTERRUPTED. Any thread may call this, and so may a signal handler. It ignores NULL. */
void dts_interrupt(const dts_interrupter* interrupter);
void dts_interrupter_destroy(dts_interrupter* interrupter);

/* Keeps the connection on the named path while that works. "auto" gives the choice back. */
int dts_pin(dts_connection* connection, const char* path);

/* A snapshot of a connection. */
int dts_info_create(dts_connection* connection, dts_info** info);
/* "connecting", "running", "switching", "suspended" or "closed". */
const char* dts_info_state(const dts_info* info);
const char* dts_info_peer(const dts_info* info);
const char* dts_info_path(const dts_info* info);   /* The one that carries the traffic. */
const char* dts_info_reason(const dts_info* info); /* Why it is that one. */
int dts_info_is_protected(const dts_info* info);   /* 1 if a standby is ready to take over. */
uint64_t dts_info_switch_count(const dts_info* info);
size_t dts_info_path_count(const dts_info* info);
/* Each gives NULL past the last path. A state is "down", "standby" or "active". */
const char* dts_info_path_name(const dts_info* info, size_t index);
const char* dts_info_path_transport(const dts_info* info, size_t index);
const char* dts_info_path_state(const dts_info* info, size_t index);
void dts_info_destroy(dts_info* info);

#ifdef __cplusplus
}
#endif

#endif /* DTS_C_H_ */
