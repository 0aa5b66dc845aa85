# shellcheck shell=bash
# Functions that every lab script can call. `boot` exports them, so child shells have them too.

# pause SECONDS: like sleep, but starts no process, which is costly under emulation.
pause() {
  read -r -t "$1" <>/run/lab/silence || true
}

# wait_for SECONDS COMMAND...: repeats the command until it succeeds; fails after whole SECONDS.
wait_for() {
  local wait_for_deadline_us=$((${EPOCHREALTIME/[.,]/} + $1 * 1000000))
  until "${@:2}"; do
    if ((${EPOCHREALTIME/[.,]/} >= wait_for_deadline_us)); then
      echo "wait_for: still failing after $1 s: ${*:2}" >&2
      return 1
    fi
    pause 0.1
  done
}

# meet NAME [SECONDS]: returns once the peer has called `meet NAME` as often as this guest.
# Fails when the peer's script has ended, or after SECONDS (default 120).
meet() {
  local mark=/run/lab/shared/meet.${1//\//_} limit_s=${2:-120} start_s=$SECONDS round=0
  while [[ -e $mark.$round.$HOST ]]; do round=$((round + 1)); done
  : >"$mark.$round.$HOST"
  until [[ -e $mark.$round.$PEER_HOST ]]; do
    # The peer may have come and gone since the check above.
    if [[ -e /run/lab/shared/$PEER_HOST.status && ! -e $mark.$round.$PEER_HOST ]]; then
      echo "meet $1: the script on $PEER_HOST has ended" >&2
      return 1
    elif ((SECONDS - start_s > limit_s)); then
      echo "meet $1: $PEER_HOST did not come within $limit_s s" >&2
      return 1
    fi
    pause 0.05
  done
}

# blackhole INTERFACE: silently drops everything that arrives there. A drop on the way out would
# be reported to the sender's stack, which a dead link never does.
blackhole() {
  heal "$1" && tc filter add dev "$1" ingress pref 1 matchall action drop
}

# heal INTERFACE: undoes `blackhole`, if any, and leaves the script's other tc rules alone.
heal() {
  if [[ ! -e /sys/class/net/$1 ]]; then
    echo "no such interface: $1" >&2
    return 1
  fi
  tc filter del dev "$1" ingress pref 1 2>/dev/null || true
}

# rdma_counter DEVICE NAME: prints a port counter, such as `rdma_counter rxe0 rcvd_pkts`.
rdma_counter() {
  local value
  read -r value <"/sys/class/infiniband/$1/ports/1/hw_counters/$2" && echo "$value"
}

# as_user COMMAND...: runs a program as `nobody`, without capabilities.
as_user() {
  setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}
