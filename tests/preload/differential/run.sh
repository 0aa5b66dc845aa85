#!/usr/bin/env bash
# Runs the differential test under the shim, from a directory that has Bazel's outputs.
set -euo pipefail

work=$(mktemp -d /tmp/dts.XXXXXX)
trap 'rm -rf "$work"' EXIT
export DTS_TEST_COMMAND=$PWD/tools/cli/dts DTS_RUN_DIR=$work/run
"$DTS_TEST_COMMAND" keygen "$work/key"
cat >"$work/dts.yaml" <<'END'
paths: [{name: a, transport: tcp, address: 127.0.0.1}, {name: b, transport: tcp, address: 127.0.0.2}]
key_file: key
preload: {subnets: [127.0.0.0/8, "::1"]}
connect_timeout: 30s
detect_floor: 1s
END
DTS_LOG=${DTS_LOG:-off} "$DTS_TEST_COMMAND" run --config "$work/dts.yaml" -- \
  tests/preload/differential/differential "$@"
