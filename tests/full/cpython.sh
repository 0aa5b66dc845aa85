#!/usr/bin/env bash
# CPython's own socket tests must give the same result, test by test, with and without the shim.
#
#   tests/full/cpython.sh [MODULE...]    such as test.test_socket.BasicTCPTest
set -euo pipefail

dts=$PWD/bazel-bin/tools/cli/dts
files=$PWD/tests/preload/cpython
modules=("$@")
(($# > 0)) || modules=(test.test_{socket,selectors,select,poll,epoll}
  test.test_asyncio.test_{streams,sock_lowlevel,server,sendfile})

work=$(mktemp -d -t dts-cpython.XXXXXX)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT
"$dts" keygen "$work/key" >/dev/null
cp "$files/dts.yaml" "$work/"
export DTS_CONFIG=$work/dts.yaml DTS_RUN_DIR=$work DTS_LOG=info

declare -A runs

# start MODE [WRAPPER...]: in a network namespace that has only loopback. The helper writes to the
# file itself, so its lines reach the log even where a test has replaced sys.stderr.
start() {
  mkdir "$work/$1"
  env -C "$work/$1" timeout -k 10 1500 \
    unshare -Urn sh -c 'ip link set lo up && exec "$@"' - "${@:2}" \
    /usr/bin/python3 -B "$files/run_tests.py" results "${modules[@]}" </dev/null &>>"$work/$1/log" &
  runs[$1]=$!
}

# check MODE CARRIED_MIN
check() {
  local status=0 carried sockets
  wait "${runs[$1]}" || status=$?
  if ((status != 0)); then
    grep -v '^dts: ' "$work/$1/log" | tail -n 60
    echo "$1: exit status $status"
    return 1
  fi
  carried=$(grep -c ': carried over dts' "$work/$1/log") || true
  # Counted without the shim, whose own paths are TCP connections too.
  sockets=$(awk '/^connections:/ { print 2 * $2 }' "$work/plain/log")
  awk -v mode="$1" -v carried="$carried" -v sockets="$sockets" '{ n[$1]++ } END {
    printf "%s: %d passed, %d failed, %d skipped; %d of %d sockets carried over dts\n",
      mode, n["passed"], n["failed"], n["skipped"], carried, sockets
    exit !n["passed"] }' "$work/$1/results" || return
  diff "$work/plain/results" "$work/$1/results" && ((carried >= $2)) && return
  grep -Ev '^dts: .*: (not protected|carried over dts)' "$work/$1/log"
  return 1
}

start plain
start at_once "$dts" run --
# Most of the tests' connections end before the two helpers find each other, unless they wait.
start waiting env DTS_PRELOAD_WAIT=1000 "$dts" run --

failed=0
check plain 0 || failed=1
check at_once 0 || failed=1
check waiting 300 || failed=1
exit "$failed"
