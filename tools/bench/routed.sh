# shellcheck shell=bash disable=SC2154,SC2034
# One transport against another, across namespaces that the caller joins as it needs.

# shellcheck source=tools/bench/network.sh
source tools/bench/network.sh

client='' server='' router='' near='' far=''
client_ip=192.0.2.1 server_ip=198.51.100.1
declare -A ports=([datagram]=7471 [tcp]=7472 [rival]=7473) load_pids=()

# attach_hosts ROUTER ROUTER: puts $client behind the first one's `left`, and $server behind the
# second's `right`. A queue on a sending host would see whole GSO batches, and would hold the sender
# back. So queues go on routers, and the hosts cut their batches into packets as a NIC does.
attach_hosts() {
  local name
  join "$client" eth0 "$client_ip" "$1" left 192.0.2.2
  join "$server" eth0 "$server_ip" "$2" right 198.51.100.2
  for name in "$client" "$server"; do
    ip netns exec "$name" ethtool -K eth0 tso off tx-udp-segmentation off >/dev/null
  done
  use_controller cubic
}

# By route, since a namespace may have as its default only what the host allows.
use_controller() {
  ip -n "$client" route replace default via 192.0.2.2 congctl "$1"
  ip -n "$server" route replace default via 198.51.100.2 congctl "$1"
}

# counter NAMESPACE INTERFACE NAME
counter() { ip netns exec "$1" cat "/sys/class/net/$2/statistics/$3"; }

# check_packets ROUTER: fails if batches reached it uncut.
check_packets() {
  (($(counter "$1" left rx_bytes) <= 1514 * $(counter "$1" left rx_packets))) ||
    die "the router was given packets above the MTU"
}

# serve CONTENDER...: each has one path and default settings. A `rival` is a second TCP.
serve() {
  local each
  export DTS_RUN_DIR=$scratch/run
  for each; do
    echo "{paths: [{name: $each, transport: ${each/rival/tcp}}], connect_timeout: 20s," \
      "first_path_wait: 10s}" >"$scratch/$each.yaml"
    : >"$scratch/$each.server"
    ip netns exec "$server" "$scratch/dts" --config "$scratch/$each.yaml" serve \
      --listen ":${ports[$each]}" &>"$scratch/$each.server" &
  done
  for each; do wait_for_text "$scratch/$each.server" "listening on"; done
}

# start_load CONTENDER OPERATION BYTES: sixteen at a time. Returns once it runs.
start_load() {
  load_bytes=$3
  : >"$scratch/$1.log"
  ip netns exec "${load_from:-$client}" "$scratch/dts" --config "$scratch/$1.yaml" bench \
    "$server_ip:${ports[$1]}" --op "$2" --size "$3" --depth 16 --duration 1h --json --progress \
    >"$scratch/$1.json" 2>"$scratch/$1.log" &
  load_pids[$1]=$!
  wait_for_text "$scratch/$1.log" "progress:"
}

# Sets load_ms and load_ops from the newest progress line.
read_progress() {
  local log
  IFS= read -r -d '' log <"$scratch/$1.log" || true
  [[ ${log##*progress:} =~ elapsed_ms=([0-9]+)\ ops=([0-9]+) ]] || fail "no progress in: $log"
  load_ms=${BASH_REMATCH[1]} load_ops=${BASH_REMATCH[2]}
}

# Sets ticks and idle_ticks, for all processors together.
read_processors() {
  local user nice system idle iowait irq softirq
  read -r _ user nice system idle iowait irq softirq _ </proc/stat
  idle_ticks=$((idle + iowait)) ticks=$((user + nice + system + idle + iowait + irq + softirq))
}

# measure WARM_UP_SECONDS SECONDS CONTENDER...: sets rates, in bytes per second, and busy_percent.
# Then it stops the loads, and fails unless each kept to its path without an error.
measure() {
  local each bytes start_ticks start_idle
  local -A start_ms start_ops
  declare -gA rates=()
  pause "$1"
  for each in "${@:3}"; do
    read_progress "$each"
    start_ms[$each]=$load_ms start_ops[$each]=$load_ops
  done
  read_processors
  start_ticks=$ticks start_idle=$idle_ticks
  pause "$2"
  read_processors
  busy_percent=$((100 - 100 * (idle_ticks - start_idle) / (ticks - start_ticks)))
  for each in "${@:3}"; do
    read_progress "$each"
    ((load_ms > start_ms[$each])) || fail "the $each load has stopped: $(<"$scratch/$each.log")"
    bytes=$(((load_ops - start_ops[$each]) * load_bytes))
    rates[$each]=$((bytes * 1000 / (load_ms - start_ms[$each])))
    kill -TERM "${load_pids[$each]}"
  done
  for each in "${@:3}"; do
    if ! wait "${load_pids[$each]}" ||
      [[ $(<"$scratch/$each.json") != *"\"path\":\"$each\""*'"switch_count":0,'* ]]; then
      fail "the $each load failed or left its path: $(<"$scratch/$each.json")"
    fi
  done
}

# record CASE CONTENDER VALUE
record() {
  printf '{"case":"%s","who":"%s","value":%s,"busy":%s}\n' "$@" "$busy_percent" >>"$scratch/records"
}

# table FORMAT JQ_PROGRAM: the program gets the records, and gives an array for each row.
table() {
  jq -sr "$statistics"'
    def cases: to_entries | group_by(.value.case) | sort_by(.[0].key)[] | map(.value);
    def of($who): map(select(.who == $who).value);
    def spread(f): "\(median | f) (\(min | f) to \(max | f))";
    def busy($who): "\(map(select(.who == $who).busy) | median)%";'"$2 | .[]" "$scratch/records" |
    xargs -d '\n' printf "$1\n"
}
