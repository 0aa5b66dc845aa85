#!/usr/bin/env bash
# Runs the simulator on many more seeds than the ordinary tests do.
#
# Usage: tests/full/seeds.sh [FIRST-LAST]
set -euo pipefail
cd "$(dirname "$0")/../.."

bazel build //tests/sim:seeds_test
DTS_SIM_SEEDS=${1:-2001-52000} bazel-bin/tests/sim/seeds_test
