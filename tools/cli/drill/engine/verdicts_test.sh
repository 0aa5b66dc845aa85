#!/bin/bash
# Real drills on loopback: each verdict, and each safety check.
# shellcheck disable=SC2317  # The cases are called by name.
source tests/shell/cases.sh

dts=$(realpath "${DTS:-tools/cli/dts}")
flip_relay=$(realpath "${FLIP_RELAY:-tools/cli/drill/engine/flip_relay}")
shipped=$(realpath configs/drills)

# config [LINE...]: two TCP paths, and patience with a busy machine.
config() {
  printf '%s\n' "paths:" "  - {name: fast, transport: tcp, address: 127.0.0.2}" \
    "  - {name: spare, transport: tcp, address: 127.0.0.3}" \
    "detect_floor: 100ms" "hold_down: 100ms" "$@" >dts.yaml
  export DTS_CONFIG=$PWD/dts.yaml
}

scenario() { printf '%s\n' "$@" >s.yaml; }
readonly blackhole='{inject: {fault: blackhole, path: fast, for: 2s}, expect: {path: spare, within: 20s}}'
readonly endless='{inject: {fault: blackhole, path: fast, for: 1h}}'

serve() {
  "$dts" serve --listen 127.0.0.1:0 >serve.out 2>serve.err &
  listening serve.out
}

# service [BENCH_OPTION...]: a live process with traffic. Sets `service`.
service() {
  serve
  "$dts" bench "$address" --duration 1h --size 1K --depth 1 --progress "$@" >bench.out 2>bench.err &
  service=$!
  await grep -qs '^progress' bench.err
}
service_is_on() { [[ $(grep '^progress' bench.err | tail -n 1) == *"path=$1" ]]; }

rehearses() { "$dts" drill s.yaml --dry-run "$@" >plan 2>err; }

start_drill() {
  "$dts" drill s.yaml --json "$@" >report 2>drill.err &
  drill=$!
}
# ends STATUS FILTER: the drill exits so, and jq's filter holds for its one host.
ends() {
  local status=0
  wait "$drill" || status=$?
  ((status == $1)) || fail "exit $status instead of $1: $(jq .reason report)"
  jq -e ".hosts[0] | $2" report >/dev/null || fail "not $2 in $(jq -c '.hosts[0] | del(.points)' report)"
}

# refused TEXT ARGUMENT...: a dry run and a real one both are, and say so.
refused() {
  local dry status
  for dry in --dry-run ''; do
    status=0
    "$dts" drill s.yaml "${@:2}" ${dry:+"$dry"} >out 2>err || status=$?
    ((status == 2)) || fail "exit $status instead of a refusal with '$1'"
    cat out err | grep -qF -- "$1" || fail "no '$1'"
  done
}

test_a_trial_passes_with_nothing_set_up() {
  # The shipped bound on switches suits hardware: on a starved host a pause can look like a fault.
  grep -v '^pass_if' "$shipped/lost-acks.yaml" >s.yaml
  start_drill --time-scale 25
  ends 0 '.switches[0].to == "spare" and .integrity.corrupt == 0 and (.subject | contains("trial"))'
}

test_only_the_client_of_its_own_peer_is_drilled() {
  config "drills: allow"
  scenario "load: {connections: 3}" "steps: [$blackhole]"
  start_drill
  ends 0 '.connections == 3 and (.points | length) > 3'
}

test_a_missed_bound_fails() {
  config "drills: allow"
  scenario "steps: [${blackhole/20s/1ms}]"
  serve
  start_drill "$address"
  ends 1 '(.reason | contains("on spare within 1 ms")) and .integrity.lost == 0'
}

test_a_corrupted_byte_fails() {
  printf '%s\n' "paths: [{name: tcp, transport: tcp}]" "drills: allow" >dts.yaml
  export DTS_CONFIG=$PWD/dts.yaml
  scenario "load: {op: write, size: 64KiB, depth: 1}" "steps: [wait: 100ms]"
  serve
  # The offset is in the middle of the first write.
  "$flip_relay" "${address##*:}" 32768 >relay.out &
  listening relay.out
  start_drill "$address"
  ends 1 '.integrity.corrupt == 1 and (.reason | contains("damaged"))'
}

test_a_live_service_passes_with_no_counts() {
  config "drills: allow"
  service
  scenario "target: {process: dts, peer: '$address'}" "steps: [$blackhole]"
  await rehearses
  grep -q "1 connection of dts (pid $service)" plan || fail "wrong plan: $(cat plan)"
  start_drill
  ends 0 '.connections == 1 and .integrity == null and .switch_count > 0'
}

test_an_idle_target_is_inconclusive() {
  config "drills: allow"
  mkfifo silence
  "$dts" pipe --listen 127.0.0.1:0 <>silence >/dev/null 2>listener.err &
  listening listener.err
  "$dts" pipe "$address" <>silence >/dev/null 2>pipe.err &
  scenario "target: {pid: $!}" "steps: [${blackhole/20s/100ms}]"
  await rehearses
  start_drill
  ends 4 '.reason | contains("hit no traffic")'
}

test_a_stall_aborts() {
  config "drills: allow"
  service
  scenario "steps: [wait: 1h]" "abort_if: {stall_over: 200ms}"
  kill -STOP "$server"
  start_drill --pid "$service"
  ends 3 '.reason | contains("abort_if: a stall")'
}

test_a_connection_that_breaks_fails() {
  config "drills: allow"
  serve
  scenario "steps: [{inject: {fault: command, break: kill -KILL $server, repair: 'true', for: 1h}}]"
  start_drill "$address" --allow-commands
  ends 1 '(.reason | contains("a connection broke")) and .integrity == null'
}

test_one_drill_at_a_time_and_an_interrupt_heals() {
  config "drills: allow"
  service
  scenario "steps: [$endless]"
  await rehearses --pid "$service"
  start_drill --pid "$service"
  await service_is_on spare
  refused "drill" --pid "$service"
  kill -TERM "$drill"
  ends 3 '.reason == "interrupted"'
  await service_is_on fast
}

test_a_drill_is_no_target() {
  config "drills: allow"
  scenario "steps: [{inject: {fault: command, break: touch began, repair: 'true', for: 1h}}]"
  start_drill --allow-commands
  await test -e began
  scenario "target: {process: dts}" "steps: [$blackhole]"
  refused "dts (pid $drill) is a drill"
  refused "is a drill" --pid "$drill"
  kill -TERM "$drill"
  ends 3 true
}

test_drills_are_off_unless_allowed() {
  config
  service
  scenario "steps: [$blackhole]"
  refused "drills: allow"
  refused "drills are off in dts (pid $service)" --pid "$service"
  unset DTS_CONFIG
  refused "drills: allow" "$address"
}

test_an_empty_or_too_wide_match_is_refused() {
  config "drills: allow"
  scenario "target: {process: absent}" "steps: [$blackhole]"
  refused 's.yaml:1: target: no connection matches process "absent"'
  service --connections 3
  refused 'no connection matches'
  refused 'takes no ADDR' "$address"
  scenario "target: {}" "steps: [$blackhole]"
  refused 's.yaml:1: target: needs'
  scenario "target: {pid: $service, peer: 192.0.2.1}" "steps: [$blackhole]"
  refused 'has no such connection'
  scenario "target: {pid: $service, connections_max: 2}" "steps: [$blackhole]"
  refused '3 connections match'
}

test_an_unknown_path_is_refused_before_any_fault() {
  scenario "steps:" "- inject: {fault: command, break: touch began, repair: 'true', for: 1s}" \
    "- expect: {path: fats, within: 1s}"
  refused 's.yaml:3: steps[1].expect.path: no connection has a path named "fats"' --allow-commands
  [[ ! -e began ]] || fail "a fault began"
}

test_the_last_healthy_path_is_refused() {
  printf '%s\n' "paths: [{name: fast, transport: tcp}]" "drills: allow" >dts.yaml
  scenario "steps: [$endless]"
  refused "would break the last healthy path" --config dts.yaml
}

test_losing_the_other_path_mid_fault_aborts_and_loses_nothing() {
  config "drills: allow"
  sed -i 's/, address: 127.0.0.3//' dts.yaml # So `spare` is the dialled connection.
  scenario "steps: [$endless]"
  serve
  "$flip_relay" "${address##*:}" -1 >relay.out &
  local relay=$!
  listening relay.out
  start_drill "$address"
  await grep -qs "switch .*fast -> spare" drill.err
  kill -KILL "$relay"
  ends 3 '(.reason | contains("last healthy path")) and .integrity.lost == 0'
}

test_outside_faults_need_their_flags() {
  scenario "steps: [{inject: {fault: command, break: touch began, repair: touch ended, for: 1s}}]"
  refused --allow-commands --allow-interface-faults
  rehearses --allow-commands || fail "no rehearsal"
  grep -q "break: touch began" plan || fail "the plan hides the command"
  [[ ! -e began && ! -e ended ]] || fail "a command ran"
  scenario "steps: [{inject: {fault: link_down, interface: absent0, for: 1s}}]"
  refused --allow-interface-faults --allow-commands
  refused absent0 --allow-interface-faults
}

test_a_failed_repair_aborts() {
  scenario "steps: [{inject: {fault: command, break: 'true', repair: exit 7, for: 10ms}}]"
  start_drill --allow-commands
  ends 3 '.reason | contains("repair")'
}

run_cases "$@"
