# shellcheck shell=bash
# What the tests written in shell share. A test defines functions named test_*, and ends with
# `run_cases "$@"`; arguments pick cases by name. Each case starts in an empty directory with a
# DTS_RUN_DIR of its own, and its background jobs end with it. It exits 77 to be skipped.
set -euo pipefail

unset DTS_CONFIG
[[ ! -e /etc/dts/dts.yaml ]] || export DTS_CONFIG=/dev/null
readonly wait_s=60

# A test may replace these.
isolation=() # A command, such as unshare, under which each case runs.
skip_reason='this host lacks what it needs'
set_up() { :; }
show_logs() { tail -n 20 out err ./*.err ./*.log; }

fail() {
  local frame=1
  while [[ ${FUNCNAME[frame]:-test_} != test_* ]]; do ((++frame)); done
  echo "line ${BASH_LINENO[frame - 1]}: $*"
  show_logs 2>/dev/null || true
  exit 1
}

# await COMMAND...: waits until it succeeds.
await() {
  local deadline=$((SECONDS + wait_s))
  until "$@"; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.05
  done
}

# exits PID STATUS
exits() {
  local status=0
  wait "$1" || status=$?
  ((status == $2)) || fail "exit $status instead of $2"
}

# listening FILE: sets `server` to the last background job, and `address` to where it says there
# that it listens.
# shellcheck disable=SC2034
listening() {
  server=$!
  await grep -qs '^listening on ' "$1"
  address=$(sed -n 's/^listening on //p' "$1")
}

run_case() {
  cd "$CASE_DIR"
  trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true' EXIT
  set_up
  "$CASE"
}

run_cases() {
  if [[ -n ${CASE:-} ]]; then
    run_case
    exit
  fi

  local name status failed=0 cases=("$@")
  (($# > 0)) || mapfile -t cases < <(compgen -A function test_)
  scratch=$(mktemp -d -p "${TEST_TMPDIR:-/tmp}")
  run_dirs=$(mktemp -d -p /tmp) # Short, since the path of a socket is limited.
  trap 'rm -rf "$scratch" "$run_dirs"' EXIT
  for name in "${cases[@]}"; do
    if ! "${isolation[@]}" true; then
      echo "SKIP $name: this host allows no user namespaces"
      continue
    fi
    mkdir "$scratch/$name"
    status=0
    CASE=$name CASE_DIR=$scratch/$name DTS_RUN_DIR=$(mktemp -d -p "$run_dirs") \
      "${isolation[@]}" bash "$0" &>"$scratch/$name.log" </dev/null || status=$?
    case $status in
      0) echo "PASS $name" ;;
      77) echo "SKIP $name: $skip_reason" ;;
      *) echo "FAIL $name" && failed=1 && cat "$scratch/$name.log" ;;
    esac
  done
  exit "$failed"
}
