# shellcheck shell=bash
# Runs the command in BENCH on guest a, for the benchmarks that need this kernel's netem or RDMA.
[[ $HOST == b ]] || eval "$BENCH"
