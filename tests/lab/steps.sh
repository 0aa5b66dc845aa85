# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# What the lab's cases share. Guest a runs the load, and b the server.
# shellcheck source=tools/lab/guest/cycles.sh
source tools/lab/guest/cycles.sh

# roce_is_up [NUMBER]
roce_is_up() {
  local port=/sys/class/infiniband/rxe${1:-0}/ports/1
  file_has "$port/state" ACTIVE && grep -qs "0000:ffff:" "$port"/gids/[0-3]
}

# rxe's management queue pair fails for good once rdma_cm has sent a message from an address that is
# gone, as any disconnect does after `ip link set down` or `ip address del`. Only a new device helps.
renew_roce() {
  [[ ! -e /sys/class/infiniband/rxe0 ]] || rdma link delete rxe0
  rdma link add rxe0 type rxe netdev eth0
  wait_for 20 roce_is_up
}

add_device() { rdma link add "$1" type rxe netdev "$2" && chmod 666 /dev/infiniband/uverbs*; }
add_second_roce() { add_device rxe1 eth1 && wait_for 20 roce_is_up 1; }

# imitate DRIVER: the programs that a case starts from now on meet that driver's limits and delays.
imitate() {
  wrap=(env "LD_PRELOAD=$PWD/bazel-bin/tests/lab/verbs_faults/libverbs_faults_preload.so"
    "DTS_VERBS_PROFILE=$1")
}

reset_guest() {
  local link
  stop_server KILL
  for link in eth0 eth1; do
    tc filter del dev "$link" ingress
    clear_netem "$link"
    ip link set "$link" up
  done
  # A case that wants siw0 or rxe1 makes it. Others count on eth1 having no device.
  [[ ! -e /sys/class/infiniband/rxe1 ]] || rdma link delete rxe1
  remove_iwarp
  renew_roce
  wrap=()
  [[ -z ${PROFILE:-} ]] || imitate "$PROFILE"
  rm -f "$TMPDIR"/*.log "$TMPDIR/load.json"
  # The cases check what happens, not how fast. A busy build machine must not look like a fault.
  use_config "detect_floor: 100ms"
}

show_logs() {
  local file
  for file in "$TMPDIR"/{load.log,load.json,server.log}; do
    [[ ! -e $file ]] || { echo "--- $HOST: ${file##*/}" && grep -av ^progress "$file" | tail -n 25; }
  done
}

# Tells a broken guest or link from a fault of dts.
show_guest() {
  echo "--- $HOST: eth0 and the kernel's log"
  heal eth0
  busybox ping -q -c 1 -W 2 "$PEER0" | grep packets
  ip -s -br link show eth0
  grep eth0 /proc/net/dev
  rdma resource show qp | grep GSI
  dmesg | tail -n 5
}

roce_packets() { echo $(($(rdma_counter rxe0 sent_pkts) + $(rdma_counter rxe0 rcvd_pkts))); }
roce_packets_over() { (($(roce_packets) > $1)); }

# roce_match OPCODE MASK: prints what tc needs to match the RoCE packets with such an opcode.
roce_match() {
  echo "protocol ip u32 match ip protocol 17 0xff match ip dport 4791 0xffff match u8 $* at 28"
}

# drop_opcode OPCODE: drops and counts the RoCE packets with that opcode that arrive on eth0.
drop_opcode() {
  tc -batch - <<<"filter add dev eth0 ingress pref 2 $(roce_match "$1" 0xff) action drop index 102"
}

# packets_counted INDEX: by the tc action with that index.
packets_counted() {
  [[ $(tc -s actions get action gact index "$1") =~ bytes\ ([0-9]+)\ pkt ]] && echo "${BASH_REMATCH[1]}"
}
matches_over() { (($(packets_counted 102) > $1)); }

# Starts a verified load, and proves from the device's own counters that it runs over RoCE.
load_over_roce() {
  on_b start_server
  start_load "${server_address:-$PEER1}:7471" --verify "$@"
  # On a starved guest the first dial can time out. The connection then starts on its standby, but
  # the cases count switches from a start on RoCE.
  if ! load_is_on fast; then
    echo "NOTE the load starts again: $("$dts" stat --json | jq -c '[.connections[].reason]')"
    stop_load
    start_load "${server_address:-$PEER1}:7471" --verify "$@"
  fi
  wait_for 30 roce_packets_over $(($(roce_packets) + 500))
  load_is_on fast
}

# Ends the load, which must have lost nothing, and checks its report with a jq filter.
finish() {
  stop_load
  report '.verified and .errors == 0 and .ops > 0'
  report "$1"
}

# The load moves to TCP, goes on there, and ends with one switch and nothing lost.
expect_failover() {
  wait_for 60 load_is_on spare
  load_advances "${2:-20}"
  finish ".switch_count == 1 and .direct_bytes > 0 and (${1:-true})"
}

# The load ends by itself, with an error that says $1.
expect_load_to_fail() {
  local status=0
  wait_for 20 test -s "$TMPDIR/load.json"
  wait "$load" || status=$?
  ((status == 1))
  report --arg cause "$1" '.errors > 0 and (.error | contains($cause))'
}

# gtest BINARY [ARGUMENT...]: reports each of its tests as a case.
gtest() {
  timeout -s KILL 240 "${wrap[@]}" "bazel-bin/$1" "${@:2}" 2>&1 | sed -u -E \
    -e "s|^\[ +OK \] ([^ ]+).*|PASS $1:\1|" \
    -e "s|^\[ +SKIPPED \] ([^ ]+) \(.*|SKIP $1:\1|" -e "s|^\[ +FAILED +\] ([^ ,]+).* ms\)|FAIL $1:\1|"
  return "${PIPESTATUS[0]}"
}
