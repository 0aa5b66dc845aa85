# shellcheck shell=bash
# A drill that is killed in the middle of a fault leaves none behind, on real RoCE.
# shellcheck disable=SC2154  # `dts` and `load` come from load.sh.

# start_long_drill FAULT: on the running load.
start_long_drill() {
  echo "steps: [inject: {$1, for: 1h}]" >"$TMPDIR/outage.yaml"
  "$dts" drill "$TMPDIR/outage.yaml" --pid "$load" --allow-interface-faults --time-scale 5 &
  drill=$!
}

load_is_protected() { "$dts" stat "$load" --json | jq -e '.connections[0].protected' >/dev/null; }
queue_of_eth0_has() { [[ $(tc qdisc show dev eth0) == *"$1"* ]]; }
queue_of_eth0_is() { [[ $(tc qdisc show dev eth0) == "$1" ]]; }

slow_killed_drill_leaves_no_netem_and_no_blackhole() {
  local drill queue
  queue=$(tc qdisc show dev eth0)
  on_both use_config "detect_floor: 300ms" "hold_down: 200ms" "drills: allow"
  load_over_roce --op write --size 4KiB --depth 2

  wait_for 30 load_is_protected
  start_long_drill "fault: blackhole, path: fast"
  wait_for 60 load_is_on spare
  kill -KILL "$drill"
  wait_for 60 load_is_on fast
  wait_for 30 roce_packets_over $(($(roce_packets) + 100))

  wait_for 30 load_is_protected
  start_long_drill "fault: netem, interface: eth0, delay: 2ms, jitter: 1ms, loss: 1%, rate: 80Mbit/s"
  wait_for 60 queue_of_eth0_has netem
  queue_of_eth0_has "delay 2ms  1ms loss 1% rate 80Mbit"
  kill -KILL "$drill"
  wait_for 20 queue_of_eth0_is "$queue"
  load_advances
  finish '.switch_count >= 2'
}
