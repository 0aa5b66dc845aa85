# shellcheck shell=bash
# shellcheck disable=SC2016,SC2034,SC2154  # Single-quoted text is for jq. Variables cross files.
# What the shim's cases share, on both guests.

fixtures=$PWD/tests/lab/preload
work=$TMPDIR/preload
# A control group also holds the processes that daemonise, or start sessions of their own.
programs=/sys/fs/cgroup/preload
nobody=65534

# Sets up both guests, and ends their programs when the case ends.
begin_shim_case() {
  on_b source tests/lab/cases/preload.sh
  [[ -e $OUT/preload.key ]] || "$dts" keygen "$OUT/preload.key" >/dev/null
  trap 'set +e; end_programs; on_b end_programs' EXIT
  on_both prepare_guest
}

prepare_guest() {
  [[ -e ${programs%/*}/cgroup.procs ]] || mount -t cgroup2 cgroup2 "${programs%/*}"
  mkdir -p "$programs" && install -d -o "$nobody" "$work" &&
    install -m 600 -o "$nobody" "$OUT/preload.key" "$TMPDIR/preload.key" || return
  use_config "detect_floor: 500ms" "hold_down: 200ms" "hold_down_max: 200ms" \
    "key_file: preload.key" "preload: {subnets: [${SELF0%.*}.0/24]}"
  find_programs
}

# The packages that tools/dev unpacks may lie in a private home. Only the guest's view of it changes.
find_programs() {
  local directory=${UNPACKED:-} debian llvm boost postgres linux
  source tools/dev.d/release.sh
  PATH=/usr/lib/postgresql/$postgres/bin:$PATH
  [[ -d $directory ]] || return 0
  PATH=$directory/usr/bin:$directory/usr/sbin:$directory/usr/lib/postgresql/$postgres/bin:$PATH
  while [[ -n $directory ]]; do
    chmod o+rx "$directory"
    directory=${directory%/*}
  done
}

end_programs() {
  echo 1 >"$programs/cgroup.kill"
  wait_for 60 file_has "$programs/cgroup.events" "populated 0"
  rm -rf "$work" /dev/shm/dts-*/*
}

# spawn LOG COMMAND...: in the background, until the case ends.
spawn() {
  (echo 0 >"$programs/cgroup.procs" && cd "$work" && "${@:2}") 2>>"$TMPDIR/$1.log" >&2 &
}

shimmed() { DTS_LOG=info exec "$dts" run -- "$@"; }
shimmed_as_user() { DTS_LOG=info as_user "$dts" run -- "$@"; }

listens_on() { [[ -n $(ss -Hltn "sport = $1") ]]; }

# serve PORT COMMAND...
serve() { spawn server "${@:2}" && wait_for 120 listens_on "$1"; }

# drive COMMAND...: starts a client. It goes on until `stop_clients`, or a signal.
drive() {
  spawn load "$@"
  clients+=($!)
}

told_to_stop() { [[ -e $work/stop ]]; }
has_ended() { [[ ! -d /proc/$1 ]]; }

# Every client must end, and succeed.
stop_clients() {
  local client
  : >"$work/stop"
  for client in "${clients[@]}"; do
    wait_for 120 has_ended "$client"
    wait "$client"
  done
}

# carried_are_on PATH COUNT: both guests have that many sockets on dts, all on that path. Sets
# `carried` to their pids, ids and descriptors, and `switches` to their switch counts.
carried_are_on() {
  local summary
  { "$dts" stat --json && on_b "$dts" stat --json; } >"$work/stats.json" &&
    summary=$(jq -ers --arg path "$1" --argjson count "$2" '
      [.[].connections[] | select(.descriptor != null)] | sort_by(.pid, .id, .descriptor)
      | select(length == 2 * $count and all(.path == $path))
      | "\(map([.pid, .id, .descriptor])) \(map(.switches))"' "$work/stats.json") &&
    read -r carried switches <<<"$summary"
}

has_reached() { (($("$1") >= $2)); }

# advances_on PATH COUNT PROGRESS STEP: the number that PROGRESS prints grows by STEP, with no switch
# meanwhile. Sets `packets` to RoCE's in that time. A starved guest may switch, so it tries again.
advances_on() {
  local before
  for _ in {1..5}; do
    wait_for 120 carried_are_on "$1" "$2" || break
    before=$switches packets=$(roce_packets)
    wait_for 120 has_reached "$3" $(($("$3") + $4)) || break
    packets=$(($(roce_packets) - packets))
    if carried_are_on "$1" "$2" && [[ $switches == "$before" ]]; then return; fi
  done
  jq -c '(.connections[] | {pid, descriptor, path, reason, switches, bytes}), .plain[]' \
    "$work/stats.json"
  return 1
}

advances_over_roce() {
  local packets
  advances_on fast "$@"
  ((packets >= $3))
}

# survive COUNT PROGRESS STEP [COMMAND...]: the same COUNT connections advance over RoCE, over TCP
# while their own sockets' link is cut, and over RoCE again. COMMAND runs during the cut.
survive() {
  local first_carried
  advances_over_roce "${@:1:3}"
  first_carried=$carried
  on_both blackhole eth0
  "${@:4}"
  advances_on spare "${@:1:3}"
  on_both heal eth0
  advances_over_roce "${@:1:3}"
  [[ $carried == "$first_carried" ]]
}
