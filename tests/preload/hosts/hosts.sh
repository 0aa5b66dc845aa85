# shellcheck shell=bash
# shellcheck disable=SC2034  # The tests use these variables.
# Two hosts for the shim's tests. This one is 192.0.2.1 and `peer` is 192.0.2.2 on eth0, which the
# programs' own sockets use. eth1 is the spare.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh
allow_another_user

fixtures=$PWD/tests/preload/hosts
system_python=(/usr/bin/python3 -B)
# libtsan or libasan, if the shim was built with one.
shim_runtime=$(ldd "${DTS%/tools/cli/dts}/frontends/preload/libdts_preload.so" | grep -om1 'lib[at]san[^ ]*' | head -n 1 || true)
if [[ $shim_runtime == libtsan* ]]; then # Unless it comes first, it does not see Python's threads start.
  # shellcheck disable=SC2016
  system_python=(/bin/sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"' "$shim_runtime" "${system_python[@]}")
fi
sockets=("${system_python[@]}" "$fixtures/sockets.py")
restricted=${DTS%/tools/cli/dts}/tests/preload/hosts/restricted
server_host=192.0.2.2

set_up() {
  mount -t tmpfs none /run
  ip link set lo up
  add_host peer
  add_link peer eth0 192.0.2
  add_link peer eth1 198.51.100
  "$DTS" keygen key >/dev/null
  export DTS_CONFIG=$PWD/dts.yaml
  printf '%s\n' "paths:" "- {name: fast, transport: tcp, interface: eth0}" \
    "- {name: spare, transport: tcp, interface: eth1}" "key_file: key" "heartbeat: 100ms" \
    "hold_down: 200ms" "hold_down_max: 200ms" "connect_timeout: 60s" \
    "preload: {subnets: [192.0.2.0/24]}" >dts.yaml
}

peer_listens() { [[ -n $(on_peer ss -Hltn "sport = $1") ]]; }

# serve PORT COMMAND...: starts it on the peer.
serve() {
  on_peer "${@:2}" &>>server.log &
  await peer_listens "$1"
}

# sockets_are COUNT FILTER: dts carries that many sockets on the two hosts, and FILTER holds for each.
sockets_are() { stat_says "map(select(.descriptor != null)) | length == $1 and all($2)"; }
plain_because() { "$DTS" stat --json | jq -e --arg why "$1" 'any(.plain[]; .reason | contains($why))' >/dev/null; }
