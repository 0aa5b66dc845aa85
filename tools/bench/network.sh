# shellcheck shell=bash disable=SC2154
# Two namespaces, $client and $server, joined by the veth links eth0 and eth1, and dts across them.

server_ip=192.0.2.2

make_network() {
  local name link subnets=(192.0.2 198.51.100)
  ((EUID == 0)) || die "network namespaces need root"
  client=${scratch##*/}-client server=${scratch##*/}-server
  for name in "$client" "$server"; do
    ip netns add "$name" || die "cannot make a network namespace"
    namespaces+=("$name")
    ip -n "$name" link set lo up
  done
  for link in 0 1; do
    ip -n "$client" link add "eth$link" type veth peer name "eth$link" netns "$server"
    ip -n "$client" address add "${subnets[link]}.1/24" dev "eth$link"
    ip -n "$server" address add "${subnets[link]}.2/24" dev "eth$link"
    ip -n "$client" link set "eth$link" up
    ip -n "$server" link set "eth$link" up
  done
  for name in "$client" "$server"; do
    for link in 0 1; do wait_for_link "$name" "eth$link"; done
  done
}

# The kernel may take a second to notice a carrier.
wait_for_link() {
  local deadline=$((SECONDS + 10))
  until [[ $(ip -n "$1" link show "$2") == *"state UP"* ]]; do
    ((SECONDS < deadline)) || die "$2 did not come up"
    pause 0.05
  done
}

# start_server CONFIG [SERVE_OPTION...]: adds the two paths to CONFIG, for both ends.
start_server() {
  export DTS_CONFIG=$scratch/dts.yaml
  cat "$1" - >"$DTS_CONFIG" <<END

paths:
  - {name: first, transport: tcp, interface: eth0}
  - {name: second, transport: tcp, interface: eth1}
END
  : >"$scratch/server.log"
  ip netns exec "$server" "$scratch/dts" serve --listen :7471 "${@:2}" &>"$scratch/server.log" &
  server_pid=$!
  wait_for_text "$scratch/server.log" "listening on"
}

stop_server() { kill -TERM "$server_pid" && wait "$server_pid"; }

# start_load BENCH_OPTION...: returns once it runs. It goes on until stop_load.
start_load() {
  : >"$scratch/load.log"
  ip netns exec "$client" "$scratch/dts" bench "$server_ip:7471" --verify --json --progress \
    --duration 24h "$@" >"$scratch/load.json" 2>"$scratch/load.log" &
  load_pid=$!
  wait_for_text "$scratch/load.log" "progress:"
}

# Waits for the operations in flight, and fails unless every one was verified.
stop_load() {
  kill -TERM "$load_pid" || true
  wait "$load_pid" && return
  grep -v '^progress:' "$scratch/load.log" | tail -n 20 >&2 || true
  fail "the load failed: $(<"$scratch/load.json")"
}
