# shellcheck shell=bash
# The peer's process stops, dies or is replaced.

# With no --verify, the load needs nothing from the server's software.
completes_while_target_is_stopped() {
  on_b start_server
  start_load "$PEER1:7471" --op "$1"
  load_advances 100
  on_b signal_server STOP
  load_runs_for_ms 500
  load_advances 500
  on_b signal_server CONT
  stop_load
  report '.errors == 0 and .switch_count == 0 and .path == "fast"'
}
test_writes_complete_while_the_target_is_stopped() { completes_while_target_is_stopped write; }
test_reads_complete_while_the_target_is_stopped() { completes_while_target_is_stopped read; }

# With the other link dark, only the peer's NIC shows that its host lives.
slow_paused_peer_outlasts_the_session_timeout() {
  on_both use_config "detect_floor: 100ms" "session_timeout: 3s"
  load_over_roce --op mixed
  on_b signal_server STOP
  on_both blackhole eth1
  load_runs_for_ms 5000
  on_b signal_server CONT
  load_advances 100
  finish '.switch_count == 0'
}

test_killed_peer() {
  on_both use_config "detect_floor: 100ms" "session_timeout: 1h"
  load_over_roce --op mixed
  on_b stop_server KILL
  expect_load_to_fail "the peer has died"
}

slow_restarted_peer() {
  on_both use_config "detect_floor: 100ms" "session_timeout: 1h"
  load_over_roce --op mixed
  on_both blackhole eth1
  on_both blackhole eth0
  on_b stop_server KILL
  on_b start_server
  on_both heal eth0
  on_both heal eth1
  expect_load_to_fail "the peer has restarted"
}
