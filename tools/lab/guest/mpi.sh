# shellcheck shell=bash
# shellcheck disable=SC2016,SC2154  # Single-quoted text is for jq, or for a shell that runs it later.
# Starts Open MPI jobs from guest a, with a rank on each guest. It needs remote.sh and load.sh.

# prepare_mpirun: sets `mpirun`, an array. The launcher stays on eth2, which no fault touches.
prepare_mpirun() {
  # Its stand-in for ssh must exist on both guests.
  on_both eval 'printf "#!/bin/sh\nshift; echo \"\$*\" | busybox nc $PEER2 7001\n" >"$TMPDIR/rsh"'
  on_both eval 'chmod +x "$TMPDIR/rsh"'
  on_b eval 'ss -Hltn sport = 7001 | grep -q . || { busybox nc -ll -p 7001 -e sh &>/dev/null & }'
  on_b wait_for 30 sh -c 'ss -Hltn sport = 7001 | grep -q .'
  mpirun=(mpirun.openmpi --allow-run-as-root --host "localhost,$PEER2" --mca oob_tcp_if_include eth2
    --mca plm_rsh_agent "$TMPDIR/rsh")
}

# start_job WRAPPER...: sets `job`, and returns once its rounds advance.
start_job() {
  rm -f "$TMPDIR/stop"
  : >"$TMPDIR/load.log"
  # Guest b runs until the last copy of its socket is closed.
  "${mpirun[@]}" "$@" bazel-bin/tests/libfabric/checked_job "$TMPDIR/stop" &>"$TMPDIR/load.log" \
    {remote_shell}>&- &
  job=$!
  job_advances
}

finish_job() { : >"$TMPDIR/stop" && wait "$job"; }

job_rounds() { grep -c '^round' "$TMPDIR/load.log" || true; }
job_has_done() { (($(job_rounds) >= $1)); }
job_advances() { wait_for 120 job_has_done $(($(job_rounds) + 3)); }
# Open MPI 5 opens a second endpoint for one-sided calls.
job_is_on() {
  local most=2
  [[ -z $(compgen -G '/usr/lib/*/libopen-rte.so*') ]] || most=1
  "$dts" stat --json | jq -e --arg path "$1" --argjson most "$most" \
    '[.connections[].path] | length <= $most and unique == [$path]' >/dev/null
}
