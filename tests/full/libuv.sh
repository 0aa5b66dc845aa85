#!/usr/bin/env bash
# libuv's own TCP tests, from Debian's source package, must give the same result, test by test, with
# and without the shim.
set -euo pipefail
source tools/dev.d/download.sh

dts=$PWD/bazel-bin/tools/cli/dts
tree=${XDG_CACHE_HOME:-$HOME/.cache}/dts/libuv
runner=$tree/uv_run_tests_a
work=$(mktemp -d -t dts-libuv.XXXXXX)
trap 'rm -rf "$work"' EXIT
export UV_RUN_AS_ROOT=1 UV_TEST_TIMEOUT_MULTIPLIER=6

build_runner() (
  cd "$work" && unpack_source libuv1
  cmake -S source -B build >/dev/null
  make -s -C build -j "$(nproc)" uv_run_tests_a >/dev/null 2>&1
  install -D build/uv_run_tests_a "$runner"
)

# run MODE [WRAPPER...]: each test has a network namespace with only loopback.
run() {
  local name status
  for name in "${names[@]}"; do
    status=0
    env -C "$work" timeout -k 10 300 \
      unshare -Urn sh -c 'ip link set lo up && exec "$@"' - "${@:2}" "$runner" "$name" \
      </dev/null &>>"$work/$1.log" || status=$?
    echo "$name $status"
  done >"$work/$1"
}

[[ -x $runner ]] || build_runner
mapfile -t names < <("$runner" --list | awk '{ print $1 }' |
  grep -E 'tcp|^(poll_|shutdown_|connection_fail|delayed_accept|multiple_listen|getsockname_tcp)')
"$dts" keygen "$work/key" >/dev/null
cp tests/preload/cpython/dts.yaml "$work/"
export DTS_CONFIG=$work/dts.yaml DTS_RUN_DIR=$work DTS_LOG=info

run plain
# Most of the tests' connections would end before they moved to dts, unless they wait.
run shimmed env DTS_PRELOAD_WAIT=1000 "$dts" run --
carried=$(grep -c ': carried over dts' "$work/shimmed.log") || true
echo "$(grep -c ' 0$' "$work/shimmed") of ${#names[@]} passed, and $(grep -c ' 0$' "$work/plain")" \
  "without the shim; $carried sockets were carried over dts"
if ! diff "$work/plain" "$work/shimmed"; then
  grep -A 8 '^not ok' "$work/shimmed.log"
  exit 1
fi
((carried >= ${#names[@]}))
