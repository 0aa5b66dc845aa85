#!/bin/bash
# A drill that dies in the middle of a fault leaves no fault behind.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

# A server on another host, with a path on each of two links.
start_peer() {
  add_host peer
  add_link peer eth0 192.0.2
  add_link peer eth1 198.51.100
  export DTS_CONFIG=$PWD/dts.yaml
  printf '%s\n' "paths:" "- {name: fast, transport: tcp, interface: eth0}" \
    "- {name: spare, transport: tcp, interface: eth1}" "drills: allow" "detect_floor: 300ms" \
    "hold_down: 100ms" "hold_down_max: 100ms" "first_path_wait: 30s" "connect_timeout: 60s" >dts.yaml
  DTS_RUN_DIR=$(mktemp -d -p /run) ip netns exec peer "$DTS" serve --listen :7471 &>serve.log &
  await grep -qs '^listening on' serve.log
}

is_healthy() { stat_says 'length == 1 and all(.path == "fast" and .protected and .fault == null)'; }

start_service() {
  start_peer
  "$DTS" bench 198.51.100.2:7471 --size 64 --depth 1 --verify --duration 1h &>bench.log &
  service=$!
  await is_healthy
}

service_lost_nothing() {
  kill -TERM "$service"
  wait "$service" || fail "the service failed"
}

is_up() { [[ -n $(ip link show dev "$1" up) ]]; }
is_down() { ! is_up "$1"; }

# All that a link down makes the kernel forget.
settings() {
  {
    ip -o address | sed -E 's/ tentative//'
    ip -4 route show table all
    ip -6 route show table all
    ip neighbour show nud permanent
  } | sort
}
has_settled() { [[ -z $(ip address show tentative) && $(ip route) != *linkdown* ]]; }
is_as_before() { settings | diff before - >difference.log; }

furnish_eth0() {
  ip address add 2001:db8::1/64 dev eth0
  ip address add 2001:db8:1::1/64 dev eth0 nodad noprefixroute
  await has_settled
  ip route add default via 192.0.2.2 metric 7
  ip route add 203.0.113.9 dev eth0
  ip route add 203.0.113.0/28 via 203.0.113.9 mtu 1400
  ip route add 203.0.113.16/28 via 192.0.2.2 table 100
  ip route add 203.0.113.32/28 nexthop via 192.0.2.2 nexthop via 192.0.2.3
  ip route add 203.0.113.48/28 nexthop via 192.0.2.2 nexthop via 198.51.100.2
  ip route add 2001:db8:2::/64 via 2001:db8::2 src 2001:db8::1
  ip neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev eth0
  await has_settled
  settings >before
}

test_a_fault_in_the_library() {
  start_service
  scenario 'inject: {fault: blackhole, path: fast, for: 1h}'
  for signal in KILL STOP; do
    start_drill s.yaml --pid "$service"
    await stat_says 'any(.fault != null and .path == "spare")'
    kill "-$signal" "$drill"
    await is_healthy
  done
  kill -CONT "$drill"
  drill_exits 3
  service_lost_nothing
}

test_a_link_down() {
  start_service
  furnish_eth0
  scenario 'inject: {fault: link_down, interface: eth0, for: 1h}'
  for signal in KILL STOP; do
    start_drill s.yaml --pid "$service" --allow-interface-faults
    await is_down eth0
    await stat_says 'all(.path == "spare")'
    ! is_as_before || fail "nothing was lost"
    kill "-$signal" -- "-$drill"
    await is_up eth0
    await is_as_before
    await is_healthy
  done
  kill -CONT "$drill"
  drill_exits 3
  service_lost_nothing
}

test_a_link_down_that_runs_its_course() {
  start_peer
  furnish_eth0
  scenario '{inject: {fault: link_down, interface: eth0, for: 3s}, expect: {path: spare, within: 9s}}' \
    'expect: {path: fast, within: 20s}'
  drill 0 s.yaml 198.51.100.2:7471 --allow-interface-faults
  await is_as_before
}

test_commands() {
  scenario 'inject: {fault: command, break: touch broken, repair: rm broken, for: 1h}'
  start_drill s.yaml --allow-commands
  await test -e broken
  kill -KILL -- "-$drill"
  await test ! -e broken
}

test_the_middle_of_a_break_command() {
  # shellcheck disable=SC2016  # For the command's shell.
  scenario 'inject: {fault: command, for: 1h, repair: rm broken,
      break: "sleep 1000 & echo $! >sleeper; touch broken; wait"}'
  start_drill s.yaml --allow-commands
  await test -e broken
  kill -KILL "$drill"
  await test ! -e broken
  await test ! -e "/proc/$(<sleeper)"
}

test_an_interface_that_could_not_be_restored_is_refused() {
  start_peer
  local flags=(198.51.100.2:7471 --allow-interface-faults)
  scenario 'inject: {fault: link_down, interface: eth9, for: 1h}'
  refused 'has none of that name' s.yaml "${flags[@]}"

  scenario 'inject: {fault: link_down, interface: eth0, for: 1h}'
  refused --allow-interface-faults s.yaml "${flags[0]}"
  ! setpriv --bounding-set -net_admin "$DTS" drill s.yaml "${flags[@]}" 2>err || fail "it ran"
  has err CAP_NET_ADMIN
  ip nexthop add id 1 via 192.0.2.2 dev eth0
  ip route add 203.0.113.0/24 nhid 1
  refused 'ip nexthop' s.yaml "${flags[@]}"
  ip link set eth0 down
  refused 'down already' s.yaml "${flags[@]}"

  tc qdisc add dev eth1 root pfifo
  scenario 'inject: {fault: netem, interface: eth1, delay: 1ms, for: 1h}'
  refused 'root qdisc of its own' s.yaml "${flags[@]}"
}

test_one_drill_at_a_time_has_an_interface() {
  start_peer
  scenario 'inject: {fault: link_down, interface: eth0, for: 1h}'
  start_drill s.yaml 198.51.100.2:7471 --allow-interface-faults
  await is_down eth0
  refused 'another drill has a fault on it' s.yaml 198.51.100.2:7471 --allow-interface-faults
  is_down eth0 || fail "the second drill undid the first one's fault"
}

run_cases "$@"
