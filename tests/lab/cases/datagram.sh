# shellcheck shell=bash disable=SC2016,SC2154
# The datagram path, over UDP and over UD, before and behind RoCE. It uses the steps of devices.sh.

test_ud_conformance() { gtest tests/conformance/ud_test; }
slow_ud_carrier() { gtest tests/lab/ud/carrier_test; }

roce_path="{name: fast, transport: roce, interface: eth0}"
udp_path="{name: udp, transport: datagram, interface: eth2}"
tcp_path="{name: spare, transport: tcp, interface: eth2}"
# ud_path INTERFACE [FIELD]
ud_path() { echo "{name: ud, transport: datagram, carrier: ud, interface: $1${2:+, $2}}"; }

# list_paths PATH...: with quick failback.
list_paths() {
  printf '%s\n' "paths:" "${@/#/  - }" "first_path_wait: 10s" "connect_timeout: 30s" \
    "detect_floor: ${floor:-300ms}" "hold_down: 200ms" "hold_down_max: 400ms" >"$DTS_CONFIG"
}

end_datagram_case() {
  [[ ! -e /sys/class/infiniband/rxe2 ]] || { stop_server KILL; rdma link delete rxe2; }
  restore_devices
}

# begin_datagram_case PATH...
begin_datagram_case() {
  on_b source tests/lab/cases/devices.sh
  on_b source tests/lab/cases/datagram.sh
  on_b eval "floor=${floor:-}"
  on_both list_paths "$@"
  trap 'set +e; trap - ERR; kill -KILL $(jobs -p) 2>/dev/null; on_b end_datagram_case; end_datagram_case' EXIT
}

udp_datagrams() { awk '$1 == "Udp:" && $2 ~ /^[0-9]/ {print $2}' /proc/net/snmp; }
# counter_grows COMMAND...: the number that it prints goes up by 200.
counter_grows() { wait_for 30 counter_over $(($("$@") + 200)) "$@"; }
counter_over() { (($("${@:2}") > $1)); }

# leaves_and_returns FIRST ITS_LINK SECOND COUNTER...: the counter proves what carries the second.
leaves_and_returns() {
  start_device_load
  load_moves_to "$1"
  on_both blackhole "$2"
  load_moves_to "$3"
  counter_grows "${@:4}"
  on_both heal "$2"
  load_moves_to "$1"
  finish ".path == \"$1\" and .switch_count >= 2 and .direct_bytes > 0"
}

slow_roce_to_udp_datagrams_and_back() {
  begin_datagram_case "$roce_path" "$udp_path"
  leaves_and_returns fast eth0 udp udp_datagrams
}

test_roce_to_ud_datagrams_and_back() {
  begin_datagram_case "$roce_path" "$(ud_path eth2)"
  on_both add_device rxe2 eth2
  leaves_and_returns fast eth0 ud rdma_counter rxe2 rcvd_pkts
}

slow_udp_datagrams_to_roce_and_back() {
  begin_datagram_case "${udp_path/eth2/eth1}" "$roce_path"
  leaves_and_returns udp eth1 fast roce_packets
}

slow_ud_datagrams_to_roce_and_back() {
  begin_datagram_case "$(ud_path eth0)" "${roce_path/eth0/eth2}"
  on_both add_device rxe2 eth2
  leaves_and_returns ud eth0 fast rdma_counter rxe2 rcvd_pkts
}

netem_drops_over() { [[ $(tc -s qdisc show dev eth0 root) =~ dropped\ ([0-9]+) ]] && ((BASH_REMATCH[1] > $1)); }

slow_ud_bears_loss_and_reordering() {
  floor=10s
  begin_datagram_case "$(ud_path eth0)"
  on_both netem eth0 loss 2% delay 5ms 4ms
  start_device_load
  load_advances 200
  on_both wait_for 60 netem_drops_over 20
  finish '.path == "ud" and .switch_count == 0 and .direct_bytes > 0'
}

# The device also carries a RoCE path, so both must let go of it.
slow_ud_device_is_removed_and_returns() {
  local guest began
  begin_datagram_case "$(ud_path eth0)" "$roce_path" "$tcp_path"
  start_device_load
  load_moves_to ud
  for guest in eval on_b; do
    began=$SECONDS
    "$guest" timeout 30 rdma link delete rxe0 # It waits for as long as dts holds the device.
    echo "NOTE the removal took $((SECONDS - began)) s"
    load_moves_to spare
    "$guest" add_device rxe0 eth0
    load_moves_to ud
  done
  counter_grows roce_packets
  finish '.path == "ud"'
}

slow_ud_port_and_address_go_and_return() {
  begin_datagram_case "$(ud_path eth0)" "$tcp_path"
  start_device_load
  load_moves_to ud
  ip link set eth0 down
  load_moves_to spare
  ip link set eth0 up
  load_moves_to ud
  on_b ip address del "$PEER0/24" dev eth0
  wait_for 30 file_has "$TMPDIR/load.log" "to spare"
  on_b ip address add "$PEER0/24" dev eth0
  load_moves_to ud
  finish '.path == "ud" and .switch_count >= 2'
}

as_nobody_with_memlock() {
  wrap_with prlimit "--memlock=$1" setpriv --reuid=65534 --regid=65534 --clear-groups
}

slow_ud_fits_a_small_memlock_with_many_peers() {
  begin_datagram_case "$(ud_path eth0)" "$tcp_path"
  on_both as_nobody_with_memlock $((4 << 20))
  on_b start_server
  start_load "$PEER2:7471" --verify --op mixed --connections 16 --size 4KiB --depth 2
  load_moves_to ud
  echo "NOTE $(grep VmPin "/proc/$load/status")"
  (($(rdma resource show qp | grep -c "type UD") == 9))
  finish '.path == "ud"'
}

slow_ud_memlock_is_too_small() {
  begin_datagram_case "$(ud_path eth0)" "$tcp_path"
  as_nobody_with_memlock $((1 << 20))
  start_device_load
  finish '.path == "spare" and (.reason | test("RLIMIT_MEMLOCK is 1048576"))'
}

# ud_packets_stay_under BYTES, a power of two.
ud_packets_stay_under() {
  on_both sort_by_size ud "$1"
  start_device_load
  load_moves_to ud
  on_both only_matches_arrive
  finish '.path == "ud"'
}

slow_ud_mtu_pinned_at_the_server_binds_both_ends() {
  begin_datagram_case "$(ud_path eth0)"
  on_b list_paths "$(ud_path eth0 "mtu: 512")"
  ud_packets_stay_under 1024
}

slow_ud_mtu_pinned_at_the_client_binds_both_ends() {
  begin_datagram_case "$(ud_path eth0)"
  list_paths "$(ud_path eth0 "mtu: 512")"
  ud_packets_stay_under 1024
}

slow_ud_gid_pin_is_used() {
  begin_datagram_case "$(ud_path eth0)"
  list_paths "$(ud_path eth0 "gid_index: $(gid_of 2001:0db8)")"
  on_b sort_packets ud u8 0 0
  start_device_load
  counter_grows roce_packets
  [[ $(on_b packets_counted 102) == 0 ]] # None came over IPv4.
  finish '.path == "ud"'
}
