# shellcheck shell=bash
# shellcheck disable=SC2016  # Single-quoted text is for a shell that runs it later.
# Starts Open MPI jobs from guest a, with a rank on each guest. It needs remote.sh.

# prepare_mpirun: sets `mpirun`, an array. The launcher stays on eth2, which no fault touches.
prepare_mpirun() {
  # Its stand-in for ssh must exist on both guests.
  on_both eval 'printf "#!/bin/sh\nshift; echo \"\$*\" | busybox nc $PEER2 7001\n" >"$TMPDIR/rsh"'
  on_both eval 'chmod +x "$TMPDIR/rsh"'
  on_b eval 'ss -Hltn sport = 7001 | grep -q . || { busybox nc -ll -p 7001 -e sh &>/dev/null & }'
  on_b wait_for 30 sh -c 'ss -Hltn sport = 7001 | grep -q .'
  # shellcheck disable=SC2034
  mpirun=(mpirun.openmpi --allow-run-as-root --host "$SELF2,$PEER2" --mca oob_tcp_if_include eth2
    --mca plm_rsh_agent "$TMPDIR/rsh")
}
