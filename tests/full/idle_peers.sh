#!/usr/bin/env bash
# The heap and the descriptors do not depend on the machine's load, so they can be held to a limit.
out=$(mktemp -d) || exit
trap 'rm -rf "$out"' EXIT
python3 -B tools/bench/suite/main.py --no-build --out "$out" peers --rounds 1 --datagram-only
