#!/usr/bin/env bash
# On a wire that neither loses nor reorders, the datagram engine must deliver every byte, send no
# packet twice, and keep to any instruction ceilings in tools/bench/suite/suite_in_order.py.
out=$(mktemp -d) || exit
trap 'rm -rf "$out"' EXIT
python3 -B tools/bench/suite/main.py --no-build --out "$out" in_order
