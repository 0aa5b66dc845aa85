# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for jq, or for a shell that runs it later.
# The guests' side of tools/lab/demo: a plain RC connection meets a silent path, and then dts does.
# shellcheck source=tools/lab/guest/load.sh
source tools/lab/guest/load.sh
# shellcheck source=tools/lab/guest/remote.sh
source tools/lab/guest/remote.sh

readonly hang_s=5 scenario=configs/drills/roce-blackhole.yaml time_scale=15

say() { printf '%6.1f s  %s\n' "$((${EPOCHREALTIME/[.,]/} - began_us))e-6" "$*"; }
pings() { grep -c 'ping data' "$TMPDIR/rping.log"; }
has_pinged() { (($(pings) >= $1)); }

show_plain_rc() {
  local pid before
  echo "Plain RC (rping) over Soft-RoCE"
  on_b eval 'rping -s -a "$SELF0" &>/dev/null & wait_for 20 eval "rdma res show cm_id | grep -q LISTEN"'
  : >"$TMPDIR/rping.log"
  began_us=${EPOCHREALTIME/[.,]/}
  # Guest b runs until the last copy of its socket is closed.
  stdbuf -oL rping -c -v -a "$PEER0" &>"$TMPDIR/rping.log" {remote_shell}>&- &
  pid=$!
  wait_for 60 has_pinged 50 && on_both blackhole eth0 || return
  pause 0.2
  before=$(pings)
  say "the RoCE link goes dark, after $before round trips"
  pause "$hang_s"
  kill "$pid" || return
  say "$(($(pings) - before)) more round trips and no error: it hangs"
  on_both heal eth0
}

show_drill() {
  local status=0
  echo
  echo "dts: a drill over Soft-RoCE, with TCP standing by, and bounds scaled for emulation"
  on_both use_config "detect_floor: 100ms" "drills: allow" && on_b start_server || return
  echo "\$ dts drill $scenario $PEER1:7471 --time-scale $time_scale --html drill.html --json"
  # The log would repeat the drill's own lines.
  DTS_LOG=off "$dts" drill "$scenario" "$PEER1:7471" --time-scale "$time_scale" \
    --html "$OUT/drill.html" --json >"$OUT/drill.json" || status=$?
  echo
  jq -r '(.hosts[].checks[] | "\(.state): \(.expected): \(.measured)"),
    "\(.verdict | ascii_upcase) \(.name)", (.reason | select(. != ""))' "$OUT/drill.json"
  return "$status"
}

connect_guests tools/lab/guest/load.sh
if ! show_plain_rc; then
  echo "The demo failed:"
  tail "$TMPDIR/rping.log"
  exit 1
fi
if ! show_drill; then
  echo "The demo failed. The server's log:"
  on_b eval 'cat "$TMPDIR/server.log"'
  exit 1
fi
