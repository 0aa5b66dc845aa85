#!/bin/bash
# Runs `dts bench` between two hosts whose interfaces, addresses and firewalls get in the way.
# shellcheck disable=SC2317  # The cases are called by name.
source tests/shell/two_hosts.sh

DTS=$(realpath "${DTS:-tools/cli/dts}")
export DTS DTS_CONFIG=dts.yaml

# two_paths TRANSPORT: of the standby.
two_paths() {
  printf '%s\n' paths: '- {name: fast, transport: tcp, interface: net0}' \
    "- {name: spare, transport: $1, interface: net1}" 'heartbeat: 100ms' 'connect_timeout: 1min' \
    >dts.yaml
}

serve() {
  nsenter --net --target "$peer" "$DTS" serve --listen :7471 >serve.out 2>serve.err &
  listening serve.out
}

# load [ADDRESSES]
load() {
  "$DTS" bench "${1:-192.0.2.2:7471}" --op mixed --size 4096 --depth 1 --duration 1h --verify \
    --json >report 2>bench.err &
  bench=$!
}

ends_with_nothing_lost() {
  kill -INT "$bench"
  exits "$bench" 0
  jq -e '.errors == 0 and .verified' report >/dev/null || fail "$(<report)"
}

# stat_says FILTER: asks jq about both hosts' connections.
stat_says() { "$DTS" stat --json | jq -e ".connections | $1" >/dev/null; }
both_ends() { stat_says "length == 2 and all($1)"; }

fails_over() {
  await both_ends '.protected and .path == "fast"'
  silence net0 192.0.2
  await both_ends '.path == "spare"'
  ends_with_nothing_lost
}

follows_a_renaming() {
  for end in env on_peer; do
    "$end" ip link set dev net1 down
    "$end" ip link set dev net1 name renamed
  done
  await both_ends '.protected | not'
  for end in env on_peer; do "$end" ip link set dev renamed up; done
  fails_over
}

follows_an_interface() {
  cable net0 192.0.2
  two_paths "$1"
  serve
  load
  await both_ends '.path == "fast" and (.protected | not)'
  cable net1 198.51.100
  await both_ends .protected

  ip link delete net1
  await both_ends '.protected | not'
  cable net1 198.51.100
  await both_ends .protected

  follows_a_renaming
}
test_tcp_follows_an_interface_that_is_late_made_again_and_renamed() { follows_an_interface tcp; }
test_datagrams_follow_it_too() { follows_an_interface datagram; }

peer_has_socket() { [[ -n $(on_peer ss -Hnt "$@") ]]; }

# The client is stopped meanwhile, so its first dial succeeds and it never offers the path again.
test_an_interface_that_was_made_again_unnoticed_can_be_renamed() {
  two_cables
  two_paths tcp
  serve
  load
  await both_ends .protected
  kill -STOP "$bench"
  ip link delete net1
  cable net1 198.51.100
  await peer_has_socket state listening dev net1
  kill -CONT "$bench"
  await peer_has_socket state established dev net1
  await both_ends .protected
  follows_a_renaming
}

test_a_path_tries_every_pair_of_addresses() {
  cable net0 192.0.2
  cable net1 10.9.9
  ip address add 198.51.100.1/24 dev net1 label net1:1
  on_peer ip address add 203.0.113.2/24 dev net1 label net1:1
  ip route add 203.0.113.0/24 dev net1 src 198.51.100.1
  on_peer ip route add 198.51.100.0/24 dev net1 src 203.0.113.2
  silence net1 10.9.9
  two_paths tcp
  serve
  load
  fails_over
}

test_a_connect_goes_on_to_the_next_address() {
  two_cables
  two_paths tcp
  serve
  silence net0 192.0.2
  load 192.0.2.2:7471,198.51.100.2:7471
  await both_ends '.path == "spare"'
  ip neighbour delete 192.0.2.2 dev net0
  await both_ends '.protected and .path == "fast"'
  ends_with_nothing_lost
}

test_a_connect_tries_every_address_of_a_name() {
  two_cables
  two_paths tcp
  serve
  printf '%s store\n' 192.0.2.2 198.51.100.2 >hosts
  echo 'multi on' >host.conf
  for dead in 'net0 192.0.2' 'net1 198.51.100'; do
    silence "${dead% *}" "${dead#* }"
    RESOLV_HOST_CONF=host.conf unshare --mount sh -c 'mount --bind hosts /etc/hosts && "$@"' - \
      "$DTS" bench store:7471 --duration 10ms &>bench.err || fail "with $dead dead"
    ip neighbour delete "${dead#* }.2" dev "${dead% *}"
  done
}

test_a_firewall_that_refuses_is_no_dead_peer() {
  cable net0 192.0.2
  : >dts.yaml
  nft 'add table inet f; add chain inet f in { type filter hook input priority 0; }
    add rule inet f in tcp flags & (syn | ack) == syn reject with tcp reset'
  serve
  load
  await both_ends '.operations > 0'
  # As a middlebox that has lost its state, it resets both ends.
  port=$(ss -Htn state established 'dport = :7471' | awk '{sub(/.*:/, "", $3); print $3; exit}')
  nft "add rule inet f in tcp dport $port reject with tcp reset
    add chain inet f out { type filter hook output priority 0; }
    add rule inet f out tcp sport $port tcp flags & rst == 0 reject with tcp reset"
  await both_ends '.switches > 0 and .state == "running"'
  ends_with_nothing_lost
}

# Over datagrams, a stopped peer's only sign of life is its accept queue, which here is soon full.
test_a_stopped_peer_keeps_more_connections_than_its_accept_queue_holds() {
  cable net0 192.0.2
  on_peer sh -c 'echo 4 >/proc/sys/net/core/somaxconn'
  printf '%s\n' 'paths: [{name: fast, transport: datagram}]' 'connect_timeout: 1min' \
    'session_timeout: 2s' >dts.yaml
  serve
  "$DTS" bench 192.0.2.2:7471 --size 64 --depth 1 --connections 8 --duration 1h --verify --json \
    >report 2>bench.err &
  bench=$!
  await stat_says 'length == 16 and all(.operations > 0)'
  kill -STOP "$server"
  await stat_says 'any(.since_last_poll_ms > 5000)'
  kill -CONT "$server"
  ends_with_nothing_lost
}

# is_unprotected LOG:CAUSE...
is_unprotected() {
  serve
  load
  await both_ends '[.paths[].state] == ["active", "standby"]'
  for log in "$@"; do await grep -q "unprotected: .*${log#*:}" "${log%%:*}.err"; done
  both_ends '.protected | not' || fail 'it counts as protected'
  ends_with_nothing_lost
}

test_a_standby_on_the_same_interface_is_no_protection() {
  cable net0 192.0.2
  echo 'paths: [{name: fast, transport: tcp}, {name: spare, transport: datagram}]' >dts.yaml
  is_unprotected 'bench:spare: it shares a NIC with fast' 'serve:spare: it shares a NIC'
}

test_nor_is_one_that_shares_a_nic_only_at_the_peer() {
  cable net0 192.0.2
  # This host has two NICs. The peer's are both made from one.
  ip link add name net1 up type veth peer name port1
  ip link add name net2 up type veth peer name port2
  ip link add name port3 type veth peer name trunk netns "$peer"
  ip link add name switch up type bridge
  for port in port1 port2 port3; do ip link set dev "$port" master switch up; done
  on_peer ip link set dev trunk up
  for n in 1 2; do
    on_peer ip link add link trunk name "net$n" up type macvlan
    ip address add "198.18.$n.1/24" dev "net$n"
    on_peer ip address add "198.18.$n.2/24" dev "net$n"
  done
  for end in env on_peer; do "$end" sh -c 'echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore'; done
  two_paths tcp
  sed -i s/net0/net2/ dts.yaml
  is_unprotected 'bench:at the peer it shares a NIC' 'serve:spare: it shares a NIC'
}

run_cases "$@"
