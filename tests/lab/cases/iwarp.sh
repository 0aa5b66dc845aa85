# shellcheck shell=bash
# shellcheck disable=SC2016,SC2154  # Single-quoted text is for jq; `dts` comes from the steps.
# SoftiWARP on the second link, between RoCE on the first and TCP on the third.

declare -A iwarp_paths=(
  [fast]="{name: fast, transport: roce, interface: eth0}"
  [soft]="{name: soft, transport: iwarp, interface: eth1}"
  [spare]="{name: spare, transport: tcp, interface: eth2}"
)

# use_iwarp 'PATH...' [LINE...]: makes siw0, and a config with those paths, in both guests.
use_iwarp() {
  local name lines=()
  for name in $1; do lines+=("  - ${iwarp_paths[$name]}"); done
  on_both renew_iwarp
  on_both write_config paths: "${lines[@]}" "first_path_wait: 10s" "connect_timeout: 30s" \
    "detect_floor: 500ms" "hold_down: 200ms" "hold_down_max: 200ms" "${@:2}"
}

# load_from PATH BENCH_OPTION...
load_from() {
  on_b start_server
  start_load "$PEER2:7471" --verify "${@:2}"
  load_moves_to "$1"
}

load_moves_to() { wait_for 60 load_is_on "$1" && load_advances "${2:-20}"; }

# The load has been on these paths, in this order, whatever a busy machine put in between.
went_through() {
  finish '[.switches[0].from, .switches[].to] | join(" ") | test("'"${1// /.*}"'")'
}

slow_roce_to_iwarp_to_tcp_and_back() {
  use_iwarp "fast soft spare"
  load_from fast --op mixed
  on_both blackhole eth0
  load_moves_to soft
  on_both blackhole eth1
  load_moves_to spare
  on_both heal eth1
  load_moves_to soft
  on_both heal eth0
  load_moves_to fast
  went_through "fast soft spare soft fast"
}

test_roce_to_iwarp_and_back() {
  use_iwarp "fast soft"
  load_from fast --op mixed
  on_both blackhole eth0
  load_moves_to soft 100
  on_both heal eth0
  load_moves_to fast
  went_through "fast soft fast"
}

# Only the proofs are lost, so the target has applied writes that the sender must repeat.
slow_iwarp_first_loses_its_replies() {
  use_iwarp "soft fast"
  load_from soft --op mixed
  blackhole eth1
  load_moves_to fast
  heal eth1
  load_moves_to soft
  went_through "soft fast soft"
}

slow_iwarp_last() {
  use_iwarp "spare fast soft"
  on_b start_server
  start_load "$PEER2:7471" --verify --op mixed
  on_both blackhole eth0
  # The third link also carries this script's commands, so only the load's packets are dropped.
  trap 'tc filter del dev eth2 ingress' EXIT
  tc -batch - <<END
filter add dev eth2 ingress pref 1 protocol ip u32 match ip sport 7000 0xffff action pass
filter add dev eth2 ingress pref 2 protocol ip u32 match ip protocol 6 0xff action drop
END
  load_moves_to soft
  went_through "spare soft"
}

# A notice has no immediate data to ride on, and the regions need siw's own keys.
slow_notices_follow_their_writes_onto_iwarp() {
  use_iwarp "fast soft spare"
  load_from fast --op write
  on_both blackhole eth0
  read_progress
  load_moves_to soft $((load_ops + 100))
  finish '.path == "soft" and .late_writes == 0 and .direct_bytes > 0.8 * .bytes'
}

slow_iwarp_port_clashes_are_reported_at_start() {
  local status=0
  use_iwarp "soft spare"
  sed -i 's/interface: eth[12]/interface: eth1, port: 7500/' "$DTS_CONFIG"
  timeout 20 "$dts" serve --listen :7471 2>"$TMPDIR/server.log" || status=$?
  ((status != 0 && status != 124))
  file_has "$TMPDIR/server.log" 7500

  use_iwarp "soft spare"
  on_b sed -i 's/interface: eth1/&, port: 7471/' "$DTS_CONFIG"
  load_from soft --op write
  on_b file_has "$TMPDIR/server.log" "path soft listens at $PEER1:"
  on_b file_has "$TMPDIR/server.log" "iWARP cannot listen at $PEER1:7471, because that TCP port is"
  finish '.switch_count == 0'
}

slow_iwarp_needs_no_software_at_the_target() {
  local op
  use_iwarp "soft spare" "require: iwarp"
  on_b start_server
  for op in write read; do
    start_load "$PEER2:7471" --op "$op"
    load_advances
    on_b signal_server STOP
    load_advances 100
    on_b signal_server CONT
    stop_load
    report '.errors == 0 and .path == "soft" and .direct_bytes > 0.8 * .bytes'
  done
}

slow_iwarp_link_goes_down_and_its_device_away() {
  use_iwarp "soft spare"
  load_from soft --op mixed
  ip link set eth1 down
  load_moves_to spare
  ip link set eth1 up
  load_moves_to soft
  on_b timeout 20 rdma link delete siw0
  load_moves_to spare
  on_b renew_iwarp
  load_moves_to soft
  went_through "soft spare soft spare soft"
  report '.switches[0].reason | contains("siw0:1 is down")'
}

slow_drill_blackholes_iwarp() {
  use_iwarp "soft spare" "drills: allow"
  on_b start_server
  sed -E 's/path: fast/path: soft/' configs/drills/roce-blackhole.yaml >"$TMPDIR/drill.yaml"
  "$dts" drill "$TMPDIR/drill.yaml" "$PEER2:7471" --time-scale 15 --json \
    >"$TMPDIR/load.json" 2>"$TMPDIR/load.log"
  report '.hosts[0] | [.integrity[]] == [0, 0, 0] and .switches[0].from == "soft" and
    .switches[-1].to == "soft"'
}

# siw counts pinned memory against the limit even for root.
slow_iwarp_is_skipped_under_a_small_memlock() {
  use_iwarp "soft spare"
  wrap_with prlimit --memlock=65536
  doctor 1
  doctor_found 'error memlock : .*64KiB.*ulimit -l'
  sed -i 's/^first_path_wait:.*/first_path_wait: 1s/' "$DTS_CONFIG"
  load_from spare --op mixed
  file_has "$TMPDIR/load.log" RLIMIT_MEMLOCK
  finish '.switch_count == 0'
}

slow_doctor_knows_iwarp() {
  use_iwarp "fast soft spare"
  on_b start_server
  doctor 0 "$PEER2:7471"
  doctor_found 'ok path soft: iwarp from .* on eth1, through siw0:1' \
    'ok peer soft: round trip.*software iWARP'
  rdma link delete siw0
  doctor 1
  doctor_found 'error path soft: this host has no iWARP device.*modprobe siw'
}
