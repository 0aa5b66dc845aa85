# shellcheck shell=bash disable=SC2016,SC2154
# `dts doctor` with a real device: what is wrong with a host, and with the way to its peer.

# doctor STATUS [ARGUMENT...]: it exits so. Its report takes the place of the load's.
doctor() {
  local status=0
  "${wrap[@]}" "$dts" doctor --json "${@:2}" >"$TMPDIR/load.json" || status=$?
  ((status == $1))
}

# doctor_found 'STATUS CHECK SUBJECT: PATTERN'...: each matches a finding's message and fix.
doctor_found() {
  jq -e '[.findings[] | "\(.status) \(.check) \(.subject // ""): \(.message) \(.fix)"] as $lines |
    all($ARGS.positional[]; . as $wanted | any($lines[]; test("^" + $wanted)))' --args "$@" \
    <"$TMPDIR/load.json"
}

slow_doctor_tells_a_hosts_faults_apart() {
  trap 'ip link set eth0 mtu 4200 up' EXIT
  doctor 0
  report 'all(.findings[]; .status == "ok") and (.devices[0] | .name == "rxe0" and .active and
    .interface == "eth0" and .mtu == 4096 and any(.gids[]; .address == env.SELF0))'

  wrap_with prlimit --memlock=65536
  doctor 0
  doctor_found 'ok memlock : CAP_IPC_LOCK'
  wrap_with prlimit --memlock=65536 setpriv --reuid=65534 --regid=65534 --clear-groups
  doctor 1
  doctor_found 'error memlock : .*64KiB.*ulimit -l'

  wrap_with unshare --mount sh -c 'install -m 600 /dev/null "$TMPDIR/locked" &&
    mount --bind "$TMPDIR/locked" /dev/infiniband/uverbs0 &&
    exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"' sh
  doctor 1
  doctor_found 'error permission : .*uverbs0'

  wrap_with unshare --net env -u DTS_CONFIG
  doctor 0
  doctor_found 'warning gid rxe0:1: .*namespace'

  wrap_with
  ip link set eth0 mtu 1500
  printf '%s\n' 'paths:' '- {name: fast, transport: roce}' \
    '- {name: typo, transport: roce, interface: rxe0}' \
    '- {name: plain, transport: roce, interface: eth1}' >"$DTS_CONFIG"
  doctor 1
  doctor_found 'warning mtu fast: .*1024.*mtu 4192' 'error path typo: .*its interface, "eth0"' \
    'error path plain: no RoCEv2 GID'
  ip link set eth0 down
  doctor 1
  doctor_found 'warning port rxe0:1: .*ip link set dev eth0 up'
}

slow_doctor_tries_each_path() {
  local bit
  trap 'ip route del "$PEER1" dev eth0' EXIT
  on_b start_server
  doctor 0 "$PEER1:7471"
  doctor_found 'ok peer fast: round trip.*rxe0:1, GID.*MTU 4096' 'ok peer spare: round trip' \
    'ok shared_nic'

  # The spare is routed over RoCE's link, where a hop drops UDP packets of 2048 bytes and more.
  on_b stop_server
  on_b sed -i "s/interface: eth1/address: $PEER1/" "$DTS_CONFIG"
  sed -i "s/interface: eth1/address: $SELF1/" "$DTS_CONFIG"
  on_b start_server
  ip route add "$PEER1" dev eth0
  for bit in 0x800 0x1000; do
    on_b tc filter add dev eth0 ingress protocol ip u32 match ip protocol 17 0xff \
      match u16 "$bit" "$bit" at 2 action drop
  done
  doctor 1 "$PEER1:7471"
  doctor_found 'warning shared_nic fast, spare: both are routed over interface eth0' \
    'error peer fast: .*full-size traffic does not cross' 'ok peer spare: round trip'
}
