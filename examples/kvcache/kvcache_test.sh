#!/bin/bash
# The KV cache on loopback. The lab cuts its RoCE link.
# shellcheck disable=SC2317  # The cases are called by name.
source tests/shell/cases.sh

here=$PWD/examples/kvcache

set_up() {
  "$here/kvserver" 127.0.0.1:0 &>server.log &
  listening server.log
}

# start_client KEY: sets `client`.
start_client() {
  "$here/kvclient" "$address" "$1" &>"$1.log" &
  client=$!
  await grep -qs '^verified on' "$1.log"
}

stop() { kill "$1" && exits "$1" 0; }

test_one_thread_serves_several_clients_and_outlives_them() {
  start_client killed
  kill -KILL "$client"
  start_client first
  local first=$client
  start_client second
  ! "$here/kvclient" "$address" fourth 2>err || fail 'it was stored'
  grep -q 'no such entry or room' err || fail 'another error'
  stop "$first"
  stop "$client"
  stop "$server"
}

run_cases "$@"
