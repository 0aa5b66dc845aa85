# shellcheck shell=bash
# The guests' side of tools/lab/selfcheck. Guest b serves and guest a dials.
set -u

rdma_listens() { [[ $(rdma resource show cm_id) == *LISTEN* ]]; }
received_over() { (($(rdma_counter rxe0 rcvd_pkts) > $1)); }
retried_over() { (($(rdma_counter rxe0 completer_retry_err) > $1)); }

# serve NAME COMMAND...: starts a server, lets the client go, and waits for the server's end.
serve() {
  "${@:2}" &
  wait_for 20 rdma_listens && meet "$1" && wait $!
}

# rping_between SELF PEER [WRAPPER]
rping_between() {
  case $HOST in
    a) meet rping && "${@:3}" timeout 30 rping -c -a "$2" -C 10 -V ;;
    b) serve rping "${@:3}" timeout 30 rping -s -a "$1" -C 10 -V ;;
  esac
}

rc_over_ipv4() { rping_between "$SELF0" "$PEER0"; }
rc_over_ipv6() { rping_between "$SELF0_V6" "$PEER0_V6"; }
rc_without_privileges() { rping_between "$SELF0" "$PEER0" as_user; }

writes_reach_the_device() {
  local before write=(timeout 30 ib_write_bw -d rxe0 -R -F -s 65536 -n 100)
  before=$(rdma_counter rxe0 rcvd_pkts)
  case $HOST in
    a) meet write && "${write[@]}" "$PEER0" ;;
    b) serve write "${write[@]}" && received_over $((before + 100)) ;;
  esac
}

# The writer must go on retrying, with no error and no answer, and carry on once the link heals.
blackhole_hangs_plain_rc() {
  local write=(ib_write_bw -d rxe0 -R -F -s 4096 -t 4 -n 100000000) received retries pid
  received=$(rdma_counter rxe0 rcvd_pkts)
  if [[ $HOST == b ]]; then
    "${write[@]}" &
    wait_for 20 rdma_listens && meet listening && wait_for 20 received_over $((received + 200)) &&
      blackhole eth0 && meet dark && meet hung && heal eth0 && meet healed
    return
  fi
  meet listening || return
  "${write[@]}" "$PEER0" &
  pid=$!
  meet dark && pause 1 || return
  received=$(rdma_counter rxe0 rcvd_pkts) retries=$(rdma_counter rxe0 completer_retry_err)
  pause 5
  kill -0 "$pid" && retried_over "$retries" && ! received_over "$received" &&
    meet hung && wait_for 20 received_over $((received + 20)) && meet healed
}

for check in rc_over_ipv4 rc_over_ipv6 rc_without_privileges writes_reach_the_device \
  blackhole_hangs_plain_rc; do
  if "$check" &>"$TMPDIR/output" && meet "$check"; then
    echo "PASS $check"
  else
    cat "$TMPDIR/output"
    echo "FAIL $check"
    exit 1
  fi
done
