#!/bin/bash
# Runs the dts command against itself, on loopback.
# shellcheck disable=SC2317  # The cases are called by name.
source tests/shell/cases.sh

dts=$(realpath "${DTS:-tools/cli/dts}")

# expect STATUS TEXT ARGUMENT...: dts exits so, says TEXT on standard error, and prints no result.
expect() {
  local status=0
  "$dts" "${@:3}" >out 2>err || status=$?
  ((status == $1)) || fail "exit $status from: ${*:3}"
  grep -qF -- "$2" err || fail "no '$2' from: ${*:3}"
  [[ ! -s out ]] || fail "a result from: ${*:3}"
}

serve() {
  rm -f serve.out
  "$dts" serve "$@" >serve.out 2>serve.err &
  listening serve.out
}

# pipe_listener INPUT OUTPUT [ARGUMENT...]
pipe_listener() {
  rm -f listener.log
  "$dts" pipe --listen "${host:-127.0.0.1}:0" "${@:3}" <"$1" >"$2" 2>listener.log &
  listening listener.log
}

report_has() { jq -e "$1" report >/dev/null || fail "not $1 in $(cat report)"; }
bench() { "$dts" bench "$address" --duration 50ms --json "$@" >report 2>err || fail "bench $*"; }
same() { cmp "$1" "$2" || fail "$1 and $2 differ"; }

test_help_and_version() {
  [[ $("$dts" --version) =~ ^dts\ [0-9]+\.[0-9]+\.[0-9]+$ ]] || fail 'wrong version'
  for command in '' bench keygen pipe serve; do
    "$dts" ${command:+"$command"} --help >out
    grep -q "^  .*dts $command" out || fail "no example for '$command'"
  done
}

test_bad_flags() {
  expect 2 'Usage: dts'
  expect 2 'did you mean "bench"' bnech
  expect 2 'did you mean "--verify"' bench 127.0.0.1:1 --verfy
  expect 2 'ADDR is missing' bench
  expect 2 'ADDR: ' bench 127.0.0.1
  expect 2 'unexpected argument' bench 127.0.0.1:1 127.0.0.1:2
  expect 2 '--op: "reed" is unknown' bench 127.0.0.1:1 --op reed
  expect 2 '--duration: "5" has no unit' bench 127.0.0.1:1 --duration 5
  expect 2 '--depth: 0 is outside' bench 127.0.0.1:1 --depth 0
  expect 2 '--size: 2G is over' bench 127.0.0.1:1 --size 2G
  expect 2 '--size: "-1" is negative' bench 127.0.0.1:1 --size=-1
  expect 2 '--size is given twice' bench 127.0.0.1:1 --size 1 --size 2
  expect 2 '--listen' serve --listen
  expect 2 '--listen is missing' serve
  expect 2 'either ADDR or --listen' pipe
  expect 2 'FILE is missing' keygen
}

test_bad_config() {
  printf '\nhartbeat: 1s\n' >bad.yaml
  expect 1 'bad.yaml:2: hartbeat: unknown key' serve --listen 127.0.0.1:0 --config bad.yaml
  expect 1 'bad.yaml:2: hartbeat' --config bad.yaml pipe 127.0.0.1:1
  DTS_CONFIG=bad.yaml expect 1 'bad.yaml:2: hartbeat' bench 127.0.0.1:1
  DTS_CONFIG=bad.yaml expect 1 'absent.yaml: No such file' bench 127.0.0.1:1 --config absent.yaml
}

test_keys() {
  for name in right wrong; do
    "$dts" keygen "$name.key"
    echo "key_file: $name.key" >"$name.yaml"
  done
  [[ $(stat -c %a right.key) == 600 ]] || fail 'others can read the key'
  expect 1 'right.key' keygen right.key
  serve --listen 127.0.0.1:0 --config right.yaml
  expect 1 'key' bench "$address" --config wrong.yaml
  expect 1 'key' bench "$address"
  bench --config right.yaml
}

# ThreadSanitizer writes a temporary file before main, unless it has no directory for one.
with_file_size_limit() { TMPDIR=/dev/null exec prlimit --fsize="$1" "${@:2}"; }

# loses_its_result STATUS ARGUMENT...: dts exits so, whatever is wrong with standard output.
loses_its_result() {
  "$dts" "${@:2}" >/dev/full 2>err &
  exits $! "$1"
  grep -qF 'standard output: No space left' err || fail "no cause from: ${*:2}"
  "$dts" "${@:2}" >&- 2>err &
  exits $! "$1"
  with_file_size_limit 1 "$dts" "${@:2}" >out 2>/dev/null &
  exits $! "$1"
}

test_a_lost_result_exits_5_unless_the_command_failed() {
  serve --listen 127.0.0.1:0
  loses_its_result 5 bench "$address" --duration 1ms --json
  loses_its_result 5 stat --json
  loses_its_result 5 switch "$server" tcp
  loses_its_result 5 serve --listen 127.0.0.1:0
  loses_its_result 1 doctor --json --config absent.yaml
}

test_a_key_that_cannot_be_written_leaves_no_file() {
  with_file_size_limit 0 "$dts" keygen key 2>/dev/null &
  exits $! 1
  [[ ! -e key ]] || fail 'an empty key was left'
}

test_every_operation() {
  serve --listen 127.0.0.1:0
  for op in send write read atomic mixed; do
    bench --op "$op"
    report_has '.ops > 0 and .errors == 0 and .switches == [] and (has("lost") | not)'
    report_has '.bytes_per_s > 0 and .latency_us.p50 <= .latency_us.p99 and .stall_ms_max >= 0'
    report_has '.latency_us.p99 <= .latency_us.max and .path != "" and .reason != ""'
    for shape in '--size 1 --depth 1' '--size 300k --depth 1 --poll' '--depth 300 --connections 3'; do
      # shellcheck disable=SC2086
      bench --op "$op" --verify $shape
      report_has '.verified and [.lost, .duplicated, .reordered, .corrupt, .late_writes] == [0,0,0,0,0]'
    done
  done
  "$dts" bench "$address" --duration 10ms --verify >out
  grep -q '0 lost, 0 duplicated' out || fail 'no verdict in the text report'
  kill -TERM "$server"
  exits "$server" 0
  expect 1 'refused' bench "$address"
}

test_the_smallest_queues() {
  printf 'queue_depth: 1\neager_limit: 0\nchunk_size: 4k\n' >small.yaml
  export DTS_CONFIG=small.yaml
  serve --listen 127.0.0.1:0
  bench --op mixed --verify
  bench --op send --depth 1 --verify
  copy_both_ways
}

test_ipv6() {
  grep -qs '^0\{31\}1 ' /proc/net/if_inet6 || exit 77
  serve --listen '[::1]:0'
  bench --op mixed --verify
  host='[::1]' copy_both_ways
}

test_serve_refuses_what_it_cannot_afford() {
  serve --listen 127.0.0.1:0 --memory-limit 1M
  expect 1 'limit of 1MiB' bench "$address" --op write --size 2M
  expect 1 'the peer is not' pipe "$address" </dev/null
  bench --op write --size 4k
}

start_long_bench() {
  "$dts" bench "$address" --duration 1h --json --progress "$@" >report 2>bench.err &
  client=$!
  await grep -qsE '^progress: elapsed_ms=[0-9]+ ops=[1-9][0-9]* path=.' bench.err
}

test_a_signal_ends_the_load_cleanly() {
  serve --listen 127.0.0.1:0
  start_long_bench --op mixed --verify
  kill -INT "$client"
  exits "$client" 0
  report_has '.verified and .ops > 0'
}

test_a_killed_server_fails_the_load() {
  serve --listen 127.0.0.1:0
  start_long_bench --op mixed --verify
  kill -KILL "$server"
  exits "$client" 1
  report_has '.errors == 1 and .verified == false and .error != ""'
}

copy_both_ways() {
  head -c 3000000 /dev/urandom >a
  head -c 700001 /dev/urandom >b
  pipe_listener b got_a
  # shellcheck disable=SC2002  # One end has pipes, and the other files.
  cat a | "$dts" pipe "$address" 2>err | cat >got_b || fail 'pipe failed'
  exits "$server" 0
  same a got_a
  same b got_b
}

test_pipe_copies_both_ways() { copy_both_ways; }

test_pipe_ends_each_direction_by_itself() {
  # The listener's input ends only after its output has.
  mkfifo reply
  # shellcheck disable=SC2094
  { "$dts" pipe --listen 127.0.0.1:0 <reply 2>listener.log | wc -c >reply; } &
  listening listener.log
  [[ $(head -c 1000000 /dev/zero | "$dts" pipe "$address") == 1000000 ]] || fail 'wrong reply'
  exits "$server" 0
}

test_pipe_keeps_polling_while_its_output_is_blocked() {
  head -c 8000000 /dev/urandom >a
  mkfifo blocked
  exec 3<>blocked
  pipe_listener a blocked
  "$dts" pipe "$address" <a >got_back 2>err &
  client=$!
  await cmp -s a got_back
  head -c 8000000 <&3 >got_a
  exits "$client" 0
  exits "$server" 0
  same a got_a
}

test_pipe_fails_at_both_ends_if_the_output_does() {
  pipe_listener /dev/null /dev/full
  expect 1 'dts pipe: ' pipe "$address" <<<'one line'
  exits "$server" 1
}

test_pipe_fails_if_its_peer_dies() {
  mkfifo idle
  exec 3<>idle
  pipe_listener idle got
  "$dts" pipe "$address" <idle >got 2>err &
  client=$!
  echo 'to either end' >&3
  await test -s got
  kill -KILL "$client"
  exits "$server" 1
}

run_cases "$@"
