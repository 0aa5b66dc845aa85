#!/bin/bash
# The verdicts, reports and bad input of `dts drill`, on one host.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

marks='{fault: command, break: touch broken, repair: rm broken, for: 1h}'

test_a_pass_exits_0_with_every_report() {
  scenario '{inject: {fault: error, path: fast, for: 2s}, expect: {path: spare, within: 10s}}'
  echo "an older report" >r.html
  drill 0 s.yaml --json --junit r.xml --html r.html
  report '.verdict == "pass" and .hosts[0].integrity.lost == 0 and .time_scale == 5'
  has r.xml '</testsuites>'
  has r.html '</html>'
  [[ $(head -n 1 err) == *'acts on 1 connection'* ]] || fail "the plan does not come first"
  ! grep -w would out err r.xml r.html || fail "it reads like a dry run"
}

test_a_trial_takes_a_config_with_a_range_of_ports() {
  printf '%s\n' paths: '- {name: fast, transport: tcp}' \
    '- {name: spare, transport: tcp, address: 127.0.0.2, port: 7472-7535}' 'drills: allow' >dts.yaml
  scenario 'expect: {path: fast, within: 10s}'
  drill 0 s.yaml --config dts.yaml
}

use_stripe() {
  printf '%s\n' paths: '- {name: fast, transport: tcp}' '- {name: fast2, transport: tcp, address: 127.0.0.2}' \
    'stripe: [fast, fast2]' 'drills: allow' >dts.yaml
  export DTS_CONFIG=$PWD/dts.yaml
}

test_a_fault_on_a_striping_path_hits_traffic_and_shows_in_the_shares() {
  use_stripe
  printf '%s\n' 'load: {op: write, size: 1MiB, depth: 2}' steps: '- wait: 2s' \
    '- inject: {fault: error, path: fast2, for: 3s}' >s.yaml
  drill 0 s.yaml --config dts.yaml --json --html r.html
  report '[.hosts[0].points[].striped_bytes_per_s.fast2] | any(. > 0) and any(. == null)'
  has r.html 'Share of striped bytes'
}

# A throttle shortens the link's frames, after the peer has been told how much it may ask for.
test_a_throttle_at_the_target_of_striped_reads_breaks_nothing() {
  use_stripe
  "$DTS" serve --listen 127.0.0.1:7471 >serve.out 2>serve.err &
  listening serve.out
  printf '%s\n' "target: {pid: $!}" steps: \
    '- inject: {fault: throttle, rate: 100Mbit, path: fast2, for: 2s}' >s.yaml
  "$DTS" bench 127.0.0.1:7471 --op read --size 1MiB --duration 1h --verify --json >report 2>bench.err &
  await stat_says 'length == 2 and any(.paths[1].share_percent > 0)'
  drill 0 s.yaml
}

test_a_fail_exits_1() {
  scenario 'expect: {path: spare, within: 20ms}'
  drill 1 s.yaml --junit r.xml
  has out FAIL
  has r.xml '<failure'
}

test_a_signal_exits_3_with_its_reports() {
  scenario "inject: $marks"
  for signal in INT TERM HUP; do
    start_drill s.yaml --allow-commands --json --junit "$signal.xml"
    await test -e broken
    kill "-$signal" "$drill"
    drill_exits 3
    absent broken
    report '.verdict == "aborted"'
    has "$signal.xml" '<error'
  done
}

test_a_fault_that_hits_no_traffic_exits_4() {
  scenario 'inject: {fault: delay, delay: 1ms, path: spare, for: 100ms}'
  drill 4 s.yaml --json
  report '.verdict == "inconclusive"'
}

test_a_dry_run_breaks_and_writes_nothing() {
  scenario "inject: $marks"
  drill 0 s.yaml --allow-commands --dry-run --html r.html
  has out 'would act on 1 connection'
  has out 'break: touch broken'
  drill 0 s.yaml --allow-commands --dry-run --json
  report '.dry_run and (.plan | contains("touch broken"))'
  absent broken
  absent r.html
}

has_a_load() { grep -qsx dts-drill-load "/proc/$drill"/task/*/comm; }

test_a_signal_ends_the_wait_for_a_silent_peer() {
  scenario 'wait: 1ms'
  echo '{drills: allow, connect_timeout: 5m}' >c.yaml
  "$DTS" serve --listen 127.0.0.1:0 >serve.out &
  listening serve.out
  kill -STOP "$server"
  for mode in --json --dry-run; do
    start_drill s.yaml "$address" --config c.yaml "$mode"
    await has_a_load
    kill -TERM "$drill"
    await grep -q 'interrupted before the first step' out err
    drill_exits 3
  done
}

test_rails_exit_2() {
  scenario "inject: $marks"
  refused --allow-commands s.yaml --html r.html
  refused --allow-commands s.yaml --dry-run
  echo 'drills: deny' >deny.yaml
  refused 'drills: allow' s.yaml --allow-commands --config deny.yaml
  DTS_CONFIG=deny.yaml refused 'drills: allow' s.yaml --allow-commands
  absent broken
  absent r.html
}

test_every_command_is_read_before_the_first_fault() {
  scenario "inject: $marks" 'inject: {fault: command, break: "true", repair: "if", for: 1s}'
  refused 'the repair command is not valid' s.yaml --allow-commands --dry-run
}

test_a_report_may_not_replace_another_file_of_the_drill() {
  scenario "inject: $marks"
  cp s.yaml kept.yaml
  ln -s s.yaml alias
  echo 'drills: allow' >c.yaml
  refused 'would overwrite the scenario' s.yaml --allow-commands --html alias
  refused 'would overwrite the config' s.yaml --allow-commands --config c.yaml --junit ./c.yaml
  refused 'would overwrite the --junit report' s.yaml --allow-commands --junit r --html ./r
  ln -s r to_r
  refused 'would overwrite the --junit report' s.yaml --allow-commands --junit r --html to_r
  refused 'would overwrite standard output' s.yaml --allow-commands --html out
  cmp s.yaml kept.yaml
  absent broken
  absent r
}

test_bad_input_exits_2() {
  refused 'SCENARIO is missing'
  refused 'cannot read none.yaml: No such file' none.yaml
  refused 'Is a directory' .
  refused 'at most 1 MiB' /dev/zero
  scenario 'inject: {fault: blackhoel, path: fast, for: 1s}'
  refused 's.yaml:3' s.yaml
  scenario 'wait: 1ms'
  refused ADDR s.yaml 127.0.0.1
  refused 'did not start' s.yaml 127.0.0.1:1 --config <(echo 'drills: allow')
  refused none.yaml s.yaml --config none.yaml
  refused --pid s.yaml --pid 0
  refused --seed s.yaml --seed x
  refused '--agent takes no scenario' s.yaml --agent
  for scale in 0 -1 nan inf 1x '' 1001; do
    ! "$DTS" drill s.yaml --time-scale "$scale" 2>err || fail "it took '$scale'"
    has err --time-scale
  done
}

run_cases "$@"
