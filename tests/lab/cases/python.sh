# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for a shell that runs it later.
# The Python module over RoCE.
# shellcheck source=tools/lab/guest/load.sh
source tools/lab/guest/load.sh

slow_python_hands_off_a_kv_cache_through_a_blackhole() {
  local packets
  on_both use_config "detect_floor: 100ms"
  on_both cp -r frontends/python/dts bazel-bin/frontends/python/dts examples/python/kv_handoff.py "$TMPDIR"
  on_b eval '/usr/bin/python3 -B "$TMPDIR/kv_handoff.py" decode :7474 &>"$TMPDIR/server.log" & server=$!'
  on_b wait_for 120 grep -qs "listening on .*:7474" "$TMPDIR/server.log"
  packets=$(roce_packets)
  : >"$TMPDIR/load.log"
  env --default-signal=INT /usr/bin/python3 -B "$TMPDIR/kv_handoff.py" prefill "$PEER1:7474" \
    &>"$TMPDIR/load.log" &
  wait_for 120 file_has "$TMPDIR/load.log" "went over fast"
  wait_for 60 roce_packets_over $((packets + 500))
  on_both blackhole eth0
  wait_for 60 file_has "$TMPDIR/load.log" "went over spare"
  kill -INT $!
  wait $!
  on_b eval 'wait "$server" && server= && grep "^checked [1-9]" "$TMPDIR/server.log"'
}
