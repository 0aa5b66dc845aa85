#!/usr/bin/env bash
# command.sh PREFIX: the dts installed there passes a drill, and finds its shim.
# It needs nothing that a minimal Debian lacks, since tools/fresh runs it in one.
set -euo pipefail
dts=$1/bin/dts

# The time scale makes it patient with a busy machine.
"$dts" drill "$1/share/dts/drills/roce-blackhole.yaml" --time-scale 10

"$dts" run -- grep -qF "$1/lib/dts/libdts_preload.so" /proc/self/maps
"$dts" run -- "$dts" stat | grep -qF ', helper '
"$dts" run -- printenv FI_PROVIDER_PATH | grep -q "$1/lib/dts$"
