# shellcheck shell=bash
# The way back to RoCE, and congestion.

slow_short_soak() { soak 10 "detect_floor: 100ms"; }
slow_long_soak() { soak 40 "detect_floor: 100ms"; }

slow_failback_after_link_down() {
  on_both use_config "detect_floor: 100ms" "hold_down: 200ms"
  load_over_roce --op mixed
  for _ in 1 2 3; do
    ip link set eth0 down
    wait_for 60 load_is_on spare
    load_runs_for_ms 2000
    ip link set eth0 up
    renew_roce
    wait_for 60 load_is_on fast
    load_advances
  done
  finish '.switch_count >= 6'
}

# The port's last rise is no proof: its data is dropped for a while longer.
slow_port_flaps_then_drops_data() {
  on_both use_config "detect_floor: 100ms" "hold_down: 500ms"
  load_over_roce --op mixed
  ip link set eth0 down
  wait_for 60 load_is_on spare
  blackhole eth0
  for _ in {1..10}; do printf 'link set eth0 %s\n' down up; done | ip -batch -
  renew_roce
  load_runs_for_ms 2000
  load_is_on spare
  heal eth0
  wait_for 60 load_is_on fast
  load_advances
  finish '(.switches[0].reason | contains("rxe0")) and (.switches[1].reason | startswith("failback"))'
}

# Detection is put off, so it is the queue pair's own retries that run out.
slow_retry_exhaustion_is_a_path_fault() {
  on_both use_config "detect_floor: 10s" "hold_down: 100ms"
  add_queues
  load_over_roce --op write --depth 64 --size 4KiB
  open_faults
  cycle 2
  load_advances 200
  finish '.switches[0].reason | test("stopped acknowledging|failed at the peer")'
}

slow_throttled_path_is_left_and_not_trusted_until_it_recovers() {
  on_both use_config "detect_floor: 2s" "hold_down: 200ms"
  load_over_roce --op write
  wait_for 20 load_has_run_ms 3000
  netem eth0 rate 4mbit
  wait_for 60 load_is_on spare
  load_runs_for_ms 4000
  clear_netem eth0
  wait_for 240 load_is_on fast  # On a busy machine most readings are poor.
  finish '.switches[0].reason | startswith("congested path")'
  report '.switches[1].at_ms - .switches[0].at_ms > 4000'
}

# A hop drops UDP packets of 4096 bytes and more. Frames are smaller, so they all pass.
slow_path_that_drops_only_full_packets_is_not_trusted() {
  on_both use_config "detect_floor: 100ms" "hold_down: 200ms" "hold_down_max: 200ms"
  load_over_roce --op write --size 4KiB --depth 1
  on_both tc filter add dev eth0 ingress protocol ip u32 match ip protocol 17 0xff \
    match u16 0x1000 0x1000 at 2 action drop
  wait_for 60 load_is_on spare
  load_runs_for_ms 4000
  finish '.switch_count == 1'
}

slow_throttled_path_that_was_left_as_dead_is_not_trusted() {
  on_both use_config "detect_floor: 100ms" "hold_down: 200ms"
  load_over_roce --op write
  wait_for 20 load_has_run_ms 3000
  blackhole eth0
  wait_for 60 load_is_on spare
  netem eth0 rate 2mbit
  heal eth0
  load_runs_for_ms 15000
  load_is_on spare
  clear_netem eth0
  wait_for 240 load_is_on fast
  finish '.switches[1].at_ms - .switches[0].at_ms > 15000'
}

slow_host_that_is_short_of_cpu_returns() {
  on_both use_config "detect_floor: 2s" "hold_down: 200ms" "hold_down_max: 400ms"
  load_over_roce --op write
  wait_for 20 load_has_run_ms 3000
  netem eth0 rate 4mbit
  wait_for 60 load_is_on spare
  for _ in {1..6}; do sha256sum /dev/zero & done
  clear_netem eth0
  wait_for 240 load_is_on fast
  finish '.switches[1].reason | startswith("failback")'
}

slow_both_paths_throttled_stays_put() {
  on_both use_config "detect_floor: 2s"
  load_over_roce --op write --depth 4
  wait_for 20 load_has_run_ms 3000
  netem eth1 rate 4mbit
  netem eth0 rate 4mbit
  wait_for 60 file_has "$TMPDIR/load.log" "fast is congested"
  load_runs_for_ms 4000
  finish '.switch_count == 0'
}
