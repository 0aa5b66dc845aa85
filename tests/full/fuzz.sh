#!/usr/bin/env bash
# Runs every libFuzzer target for half a minute.
set -euo pipefail
exec "$(dirname "$0")/../fuzz/run" --seconds 30
