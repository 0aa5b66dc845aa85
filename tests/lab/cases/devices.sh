# shellcheck shell=bash disable=SC2016,SC2154
# Devices, bonds and addresses come and go under a verified load, and a path's pins take effect.

# use_paths FAST_FIELDS [PATH...]: RoCE, any further paths, and TCP on eth2, with quick failback.
use_paths() {
  printf '%s\n' "paths:" "  - {name: fast, transport: roce, $1}" "${@:2}" \
    "  - {name: spare, transport: tcp, interface: eth2}" "first_path_wait: 5s" \
    "connect_timeout: 30s" "detect_floor: 300ms" "hold_down: 200ms" "hold_down_max: 400ms" \
    >"$DTS_CONFIG"
}

# The kernel waits for every user of the device, so this would hang if dts held on to it.
delete_device() { timeout 5 rdma link delete "$1"; }

restore_devices() {
  stop_server KILL
  [[ ! -e /sys/class/net/bond1 ]] || ip link delete bond1
  [[ ! -e /sys/class/infiniband/rxe1 ]] || rdma link delete rxe1
  ip -force -batch - <<END
link set eth0 mtu 4200 up
link set eth1 mtu 4200 up
address flush dev eth0 to 198.18.0.0/15
route flush table local dev lo to $SELF0
address replace $SELF0/24 dev eth0
address replace $SELF0_V6/64 dev eth0 nodad
END
  wait_for 10 eval '[[ $(rdma link show) != *bond1* ]]'
  [[ -e /sys/class/infiniband/rxe0 ]] || add_device rxe0 eth0
}

begin_device_case() {
  on_b source tests/lab/cases/devices.sh
  on_both use_paths "interface: eth0"
  trap 'set +e; trap - ERR; kill -KILL $(jobs -p) 2>/dev/null; on_b restore_devices; restore_devices' EXIT
}

start_device_load() {
  on_b start_server
  start_load "$PEER2:7471" --verify --op "${1:-mixed}" --size 64KiB
}

load_moves_to() { wait_for 30 load_is_on "$1" && load_advances; }

# Frames arrive as SENDs of at most 3072 bytes, so too few of those prove one-sided writes.
writes_are_direct() {
  local before after ops
  before=$(on_b rdma_counter rxe0 rdma_recvs)
  read_progress
  ops=$load_ops
  load_advances 200
  after=$(on_b rdma_counter rxe0 rdma_recvs)
  (((after - before) * 3072 < (load_ops - ops) * 65536 / 2))
}

# sort_packets rc|ud U32_MATCH...: of the packets of that kind that arrive on eth0, counts those
# that match, and the others.
sort_packets() {
  local -A opcodes=([rc]="0 0xe0" [ud]="0x64 0xff")
  tc -batch - <<END
filter add dev eth0 ingress pref 2 $(roce_match "${opcodes[$1]}") match ${*:2} action ok index 102
filter add dev eth0 ingress pref 3 $(roce_match "${opcodes[$1]}") action ok index 103
END
}

# sort_by_size rc|ud BYTES: packets under BYTES, a power of two, match.
sort_by_size() { sort_packets "$1" u16 0 "$(printf '%#x' $((0x10000 - $2)))" at 2; }

only_matches_arrive() {
  wait_for 20 matches_over $(($(packets_counted 102) + 50)) && [[ $(packets_counted 103) == 0 ]]
}

build_bond() {
  ip -batch - <<END &&
link add bond1 mtu 4200 type bond mode active-backup
link set eth0 down
link set eth1 down
link set eth0 master bond1
link set eth1 master bond1
address add 198.18.0.${SELF0##*.}/24 dev bond1
link set bond1 up
END
    add_device rxe0 bond1
}

slow_bond_changes_member_and_is_rebuilt() {
  begin_device_case
  on_both delete_device rxe0
  on_both build_bond
  on_both use_paths "interface: bond1"
  start_device_load
  load_moves_to fast
  on_both ip link set bond1 type bond active_slave eth1
  load_advances 100
  load_moves_to fast
  on_both timeout 5 ip link delete bond1
  load_moves_to spare
  on_both wait_for 10 test ! -e /sys/class/infiniband/rxe0
  on_both build_bond
  load_moves_to fast
  finish '.path == "fast"'
}

# device_returns [on_b]
device_returns() {
  begin_device_case
  start_device_load write
  load_moves_to fast
  "$@" delete_device rxe0
  load_moves_to spare
  "$@" add_device rxe0 eth0
  load_moves_to fast
  writes_are_direct
  finish '.path == "fast"'
}
test_device_returns_at_the_client() { device_returns; }
slow_device_returns_at_the_server() { device_returns on_b; }

# The kernel removes an address's GID a moment after the address. A disconnect in that moment would
# break rxe for good (see renew_roce), unless a local route still lets it be sent.
remove_address() { ip route append local "$SELF0" dev lo && ip address del "$SELF0/24" dev eth0; }
return_address() { ip address add "$SELF0/24" dev eth0 && ip route del local "$SELF0" dev lo; }

slow_address_returns() {
  begin_device_case
  on_b use_paths "address: $PEER0"
  use_paths "address: $SELF0"
  start_device_load
  load_moves_to fast
  remove_address
  load_moves_to spare
  return_address
  load_moves_to fast
  on_b remove_address
  load_moves_to spare
  on_b return_address
  load_moves_to fast
  finish '.path == "fast"'
}

test_address_appears_after_connecting() {
  begin_device_case
  use_paths "address: 198.18.0.1"
  on_b use_paths "address: 198.18.0.2"
  start_device_load
  load_is_on spare
  ip address add 198.18.0.1/24 dev eth0
  on_b ip address add 198.18.0.2/24 dev eth0
  load_moves_to fast
  finish '.path == "fast"'
}

slow_device_appears_after_connecting() {
  begin_device_case
  on_both delete_device rxe0
  start_device_load write
  load_is_on spare
  on_both add_device rxe0 eth0
  load_moves_to fast
  writes_are_direct
  finish '.path == "fast" and .direct_bytes > 0'
}

test_two_devices_then_tcp_and_back() {
  begin_device_case
  on_both add_device rxe1 eth1
  on_both use_paths "interface: eth0" "  - {name: second, transport: roce, interface: eth1}"
  start_device_load
  load_moves_to fast
  on_both blackhole eth0
  load_moves_to second
  (($(rdma_counter rxe1 sent_pkts) > 20))
  on_both blackhole eth1
  load_moves_to spare
  on_both heal eth1
  load_moves_to second
  on_both heal eth0
  load_moves_to fast
  finish '.path == "fast" and .switch_count >= 4'
}

# gid_of TEXT: the index of rxe0's first GID that contains it.
gid_of() {
  local file
  file=$(grep -ls "$1" /sys/class/infiniband/rxe0/ports/1/gids/[0-9]) && file=${file%%$'\n'*} &&
    echo "${file##*/}"
}

connects_from() { [[ $(rdma resource show cm_id) == *"state CONNECT"*"src-addr "?("[")"$1"* ]]; }

test_gid_default_is_routed_also_with_only_ipv6() {
  begin_device_case
  gid_of fe80:
  on_both eval 'ip address del "$SELF0/24" dev eth0'
  start_device_load
  load_moves_to fast
  connects_from "$SELF0_V6"
  finish '.direct_bytes > 0'
}

slow_gid_pin_is_used() {
  begin_device_case
  use_paths "interface: eth0, gid_index: $(gid_of 2001:0db8)"
  start_device_load
  load_moves_to fast
  connects_from "$SELF0_V6"
  finish '.direct_bytes > 0'
}

# stays_on_fallback TEXT...: the reason contains each.
stays_on_fallback() {
  local text
  start_device_load
  finish '.path == "spare" and .switch_count == 0 and .direct_bytes == 0'
  report .reason
  for text; do report --arg text "$text" '.reason | contains($text)'; done
}

slow_gid_pin_is_missing() {
  begin_device_case
  use_paths "interface: eth0, gid_index: 99"
  stays_on_fallback "GID 99" "for $SELF0 on eth0"
}

# The peer has no route back to this address.
slow_gid_pin_cannot_reach_the_peer() {
  local index
  begin_device_case
  ip address add 198.18.0.1/24 dev eth0
  wait_for 10 gid_of ffff:c612:0001
  index=$(gid_of ffff:c612:0001)
  use_paths "interface: eth0, gid_index: $index"
  stays_on_fallback "tried GID $index (198.18.0.1)" "$SELF0"
}

slow_traffic_class_marks_both_ways_and_survives_failback() {
  begin_device_case
  use_paths "interface: eth0, traffic_class: 96"
  on_both sort_packets rc ip tos 96 0xfc
  start_device_load
  on_both only_matches_arrive
  on_both blackhole eth0
  load_moves_to spare
  on_both heal eth0
  load_moves_to fast
  on_both only_matches_arrive
  finish '.path == "fast"'
}

slow_traffic_class_conflict_is_reported() {
  begin_device_case
  use_paths "interface: eth0, traffic_class: 96"
  on_b use_paths "interface: eth0, traffic_class: 104"
  stays_on_fallback "traffic_class is 96 at the connecting end but 104"
}

# packets_stay_under BYTES, a power of two.
packets_stay_under() {
  on_both sort_by_size rc "$1"
  start_device_load
  load_moves_to fast
  on_both only_matches_arrive
  finish '.path == "fast" and .direct_bytes > 0'
}

slow_mtu_is_smaller_at_the_client() {
  begin_device_case
  ip link set eth0 mtu 1500
  packets_stay_under 2048
}

slow_mtu_is_smaller_at_the_server() {
  begin_device_case
  on_b ip link set eth0 mtu 1500
  packets_stay_under 2048
}

slow_mtu_is_pinned_at_the_server() {
  begin_device_case
  on_b use_paths "interface: eth0, mtu: 512"
  packets_stay_under 1024
}
