# Every setting, at its default. A config needs only the keys that it changes.
# docs/config.md gives the limits.

# The paths, in order of preference. With none, dts finds a RoCE device by itself and falls back to
# TCP on the dialled address. With a key_file, it also finds a standby on another NIC.
# two-nics.yaml shows how to name them.
paths: []

# The paths that carry large transfers together, such as [fast, fast2]. With auto, those are all RoCE
# devices if there are no paths, and otherwise none.
stripe: auto

# With roce, a connection that cannot start on RoCE is refused instead of falling back.
require: none

# A key from `dts keygen`, which both ends must have. A relative name is relative to this file.
# key_file: /etc/dts/key

# With a key_file, tcp and datagram paths are encrypted. With required, a peer that does not encrypt
# is refused; false turns it off. A path can have its own setting.
encrypt: auto

# With allow, `dts drill`, run by the same user, may inject faults into this process.
drills: deny

# For programs under `dts run`, which also need key_file. preload.yaml is a commented example.
preload: {subnets: [], unread_max: 1s, spin: 50us}

connect_timeout: 5s    # The time limit for reaching the peer and completing the handshake.
first_path_wait: 1s    # How long a new connection waits for its first choice of path.
session_timeout: 30s   # How long a connection waits while no path answers.
pause_timeout: 0s      # How long it waits for a paused peer whose host answers. 0 is no limit.
heartbeat: 1s          # How often an idle path is probed.
detect_floor: 10ms     # The shortest time that a busy path must be silent before a failover.
flow_control_wait: 500ms  # How much longer it is kept while unusually many pause frames arrive.
ack_timeout: 500ms     # How long a RoCE NIC waits for an acknowledgement before it sends again.
congestion_switch: allow  # With deny, a connection stays on a path that works but is congested.
hold_down: 2s          # How long a path must pass probes before traffic returns to it.
hold_down_max: 16s     # The hold-down doubles each time the path flaps, up to this.

queue_depth: 256        # Pending operations per connection and, separately, receives.
eager_limit: 8KiB       # Messages up to this size are copied and complete at once.
message_buffer: 256KiB  # The room for such messages, per connection and direction.
inline_limit: 92        # RDMA writes and frames up to this size go inside the work request.
chunk_size: 256KiB      # Long operations are cut into pieces of this size.
inflight_limit: auto    # The most one-sided bytes in flight: 1MiB, or more on a fast port.
connections_max: 16384  # The most connections that one worker holds.
