#!/bin/bash
# Runs `dts stat` and `dts switch` on real processes, over two TCP paths on loopback.
# shellcheck disable=SC2016,SC2317  # Single-quoted text runs later, and the cases are called by name.
source tests/shell/cases.sh

dts=$(realpath "${DTS:-tools/cli/dts}")
rules=$PWD/configs/prometheus
skip_reason='promtool is not installed'

set_up() {
  export DTS_CONFIG=$PWD/two.yaml
  write_config two.yaml fast spare
}

show_logs() {
  tail -n 5 ./*.err err out
  "$dts" stat
}

# expect STATUS TEXT ARGUMENT...: dts exits so, and says TEXT: on standard error if it fails.
expect() {
  local status=0 stream=err
  "$dts" "${@:3}" >out 2>err || status=$?
  ((status == $1)) || fail "exit $status from: ${*:3}"
  ((status != 0)) || stream=out
  grep -qF -- "$2" "$stream" || fail "no '$2' from: ${*:3}"
}

# shows FILTER [PID]
shows() { "$dts" stat --json "${@:2}" | jq -e "$1" >/dev/null; }
# all_are COUNT FILTER [PID]
all_are() { shows ".connections | length == $1 and all($2)" "${@:3}"; }
# metric NAME PID [LABEL]: the sum of its samples.
metric() {
  "$dts" stat --prometheus "$2" | grep "^$1{.*${3:-}" | awk '{ sum += $NF } END { print sum + 0 }'
}
metric_is() { [[ $(metric "${@:2}") == "$1" ]]; }
need_promtool() { command -v promtool >/dev/null || exit 77; }

# write_config FILE PATH...
write_config() {
  local name host=1
  {
    echo 'paths:'
    for name in "${@:2}"; do echo "  - {name: $name, transport: tcp, address: 127.0.0.$((++host))}"; done
    echo 'hold_down: 200ms'
    echo 'first_path_wait: 30s'
  } >"$1"
}

# serve [PROGRAM_NAME]: sets `server` and `address`.
serve() {
  (exec -a "${1:-dts}" "$dts" serve --listen 127.0.0.1:0) >serve.out 2>serve.err &
  listening serve.out
}

# [size=SIZE] load ARGUMENT...: sets `client`.
load() {
  "$dts" bench "$address" --duration 1h --size "${size:-1k}" --depth 1 --verify --json "$@" \
    >report 2>bench.err &
  client=$!
}

# Two connections, so four ends.
start_pair() {
  serve "$@"
  load --connections 2
  await all_are 4 '.protected and .path == "fast" and .bytes > 0'
}

end_load() {
  kill -INT "$client"
  wait "$client" || fail 'the load failed'
  jq -e '.errors == 0 and .verified' report >/dev/null || fail "$(cat report)"
}

test_each_paths_share_of_a_stripe_is_shown() {
  echo 'stripe: [fast, spare]' >>two.yaml
  serve
  size=1MiB load --op write
  await shows '.connections[0].paths | all(.striping and .share_percent > 0)
    and (map(.share_percent) | add | . >= 99 and . <= 101)' "$client"
  await eval '"$dts" stat "$client" | grep -Eq "striping: fast [0-9]+%, spare [1-9][0-9]*%"'
  await metric_is 2 dts_path_striping_connections "$client"
  await eval '[[ $(metric dts_path_stripe_share "$client" spare) == 0.* ]]'
  end_load
}

test_with_no_process() {
  expect 0 'No dts process' stat
  expect 0 '{"processes":[],"connections":[],"plain":[]}' stat --json
  expect 0 'dts_processes 0' stat --prometheus
  expect 1 "process $$ is not a running dts process" stat $$
  expect 1 "process $$ is not a running dts process" switch $$ spare
}

test_bad_input() {
  expect 2 'PID: ' stat nine
  expect 2 'PID: 0 is outside' stat 0
  expect 2 '--prometheus goes with neither' stat --prometheus --json
  expect 2 '--interval needs --watch' stat --interval 1s
  expect 2 '--interval: must be above zero' stat --watch --interval 0
  expect 2 'PID is missing' switch
  expect 2 'PATH is missing' switch $$
  expect 2 '--hold: "30" has no unit' switch $$ spare --hold 30
  expect 2 '--hold needs a path' switch $$ auto --hold 30m
  chmod 755 "$DTS_RUN_DIR"
  expect 1 'only this user can enter' stat
}

test_both_ends_are_shown() {
  start_pair
  await all_are 2 ".pid == $client and .peer == \"$address\" and .switches == 0 and
    .round_trip_ns > 0 and .bytes_per_s > 0 and [.paths[].state] == [\"active\", \"standby\"]" "$client"
  expect 0 "dts (pid $server): 2 connections" stat
  grep -qE "^  $address +fast \(tcp\) .* spare up " out || fail 'no row'
  ! grep -q $'\e' out || fail 'colour in a file'
  TERM=xterm NO_COLOR='' script -qec "$(printf %q "$dts") stat" /dev/null </dev/null >out
  grep -qF $'\e[1mdts' out || fail 'no colour on a terminal'
}

test_watch_follows_changes_until_interrupted() {
  "$dts" stat --watch --json --interval 50ms >out &
  local watcher=$!
  await grep -qF '"processes":[]' out
  serve
  await grep -qF "\"pid\":$server" out
  kill -TERM "$watcher"
  wait "$watcher" || fail 'the watcher failed'
  jq -e 'has("connections")' out >/dev/null || fail 'not JSON'
}

test_a_stopped_process_is_shown_as_stuck() {
  start_pair
  kill -STOP "$server"
  await shows '(.connections | length) + .processes[0].unlisted == 2 and
    (.connections | all(.stuck and .path == "fast"))' "$server"
  expect 0 STUCK stat "$server"
  expect 1 'is not polling' switch "$server" spare
  kill -CONT "$server"
  await all_are 4 '.stuck | not'
}

test_files_go_with_their_process() {
  start_pair
  end_load
  ! compgen -G "$DTS_RUN_DIR/$client.*" || fail 'an exit left files'
  kill -KILL "$server"
  wait "$server" || true
  compgen -G "$DTS_RUN_DIR/$server.*" >/dev/null || fail 'the server had no files'
  expect 0 'No dts process' stat
  [[ $(ls "$DTS_RUN_DIR") == totals-1 ]] || fail 'stat left files'
}

test_totals_outlive_connections() {
  start_pair
  expect 0 'On spare: 2 of 2' switch "$server" spare
  local bytes
  bytes=$("$dts" stat --json "$server" | jq '[.connections[].bytes] | add')
  end_load
  await all_are 0 true
  shows ".processes[0].totals | .opened == 2 and .failed == 0 and .bytes >= $bytes and
    (.switches | add) >= 2" || fail 'wrong totals'
  (($(metric dts_switches_total "$server" 'cause="pinned"') >= 2)) || fail 'switches were lost'
  metric_is 0 dts_connections "$server" || fail 'connections were left'

  load
  await all_are 2 '.bytes > 0'
  kill -KILL "$client"
  await metric_is 1 dts_connections_failed_total "$server"
}

test_switch_from_either_end_and_back() {
  start_pair
  for end in "$client" "$server"; do
    expect 0 'On spare: 2 of 2 connections' switch "$end" spare
    all_are 2 '.path == "spare" and .pin == "spare" and .hold_ms == null and
      (.last_switches[-1] | .from == "fast" and .to == "spare")' "$end" || fail 'not moved'
    expect 0 'pinned to spare with no time limit' stat "$end"
    await all_are 4 '.path == "spare"'
    expect 0 'again for 2 connections' switch "$end" auto
    await all_are 4 '.path == "fast" and .pin == null'
  done
  all_are 4 '.switches >= 4' || fail 'switches were not counted'
  shows '.processes | all(.totals.switches | .failback >= 4 and .other == 0)' || fail 'wrong causes'
  end_load
}

test_a_hold_covers_new_connections_and_ends() {
  start_pair
  expect 0 'Pinned to spare for 30min' switch "$server" spare --hold 30m
  end_load
  load
  await all_are 2 '.path == "spare"'
  await all_are 1 '.hold_ms > 0 and .hold_ms <= 1800000' "$server"
  expect 0 'On spare: 1 of 1' switch "$server" spare --hold 1s
  await all_are 2 '.path == "fast" and .pin == null'
}

test_switch_says_why_a_connection_stayed() {
  start_pair
  expect 1 'no path named "spar"' switch "$server" spar
  all_are 4 '.pin == null' || fail 'a refused switch left a pin'
  kill -STOP "$client"
  await all_are 2 '.state == "suspended"' "$server"
  expect 1 'and 1 more: it is suspended' switch "$server" spare --wait 200ms
  grep -qF 'On spare: 0 of 2' out || fail 'wrong count'
  kill -CONT "$client"
  await all_are 4 '.path == "spare"'
}

test_a_connection_that_lacks_the_path_fails_the_switch() {
  start_pair
  write_config one.yaml fast
  load --config one.yaml
  await all_are 3 '.bytes > 0' "$server"
  await metric_is 1 dts_connections_unprotected "$server"
  expect 1 'it has no path named spare' switch "$server" spare
  await shows '[.connections[].path] | sort == ["fast", "spare", "spare"]' "$server"
}

test_a_hostile_process_name_stays_text() {
  serve $'a"} 1\n\\\e[2J\xff'
  shows '.processes[0].name == "a\"} 1 \\\ufffd[2J\ufffd"' || fail 'wrong name'
  for form in --json --prometheus ''; do
    "$dts" stat ${form:+"$form"} >out
    ! LC_ALL=C grep -q $'[\e\xff]' out || fail "raw bytes from stat $form"
  done
}

test_promtool_accepts_the_metrics_and_they_are_what_the_rules_use() {
  need_promtool
  start_pair $'a"} 1\n\\\e[2J\xff'
  "$dts" stat --prometheus >out
  promtool check metrics <out || fail 'promtool refused them'
  ! grep -q '127\.0\.0' out || fail 'a label names a connection'
  grep -oE '\bdts_[a-z_]+' "$rules/alerts.yaml" | while read -r name; do
    grep -q "^# TYPE $name " out || fail "no $name"
  done
}

test_promtool_accepts_the_rules_and_they_fire() {
  need_promtool
  promtool check rules "$rules/alerts.yaml" >out 2>err || fail 'promtool refused them'
  promtool test rules "$rules/alerts_test.yaml" >out 2>err || fail "$(cat out err)"
}

run_cases "$@"
