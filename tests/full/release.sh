#!/usr/bin/env bash
# A build of the release and this one talk in both directions through cuts.
#
# Usage: tests/full/release.sh [CASE...]
# shellcheck disable=SC2317  # The cases are called by name.
set -euo pipefail
BASH_ARGV0=$(realpath "$0") # Each case runs this file again, from the repository's root.
cd "$(dirname "$0")/../.."

released_dts=$(tests/full/released_dts)
[[ -n ${CASE:-} ]] || bazel build //tools/cli:dts //frontends/preload

DTS=bazel-bin/tools/cli/dts
shim=$PWD/bazel-bin/frontends/preload/libdts_preload.so
released_shim=${released_dts%/*}/libdts_preload.so
sockets=(/usr/bin/python3 -B "$PWD/tests/preload/hosts/sockets.py")
source tools/cli/drill/command/harness.sh

readonly server_address=192.0.2.2:7471

# start_hosts TRANSPORT SERVER_PROGRAM CLIENT_PROGRAM: `fast` is on eth0 and `spare` on eth1. Sets
# `server_dts` and `client_dts`, the commands that run each program on its host.
start_hosts() {
  add_host peer
  add_link peer eth0 192.0.2
  add_link peer eth1 198.51.100
  server_dts=(ip netns exec peer env DTS_RUN_DIR=/run/server "$2")
  client_dts=("$3")
  "$released_dts" keygen key
  export DTS_CONFIG=$PWD/dts.yaml
  # The session outlasts every wait here, so no case can pass by its timeout.
  printf '%s\n' "paths:" "- {name: fast, transport: $1, interface: eth0}" \
    "- {name: spare, transport: tcp, interface: eth1}" "key_file: key" "detect_floor: 300ms" \
    "hold_down: 200ms" "hold_down_max: 200ms" "first_path_wait: 30s" "connect_timeout: 60s" \
    "session_timeout: 10min" >dts.yaml
}

server_shows() { "${server_dts[@]}" stat --json | jq -e "$1" >/dev/null; }
client_shows() { "${client_dts[@]}" stat --json | jq -e "$1" >/dev/null; }

# both_are FILTER: it holds for the one connection, at both ends.
both_are() {
  local filter=".connections | length == 1 and all($1)"
  server_shows "$filter" && client_shows "$filter"
}

# works_on PATH: waits until both ends are on it, and the load has then gone further.
works_on() {
  local operations
  await both_are ".state == \"running\" and .path == \"$1\""
  operations=$("${client_dts[@]}" stat --json | jq '.connections[0].operations')
  await client_shows ".connections[0] | .path == \"$1\" and .operations > $operations + 1000"
}

has_ended() { ! kill -0 "$1" 2>/dev/null; }

# ends PID STATUS
ends() {
  await has_ended "$1"
  exits "$@"
}

bench_reports() { jq -e "$1" out >/dev/null || fail "not $1"; }

start_server() {
  "${server_dts[@]}" serve --listen :7471 >serve.log 2>serve.err &
  listening serve.log
}

start_load() {
  "${client_dts[@]}" bench "$server_address" --op mixed --verify --duration 1h --json >out 2>err &
  client=$!
  await both_are .protected
  works_on fast
}

a_load_survives_cuts() {
  start_server
  start_load
  cut_link eth0
  works_on spare
  heal_link eth0
  works_on fast

  await both_are .protected
  cut_link eth1
  cut_link eth0
  await both_are '.state == "suspended"'
  heal_link eth1
  works_on spare

  kill -TERM "$client"
  ends "$client" 0
  bench_reports '.verified and .errors == 0 and .path == "spare"'
  # A busy machine may add switches for congestion between these.
  bench_reports '[.switches[] | .from + ">" + .to] | join(" ") |
    test("fast>spare.* spare>fast.* fast>spare$")'
  await server_shows '.connections == [] and (.processes[0].totals | .opened == 1 and .failed == 0)'
  kill -TERM "$server"
  ends "$server" 0
}

a_stream_survives_a_cut() {
  local end
  for end in server client; do
    head -c 8M /dev/urandom >"$end.first"
    head -c 8M /dev/urandom >"$end.second"
    mkfifo "$end.pause" # It holds the second half back until something opens and closes it.
  done
  "${server_dts[@]}" pipe --listen :7471 < <(cat server.{first,pause,second}) >client.copy 2>pipe.log &
  listening pipe.log
  "${client_dts[@]}" pipe "$server_address" < <(cat client.{first,pause,second}) >server.copy 2>err &
  client=$!
  for end in server client; do await cmp -s "$end.first" "$end.copy"; done
  await both_are '.protected and .path == "fast"'

  cut_link eth0
  for end in server client; do : >"$end.pause"; done
  ends "$client" 0
  ends "$server" 0
  for end in server client; do
    cat "$end".{first,second} | cmp - "$end.copy" || fail "the $end's stream differs"
  done
}

a_killed_peer_is_noticed() {
  start_server
  start_load
  kill -KILL "$client"
  await server_shows '.connections == [] and .processes[0].totals.failed == 1'

  start_load
  kill -KILL "$server"
  ends "$client" 1
  bench_reports '.errors == 1 and .verified == false'
}

# the_release_stays_in_the_clear NEW_END_LOG
the_release_stays_in_the_clear() {
  start_server
  start_load
  [[ $(grep -c 'not encrypted on fast, spare' "$1") == 1 ]] || fail 'not one warning'
  { "$DTS" stat --prometheus && DTS_RUN_DIR=/run/server "$DTS" stat --prometheus; } >metrics
  grep -q '^dts_connections_unencrypted.* 1$' metrics || fail 'no metric'
  kill -TERM "$client" "$server"
  wait
  { cat dts.yaml && echo 'encrypt: required'; } >strict.yaml
}

test_a_released_server_is_not_encrypted_and_can_be_refused() {
  start_hosts tcp "$released_dts" "$DTS"
  the_release_stays_in_the_clear err
  start_server
  ! "$DTS" bench "$server_address" --config strict.yaml 2>err || fail 'it has connected'
  has err 'encrypt: required'
}

test_a_released_client_is_not_encrypted_and_can_be_refused() {
  start_hosts datagram "$DTS" "$released_dts"
  the_release_stays_in_the_clear serve.err
  DTS_CONFIG=strict.yaml start_server
  ! "$released_dts" bench "$server_address" 2>err || fail 'it has connected'
  has err 'encrypt: required'
}

test_a_release_with_no_paths_gets_no_found_standby() {
  start_hosts tcp "$released_dts" "$DTS"
  echo 'key_file: key' >dts.yaml
  start_server
  "$DTS" bench "$server_address" --duration 1h &>bench.log &
  await client_shows '.connections[0] | .operations > 0 and [.paths[].name] == ["roce", "tcp"]'
}

server_listens() { [[ -n $(ip netns exec peer ss -Hltn sport = 9000) ]]; }

# shims_stay_on_plain_tcp SERVER_SHIM CLIENT_SHIM: the released shim tries a connection at once here.
shims_stay_on_plain_tcp() {
  start_hosts tcp "$DTS" "$DTS"
  echo "preload: {subnets: [192.0.2.0/24]}" >>dts.yaml
  export DTS_PRELOAD_AFTER=0 DTS_LOG=info
  ip netns exec peer env DTS_RUN_DIR=/run/server LD_PRELOAD="$1" "${sockets[@]}" serve 9000 &>server.log &
  await server_listens
  { echo connect 192.0.2.2 9000 3 && seq 200 | sed 's/.*/ping/'; } |
    LD_PRELOAD=$2 "${sockets[@]}" client >out 2>client.log
  [[ $(grep -cx ok out) == 201 ]] || fail "$(sort out | uniq -c)"
  await grep -q 'not protected: the peer' server.log client.log
}

test_a_new_shim_talks_to_a_released_server() { shims_stay_on_plain_tcp "$released_shim" "$shim"; }
test_a_released_shim_talks_to_a_new_server() { shims_stay_on_plain_tcp "$shim" "$released_shim"; }

for check in a_load_survives_cuts a_stream_survives_a_cut a_killed_peer_is_noticed; do
  for transport in tcp datagram; do
    eval "test_${check}_on_${transport}_with_the_release_as_server() {
      start_hosts $transport \"\$released_dts\" \"\$DTS\"; $check; }"
    eval "test_${check}_on_${transport}_with_the_release_as_client() {
      start_hosts $transport \"\$DTS\" \"\$released_dts\"; $check; }"
  done
done

run_cases "$@"
