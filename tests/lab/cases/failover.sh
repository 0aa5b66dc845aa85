# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# shellcheck disable=SC2154  # The shared steps set `load`.
# The RoCE link fails under a verified load.

test_blackhole_both_ways() {
  load_over_roce --op mixed
  on_both blackhole eth0
  expect_failover '.reason | startswith("dead path: fast")'
}

test_blackhole_of_requests() {
  load_over_roce --op mixed
  on_b blackhole eth0
  expect_failover
}

# The target applies what the sender never hears of, so a blind replay would repeat it.
slow_blackhole_of_replies() {
  load_over_roce --op mixed
  blackhole eth0
  expect_failover
}

test_local_port_down() {
  on_both use_config "detect_floor: 10s"
  load_over_roce --op mixed
  ip link set eth0 down
  expect_failover '.reason | startswith("dead path: fast")'
}

test_remote_port_down() {
  load_over_roce --op mixed
  on_b ip link set eth0 down
  expect_failover
}

test_blackhole_under_a_drivers_profile() {
  on_both imitate bnxt_re
  test_blackhole_both_ways
}

# The burst takes a write and the first probe, which leaves after 5 s. The next leaves after 7.5 s.
# The NIC would resend only after the verdict.
slow_short_burst_of_loss_causes_no_switch() {
  on_both use_config "detect_floor: 10s" "ack_timeout: 10s" "heartbeat: 1h"
  load_over_roce --op write --size 64 --depth 1
  on_b blackhole eth0
  load_runs_for_ms 5200
  on_b heal eth0
  load_advances
  finish '.switch_count == 0'
}

# The NIC repeats the probe, and the peer's must answer it again.
slow_lost_answer_to_a_probe_causes_no_switch() {
  local read_response=0x10
  on_both use_config "detect_floor: 8s" "ack_timeout: 2s"
  load_over_roce --op write --size 64 --depth 1
  drop_opcode "$read_response"
  wait_for 20 matches_over 0
  tc filter del dev eth0 ingress
  load_runs_for_ms 1000
  load_advances
  finish '.switch_count == 0'
}

# Without the lab's own module, the guest's kernel would hold the exit up for 50 s, and could crash.
test_packets_outlive_their_queue_pair() {
  # Replacing a qdisc under load drops packets, at which Linux 6.12 fails the queue pair at once.
  tc qdisc replace dev eth0 root tbf rate 1gbit burst 16k limit 4m
  load_over_roce --op write
  tc qdisc change dev eth0 root tbf rate 8bit burst 16k limit 4m
  wait_for 40 load_is_on spare
  kill -TERM "$load"
  wait_for 30 test ! -d "/proc/$load"
  [[ $(tc -s qdisc show dev eth0 root) != *"backlog 0b"* ]]
  tc qdisc del dev eth0 root
  report '.verified and .errors == 0'
}

# The link is slowed so that the cut surely falls inside the first operation.
cut_inside_one() {
  on_both netem eth0 rate 16mbit
  on_both use_config "detect_floor: 1s"
  on_b start_server
  launch_load "$PEER1:7471" --verify --op "$1" --size 32MiB --depth 1
  wait_for 60 roce_packets_over $(($(roce_packets) + 500))
  on_both blackhole eth0
  expect_failover '.switches[0].ops_before == 0' 1
}
slow_cut_inside_a_large_write() { cut_inside_one write; }
slow_cut_inside_a_large_read() { cut_inside_one read; }
test_cut_inside_a_large_message() { cut_inside_one send; }

# Packets that were only held up arrive after their operations were replayed and their memory reused.
test_late_packets_touch_nothing() {
  load_over_roce --op mixed --size 256KiB
  on_both netem eth0 delay 3s
  wait_for 60 load_is_on spare
  on_both netem eth0 delay 0s
  on_both wait_for 30 eval '[[ $(tc -s qdisc show dev eth0 root) == *"backlog 0b"* ]]'
  load_advances
  finish '.switches[0].to == "spare"'
}

test_failover_over_ipv6() {
  server_address="[$PEER1_V6]" load_over_roce --op mixed
  rdma resource show cm_id | grep -F "$PEER0_V6"
  on_both blackhole eth0
  expect_failover
}

test_default_config_finds_roce() {
  on_both eval 'echo "{first_path_wait: 10s, connect_timeout: 30s, detect_floor: 100ms}" >"$DTS_CONFIG"'
  on_b start_server
  start_load "$PEER1:7471" --op mixed --verify
  wait_for 60 roce_packets_over $(($(roce_packets) + 500))
  on_both blackhole eth0
  wait_for 60 load_is_on tcp
  load_advances
  finish '.switches[0].from == "roce"'
}

test_every_path_down_then_redial() {
  load_over_roce --op mixed
  on_both blackhole eth1
  on_both blackhole eth0
  wait_for 60 file_has "$TMPDIR/load.log" "suspended"
  wait_for 60 eval '[[ $(rdma resource show qp) != *"type RC state RTS"* ]]'
  on_both heal eth0
  load_advances 100
  finish '.path == "fast"'
}
