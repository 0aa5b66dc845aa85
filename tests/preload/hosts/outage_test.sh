#!/bin/bash
# Socket programs under the shim, on two hosts whose links fail.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck disable=SC2016  # Single-quoted text is for a shell that runs it later.
# shellcheck source=tests/preload/hosts/hosts.sh
source tests/preload/hosts/hosts.sh

start_server() { serve 9000 "$DTS" run -- "${sockets[@]}" serve 9000 "$@"; }

# start_client [WRAPPER...]
start_client() {
  rm -f commands answers
  mkfifo commands answers
  "$@" "$DTS" run -- "${sockets[@]}" client <commands >answers 2>>client.log &
  client=$!
  exec {commands}>commands {answers}<answers
}

stop_client() {
  exec {commands}>&-
  exits "$client" 0
}

# gives ANSWER COMMAND...
gives() {
  local answer=
  echo "${*:2}" >&"$commands"
  read -r -t "$wait_s" -u "$answers" answer || true
  [[ $answer == "$1" ]] || fail "'${*:2}' gave '$answer' instead of '$1': $("$DTS" stat)"
}
does() { gives ok "$@"; }

# connect_protected COUNT
connect_protected() {
  does connect "$server_host" 9000 "$1"
  await sockets_are $((2 * $1)) .protected
}

survives_a_cut() {
  connect_protected 1
  cut_link eth0
  does ping
  does connect "$server_host" 9000
  does ping
}

test_quiet_connections_share_one_dts_connection_and_survive_a_cut() {
  start_server
  start_client
  connect_protected 20
  stat_says 'map([.helper, .id]) | unique | length == 2' || fail "$("$DTS" stat)"
  cut_link eth0
  does ping
  heal_link eth0
  await sockets_are 40 '.path == "fast"'
  does ping
}

test_a_new_connection_works_during_an_outage_with_its_true_addresses() {
  start_server
  start_client
  survives_a_cut
  does connect "$server_host" 9000 20 60
  does ping
}

test_a_new_program_reaches_a_known_host_during_an_outage() {
  start_server
  start_client
  connect_protected 1
  stop_client
  cut_link eth0
  serve 9001 "$DTS" run -- "${sockets[@]}" serve 9001 defer
  start_client
  for port in 9000 9001; do does connect "$server_host" "$port"; done
  does ping
}

test_a_new_connection_works_during_an_outage_with_the_found_standby() {
  sed -i '/^paths:/d; /^- /d' dts.yaml
  start_server
  start_client
  survives_a_cut
}

test_one_nic_and_a_container_bridge_leave_a_socket_plain() {
  sed -i '/^paths:/d; /^- /d' dts.yaml
  ip link delete eth1
  ip link add docker0 up type bridge
  ip address add 172.17.0.1/16 dev docker0
  start_server
  start_client
  does connect "$server_host" 9000
  await eval '"$DTS" stat --json | jq -e "[.plain[].reason | select(contains(\"no RDMA\"))] | length == 2" >/dev/null'
}

test_a_running_server_takes_a_new_key() {
  start_server
  "$DTS" keygen new
  mv new key
  await grep -q 'key_file: read .* again' server.log
  start_client
  connect_protected 1
}

test_a_new_connection_works_with_no_route() {
  start_server
  start_client
  connect_protected 1
  ip link set eth0 down
  does connect "$server_host" 9000
  does ping
  gives ENETUNREACH connect 192.0.2.3 9000
}

test_bytes_that_plain_tcp_could_not_deliver_go_over_dts() {
  start_server
  # The handshake and the invites get through, and the program's bytes do not.
  drop peer data tcp dport 9000 meta length gt 200
  drop peer dials tcp dport != 9000
  start_client
  does connect "$server_host" 9000
  does send
  await plain_because "the peer's helper has not connected"
  on_peer nft delete table inet dials
  does receive
}

test_a_firewall_on_the_port_is_not_bypassed() {
  start_server
  start_client
  connect_protected 1
  drop peer port tcp dport 9000
  gives timeout connect "$server_host" 9000 1 1
  does ping
}

test_a_connect_that_the_program_gives_up_is_ended() {
  start_server
  drop peer port tcp dport 9000
  start_client
  gives timeout connect "$server_host" 9000 1 0.2
  gives EINPROGRESS connect_with_send_timeout "$server_host" 9000
  none_connecting() { [[ -z $(ss -Htn state syn-sent dport = 9000) ]]; }
  await none_connecting
}

test_a_server_without_dts_stays_plain() {
  serve 9000 "${sockets[@]}" serve 9000
  start_client
  does connect "$server_host" 9000
  does ping
  await plain_because "does not run under dts"
}

test_a_server_that_drops_the_invites_gets_only_the_programs_bytes() {
  serve 9000 "${sockets[@]}" serve 9000
  drop peer invites meta l4proto udp
  start_client
  does connect "$server_host" 9000
  does ping
  await plain_because "answers no invite"
  does connect "$server_host" 9000
  does ping
}

test_a_failed_connect_has_the_kernels_error_and_its_socket_can_be_used_again() {
  echo 100 >/proc/sys/net/ipv4/neigh/eth0/retrans_time_ms
  start_server
  start_client
  gives EHOSTUNREACH connect 192.0.2.3 9000
  gives EHOSTUNREACH connect 192.0.2.4 9000 1 60
  gives ECONNREFUSED connect "$server_host" 9001
  does connect_twice 192.0.2.5 "$server_host" 9000
  await sockets_are 2 .protected
  does ping
}

test_a_stream_outlasts_the_loss_of_every_link() {
  echo "session_timeout: 200ms" >>dts.yaml
  start_server
  start_client
  connect_protected 1
  cut_link eth0
  cut_link eth1
  does send
  await sockets_are 2 '.condition == "unreachable"'
  await grep -q unreachable client.log
  heal_link eth1
  does receive
  does ping
}

test_bytes_that_cross_the_peers_close_get_a_reset() {
  start_server
  start_client
  connect_protected 1
  does ping
  server=$("$DTS" stat --json | jq ".connections[] | select(.descriptor and .pid != $client).pid")
  cut_link eth0
  cut_link eth1
  does send
  kill "$server"
  await sockets_are 1 true
  heal_link eth1
  gives EPIPE await_error
}

test_the_programs_own_keepalive_ends_a_stream_when_every_link_is_lost() {
  start_server
  start_client
  connect_protected 1
  does keepalive
  cut_link eth0
  does ping
  cut_link eth1
  gives ETIMEDOUT receive
}

# As systemd's RestrictAddressFamilies= and RestrictNamespaces= have it in redis's unit.
test_a_service_with_no_netlink_or_namespaces_is_protected() {
  serve 9000 "$restricted" "$DTS" run -- "${sockets[@]}" serve 9000
  start_client "$restricted"
  survives_a_cut
}

test_a_server_that_chroots_and_drops_root_is_protected() {
  as_other true || exit 77
  start_server chroot nobody
  start_client
  survives_a_cut
}

test_an_ordinary_user_is_protected_and_another_cannot_use_its_helper() {
  as_other true || exit 77
  # The build's own directories may be private.
  install -D -t /run/tree/bin "$DTS"
  install -D -t /run/tree/lib/dts "${DTS%/tools/cli/dts}"/frontends/preload/{dts-helper,libdts_preload.so}
  install -d -o 65534 -m 700 /run/other
  install -o 65534 -m 600 -t /run/other key dts.yaml "$fixtures/sockets.py"
  serve 9000 env -C /run/other DTS_CONFIG=dts.yaml DTS_RUN_DIR=. setpriv --reuid=65534 \
    /run/tree/bin/dts run -- sh -c 'echo "$DTS_PRELOAD_HELPER" >contact; exec "$@"' - \
    "${system_python[@]}" sockets.py serve 9000
  start_client
  does connect "$server_host" 9000
  await sockets_are 1 .protected
  cut_link eth0
  does ping
  # The request is a valid one with the secret, as the answer to the helper's own user shows.
  for user in 65534 0; do
    on_peer setpriv --reuid="$user" /usr/bin/python3 /run/other/sockets.py attach "$(</run/other/contact)"
  done >replies
  [[ $(xargs <replies) == "answered refused" ]] || fail "$(<replies)"
}

test_a_program_built_with_a_sanitizer_starts() {
  echo 'int main(void) { return 0; }' >main.c
  for sanitizer in address thread; do
    # The two cannot share a process.
    [[ -z $shim_runtime || $shim_runtime == lib${sanitizer:0:1}san* ]] || continue
    gcc -fsanitize="$sanitizer" main.c -o program
    # Some kernels lay memory out in a way that a sanitizer cannot use.
    if ./program; then "$DTS" run -- ./program || fail "$sanitizer"; fi
  done
}

run_cases "$@"
