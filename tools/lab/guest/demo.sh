# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# The guests' side of tools/lab/demo: dts and a plain RC connection meet the same dead link.
# shellcheck source=tools/lab/guest/load.sh
source tools/lab/guest/load.sh
# shellcheck source=tools/lab/guest/remote.sh
source tools/lab/guest/remote.sh

readonly hang_s=5

say() { printf '%6.1f s  %s\n' "$((${EPOCHREALTIME/[.,]/} - began_us))e-6" "$*"; }
pings() { grep -c 'ping data' "$TMPDIR/rping.log"; }
has_pinged() { (($(pings) >= $1)); }

show_plain_rc() {
  local pid before
  echo "Plain RC (rping) over Soft-RoCE"
  on_b eval 'rping -s -a "$SELF0" &>/dev/null & wait_for 20 eval "rdma res show cm_id | grep -q LISTEN"'
  : >"$TMPDIR/rping.log"
  began_us=${EPOCHREALTIME/[.,]/}
  stdbuf -oL rping -c -v -a "$PEER0" &>"$TMPDIR/rping.log" &
  pid=$!
  wait_for 30 has_pinged 200 && on_both blackhole eth0 || return
  pause 0.2
  before=$(pings)
  say "the RoCE link goes dark, after $before round trips"
  pause "$hang_s"
  kill "$pid" || return
  say "$(($(pings) - before)) more round trips and no error: it hangs"
  on_both heal eth0
}

show_dts() {
  echo
  echo "dts: verified sends, writes, reads and atomics, with TCP standing by"
  on_both use_config && on_b start_server || return
  start_load "$PEER1:7471" --op mixed --verify || return
  began_us=${EPOCHREALTIME/[.,]/}
  say "running on RoCE"
  wait_for 30 load_has_run_ms 3000 && load_is_on fast && on_both blackhole eth0 || return
  say "the RoCE link goes dark"
  wait_for 30 load_is_on spare && load_runs_for_ms 2000 || return
  stop_load
  report '.switches[0] as $s
    | "          switched to TCP: \($s.reason)",
      "          operations: \($s.ops_before) before, \(.ops - $s.ops_before) after",
      "          stall: \($s.stall_ms | round) ms (emulated)",
      "          \(.lost) lost, \(.duplicated) duplicated, \(.corrupt) corrupt"' &&
    report '.verified' >/dev/null
}

connect_guests tools/lab/guest/load.sh
if ! show_plain_rc || ! show_dts; then
  echo "The demo failed:"
  cat "$TMPDIR"/*.log "$TMPDIR"/load.json
  exit 1
fi
