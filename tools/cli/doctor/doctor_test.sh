#!/bin/bash
# Runs `dts doctor` on badly set-up hosts, each a network namespace of its own with no RDMA.
# shellcheck disable=SC2317,SC2016  # The cases are called by name, and quote for jq.
source tests/shell/two_hosts.sh

DTS=$(realpath "${DTS:-tools/cli/dts}")
export DTS DTS_CONFIG=dts.yaml

show_logs() { tail -n 40 report ./*.err; }

config() { printf '%s\n' "$@" >dts.yaml; }
# two_paths FIELDS FIELDS [LINE...]
two_paths() {
  config paths: "- {name: one, transport: tcp, $1}" "- {name: two, transport: tcp, $2}" "${@:3}"
}

holds() { jq -e "$@" report >/dev/null || fail "not: $*"; }

# doctor STATUS [ARGUMENT...]: it exits so, and every finding that is not ok has a fix.
doctor() {
  local status=0
  "$DTS" doctor --json "${@:2}" >report 2>doctor.err || status=$?
  ((status == $1)) || fail "exit $status"
  holds 'all(.findings[]; (.status == "ok") == (.fix == null))'
}

# finds STATUS CHECK TEXT: in the finding's subject, message or fix.
finds() {
  holds --arg status "$1" --arg check "$2" --arg text "$3" 'any(.findings[]; .status == $status and
    .check == $check and ("\(.subject): \(.message) \(.fix)" | contains($text)))'
}

# listen COMMAND [ARGUMENT...]: on the peer, which keeps the config as it is now.
listen() {
  cp dts.yaml peer.yaml
  nsenter --net --target "$peer" "$DTS" "$@" --listen :7471 --config peer.yaml \
    </dev/null >peer.out 2>peer.err &
  listener=$!
  await grep -qs '^listening on ' peer.out peer.err
}

test_no_config_and_no_rdma_is_only_warned() {
  unset DTS_CONFIG
  doctor 0
  finds warning path 'roce: '
  holds '.config | .paths == [{name: "roce", transport: "roce"}, {name: "tcp", transport: "tcp"}]'
  "$DTS" doctor >report
  grep -q '^  heartbeat: 1s  *# How often' report || fail 'no settings'
  grep -q '^  *fix: ' report || fail 'no fix'
  ! grep -q $'\033' report || fail 'colour without a terminal'
}

test_settings_are_typed_and_load_again() {
  two_cables
  two_paths 'interface: net0, port: 7000' 'address: 198.51.100.1, port: 7001-7002' \
    'heartbeat: 250ms' 'first_path_wait: 0' 'chunk_size: 64k' 'queue_depth: 7' 'drills: allow'
  doctor 0
  finds warning drills 'remove `drills: allow`'
  finds ok shared_nic 'no two'
  holds '.config | .heartbeat == "250ms" and .chunk_size == 65536 and .queue_depth == 7 and
    (.first_path_wait | type) == "string" and .key_file == "" and
    .pause_timeout == "0" and [.paths[].port] == [7000, "7001-7002"]'
  jq .config report >again.json
  doctor 0 --config again.json
  holds --slurpfile before again.json '.config == $before[0]'
}

test_unknown_key_is_an_error_and_the_rest_still_runs() {
  config 'queue_depth: 8' 'hartbeat: 1s'
  doctor 1
  finds error config 'dts.yaml:2: hartbeat: unknown key; did you mean "heartbeat"?'
  holds '.config == null and any(.findings[]; .check == "memlock")'
  ! "$DTS" serve --listen 127.0.0.1:0 2>serve.err || fail 'it started'
  grep -q 'dts.yaml:2: hartbeat' serve.err || fail 'no cause'
}

test_names_match_exactly() {
  cable uplink10 192.0.2
  for typed in uplink1 UPLINK10 uplink100; do
    config "paths: [{name: one, transport: tcp, interface: $typed}]"
    doctor 1
    finds error path 'did you mean "uplink10"?'
  done
  finds warning standby 'one path'
}

test_capability_is_not_guessed_from_a_name() {
  cable mlx5_0 192.0.2
  cable ib0 198.51.100
  config paths: '- {name: one, transport: roce, interface: mlx5_0}' \
    '- {name: two, transport: tcp, interface: ib0}'
  doctor 1
  finds error path 'one: '
  finds ok path 'two: tcp from 198.51.100.1 on ib0'
}

test_odd_names_stay_text() {
  cable $'\033[1m\xff' 192.0.2
  cable 'a;$(b)"' 198.51.100
  two_paths 'address: 192.0.2.1' "interface: 'a;\$(b)\"'"
  ip link set dev 'a;$(b)"' down
  doctor 1
  finds ok path $'on \xef\xbf\xbd[1m\xef\xbf\xbd'
  finds error path "ip link set dev 'a;\$(b)\"' up"
}

test_shared_interface_is_warned() {
  two_cables
  two_paths 'interface: net0' 'address: 192.0.2.1'
  doctor 0
  finds warning shared_nic 'one, two: both use interface net0'

  ip link add name bridge0 up type bridge
  ip link set dev net0 master bridge0
  ip address add 203.0.113.1/24 dev bridge0
  await has_carrier bridge0
  two_paths 'interface: net0' 'interface: bridge0'
  doctor 0
  finds warning shared_nic 'both rest on interface net0'
}

test_macvlans_share_their_parent_even_from_a_container() {
  two_cables
  ip link add link net1 name child up type macvlan
  ip address add 203.0.113.1/24 dev child
  two_paths 'interface: child' 'interface: net1'
  doctor 0
  finds warning shared_nic 'child and net1 both rest on interface net1'

  for n in 1 2; do
    on_peer ip link add link net0 name "guest$n" netns $$ type macvlan
    ip address add "198.18.$n.1/24" dev "guest$n"
    ip link set dev "guest$n" up
  done
  two_paths 'interface: guest1' 'interface: guest2'
  doctor 0
  finds warning shared_nic 'of network namespace'
}

test_paths_routed_over_one_interface_are_warned() {
  two_cables
  on_peer sh -c 'for scope in all net0; do echo 0 >/proc/sys/net/ipv4/conf/$scope/rp_filter; done'
  echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter >/dev/null
  two_paths 'address: 192.0.2.2' 'address: 198.51.100.2'
  listen serve
  two_paths 'address: 192.0.2.1' 'address: 198.51.100.1' 'connect_timeout: 1min'
  doctor 0 192.0.2.2:7471
  finds ok shared_nic 'no two'
  ip route add 198.51.100.2 dev net0
  doctor 0 192.0.2.2:7471
  finds warning shared_nic 'both are routed over interface net0'
}

test_strict_mode_refuses_without_rdma() {
  cable net0 192.0.2
  config
  listen serve
  config 'require: roce' 'connect_timeout: 1min'
  doctor 1 192.0.2.2:7471
  finds error require 'every connection will be refused'
  finds ok peer 'tcp: round trip'
  ! "$DTS" bench 192.0.2.2:7471 --duration 10ms >bench.err 2>&1 || fail 'it started'
  grep -q 'roce is required but not usable' bench.err || fail 'no cause'
}

both_ends_show_the_fallback() {
  "$DTS" stat --json >report &&
    jq -e '.connections | length == 2 and
      all(.path == "tcp" and (.reason | test("^fallback: roce: .")))' report >/dev/null
}

test_stat_shows_each_sessions_path_and_reason() {
  cable net0 192.0.2
  config 'connect_timeout: 1min'
  listen serve
  "$DTS" bench 192.0.2.2:7471 --duration 1h >bench.err 2>&1 &
  await both_ends_show_the_fallback
}

test_key_file_and_run_directory() {
  config 'key_file: key'
  doctor 1
  finds error key_file 'dts keygen'
  "$DTS" keygen key >/dev/null
  doctor 0
  finds ok key_file 'holds a key'
  chmod 644 key
  chmod 755 "$DTS_RUN_DIR"
  ulimit -n 100
  doctor 0
  finds warning key_file 'chmod 600'
  finds warning run_directory 'mode 700'
  finds warning descriptors 'the limit of 100 '
}

test_any_listener_will_do_and_is_sent_no_message() {
  two_cables
  two_paths 'interface: net0' 'interface: net1' 'connect_timeout: 1min'
  listen pipe
  doctor 0 192.0.2.2:7471
  holds '[.findings[] | select(.round_trip_us > 0) | .subject] == ["one", "two"]'
  wait "$listener" || true
  [[ ! -s peer.out ]] || fail 'the application got data'
  # The second path has really carried the full-size write.
  (($(ip -j -s link show dev net1 | jq '.[0].stats64.tx.bytes') > 131072)) || fail 'no traffic'
}

test_datagram_paths_are_tried_too() {
  two_cables
  config paths: '- {name: one, transport: tcp, interface: net0}' \
    '- {name: two, transport: datagram, interface: net1}' 'connect_timeout: 1min'
  listen serve
  doctor 0 192.0.2.2:7471
  finds ok peer 'lanes in use'
  config paths: '- {name: one, transport: datagram, carrier: ud}'
  doctor 1
  holds '.config.paths[0].carrier == "ud"'
}

test_peer_is_absent_or_disagrees() {
  two_cables
  two_paths 'interface: net0' 'interface: net1' 'connect_timeout: 1min'
  doctor 1 192.0.2.2:7471
  finds error peer 'start `dts serve'
  listen serve
  sed -i s/two/other/ dts.yaml
  doctor 1 192.0.2.2:7471
  finds ok peer 'one: round trip'
  finds error peer 'other: it does not connect: the accepting end has no such path'
  "$DTS" keygen key >/dev/null
  echo 'key_file: key' >>dts.yaml
  doctor 1 192.0.2.2:7471
  finds error peer 'the same `key_file`'
}

test_a_silent_path_does_not_spoil_the_others() {
  two_cables
  two_paths 'interface: net1' 'interface: net0' 'connect_timeout: 1min'
  listen serve
  silence net1 198.51.100
  doctor 1 192.0.2.2:7471
  finds error peer 'one: it does not connect: no answer from 198.51.100.2'
  finds ok peer 'two: round trip'
}

# A switch port with a small MTU drops large frames and tells nobody.
test_mtu_black_hole() {
  cable net0 192.0.2
  ip link add name net1 up type veth peer name near
  ip link add name far mtu 1000 up type veth peer name net1 netns "$peer"
  ip link add name switch up type bridge
  ip link set dev near master switch up
  ip link set dev far master switch
  ip address add 198.51.100.1/24 dev net1
  ip link set dev net1 gso_max_segs 1
  on_peer ip address add 198.51.100.2/24 dev net1
  on_peer ip link set dev net1 up
  await has_carrier far
  two_paths 'interface: net0' 'interface: net1'
  listen serve
  doctor 1 192.0.2.2:7471
  finds ok peer 'one: round trip'
  finds error peer 'two: it connects, but full-size traffic does not cross'
  # As the first choice, too.
  config paths: '- {name: two, transport: tcp, interface: net1}' \
    '- {name: one, transport: tcp, interface: net0}'
  doctor 1 192.0.2.2:7471
  finds ok peer 'one: round trip'
  finds error peer 'two: it connects, but full-size traffic does not cross'
}

test_rp_filter_is_named_and_unused_rdma_is_not() {
  cable net0 192.0.2
  cable net1 198.51.100
  ip address add 192.0.2.3/24 dev net1
  echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter
  two_paths 'address: 192.0.2.1' 'address: 192.0.2.3'
  doctor 0
  finds warning shared_nic 'rp_filter is 1'
  holds 'all(.findings[]; .status == "ok" or (.message | test("RDMA|RoCE"; "i") | not))'
}

run_cases "$@"
