# shellcheck shell=bash disable=SC2154,SC2034  # `dts` and `server` belong to the shared steps.
# The programs of examples/, over RoCE.

# start_example PROGRAM ARGUMENT...: on b, as its server. Standard output goes to $TMPDIR/output.
start_example() {
  rm -f "$TMPDIR/output"
  "bazel-bin/examples/$1" "${@:2}" >"$TMPDIR/output" 2>"$TMPDIR/server.log" &
  server=$!
  wait_for 30 grep -qs "^listening on" "$TMPDIR/output" "$TMPDIR/server.log"
}

output_reaches() { (($(stat -c %s "$TMPDIR/output") >= $1)); }

# copy_has_ended DIGEST
copy_has_ended() {
  local receiver=$server
  server=
  wait "$receiver" && [[ $(md5sum <"$TMPDIR/output") == "$1" ]]
}

# copies PROGRAM RECEIVER_IP COMMAND...: the command runs when the first half has crossed RoCE.
copies() {
  local packets half=$((512 << 10))
  packets=$(roce_packets)
  head -c $((2 * half - 1)) /dev/urandom >"$TMPDIR/input"
  on_b source tests/lab/cases/examples.sh
  on_b start_example "copy/$1" receive "$2" 7471
  {
    head -c "$half" "$TMPDIR/input"
    on_b wait_for 60 output_reaches "$half" >&2
    roce_packets_over $((packets + half / 4096))
    "${@:3}" >&2
    tail -c "+$((half + 1))" "$TMPDIR/input"
  } | timeout 90 "bazel-bin/examples/copy/$1" send "$2" 7471
  on_b copy_has_ended "$(md5sum <"$TMPDIR/input")"
}

test_example_copies_with_raw_verbs() { copies with_verbs "$PEER0" true; }
test_example_copies_with_dts_through_a_blackhole() { copies with_dts "$PEER1" on_both blackhole eth0; }

test_example_block_store_passes_a_drill() {
  local packets client drill=("$dts" drill examples/blockstore/drill.yaml --time-scale 10 --json)
  on_both use_config "detect_floor: 300ms" "hold_down: 200ms" "drills: allow"
  on_b source tests/lab/cases/examples.sh
  on_b start_example blockstore/blockstore :7471 :7472
  packets=$(roce_packets)
  bazel-bin/examples/blockstore/blockclient 0 16 "$PEER1:7471" "$PEER1:7472" &>"$TMPDIR/load.log" &
  client=$!
  wait_for 60 grep -q "first pass verified" "$TMPDIR/load.log"
  roce_packets_over $((packets + 64))
  on_b "${drill[@]}"
  kill "$client"
  wait "$client"
  [[ $(grep -cE 'after ([2-9]|[0-9]{2,}) switches' "$TMPDIR/load.log") == 2 ]]
}

test_example_kv_cache_survives_a_blackhole() {
  local packets client
  on_b source tests/lab/cases/examples.sh
  on_b start_example kvcache/kvserver :7471
  packets=$(roce_packets)
  bazel-bin/examples/kvcache/kvclient "$PEER1:7471" prompt &>"$TMPDIR/load.log" &
  client=$!
  wait_for 60 grep -q "verified on fast" "$TMPDIR/load.log"
  roce_packets_over $((packets + 1024))
  on_both blackhole eth0
  wait_for 60 grep -q "verified on spare" "$TMPDIR/load.log"
  kill "$client"
  wait "$client"
}
