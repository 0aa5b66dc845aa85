# shellcheck shell=bash
# Starts and watches `dts serve` and `dts bench` in a guest. `wrap`, an array, goes before `dts`.

dts=$PWD/bazel-bin/tools/cli/dts
wrap=()

# write_config LINE...
write_config() {
  export DTS_CONFIG=$TMPDIR/dts.yaml
  printf '%s\n' "$@" >"$DTS_CONFIG"
}

# use_config [LINE...]: RoCE on eth0, TCP on eth1, and any further lines.
use_config() {
  write_config "paths:" \
    "  - {name: fast, transport: roce, interface: eth0}" \
    "  - {name: spare, transport: tcp, interface: eth1}" \
    "first_path_wait: 10s" "connect_timeout: 30s" "$@"
}

# use_stripe [LINE...]: RoCE on eth0 and eth1 together, and TCP on eth2.
use_stripe() {
  write_config "paths:" \
    "  - {name: fast, transport: roce, interface: eth0}" \
    "  - {name: fast2, transport: roce, interface: eth1}" \
    "  - {name: spare, transport: tcp, interface: eth2}" \
    "stripe: [fast, fast2]" "first_path_wait: 10s" "connect_timeout: 30s" "$@"
}

remove_iwarp() { [[ ! -e /sys/class/infiniband/siw0 ]] || rdma link delete siw0; }
renew_iwarp() { remove_iwarp && rdma link add siw0 type siw netdev eth1; }

wrap_with() { wrap=("$@"); }

start_server() {
  : >"$TMPDIR/server.log"
  "${wrap[@]}" "$dts" serve --listen :7471 "$@" &>"$TMPDIR/server.log" &
  server=$!
  wait_for 30 file_has "$TMPDIR/server.log" "listening on"
}

signal_server() { kill "-$1" "$server"; }

# stop_server [SIGNAL]
stop_server() {
  [[ -n ${server:-} ]] || return 0
  kill "-${1:-TERM}" "$server"
  kill -CONT "$server" 2>/dev/null
  wait "$server" 2>/dev/null
  server=
}

# launch_load ADDRESS BENCH_OPTION...: runs until stop_load, or for an hour.
launch_load() {
  : >"$TMPDIR/load.log"
  "${wrap[@]}" "$dts" bench "$@" --duration 1h --json --progress \
    >"$TMPDIR/load.json" 2>"$TMPDIR/load.log" &
  load=$!
}

# The same, but returns once operations complete.
start_load() {
  launch_load "$@"
  wait_for 60 file_has "$TMPDIR/load.log" "progress:"
}

stop_load() { kill -TERM "$load" && wait "$load"; }

file_has() { [[ $(<"$1") == *"$2"* ]]; }

# Sets load_ms, load_ops and load_path from the newest progress line.
read_progress() {
  local log
  log=$(<"$TMPDIR/load.log")
  [[ ${log##*progress:} =~ elapsed_ms=([0-9]+)\ ops=([0-9]+)\ path=([^[:space:]]*) ]] &&
    load_ms=${BASH_REMATCH[1]} load_ops=${BASH_REMATCH[2]} load_path=${BASH_REMATCH[3]}
}

load_is_on() { read_progress && [[ $load_path == "$1" ]]; }
load_has_done() { read_progress && ((load_ops >= $1)); }
load_has_run_ms() { read_progress && ((load_ms >= $1)); }

# load_runs_for_ms MS: by the load's own clock.
load_runs_for_ms() { read_progress && wait_for 60 load_has_run_ms $((load_ms + $1)); }

# load_advances [OPERATIONS]
load_advances() { read_progress && wait_for 60 load_has_done $((load_ops + ${1:-20})); }

# report FILTER: asks jq about the finished load.
report() { jq -e -r "$@" "$TMPDIR/load.json"; }
