#!/usr/bin/env bash
# Proves that the simulator's tests guard the protocol's rules: each file in tests/sim/mutants/
# removes one rule from a copy of the core, and some test must then fail.
#
# Usage: tests/full/mutants.sh [NAME...]
set -euo pipefail
cd "$(dirname "$0")/../.."

mutants=("$PWD"/tests/sim/mutants/*.mutant)
if (($# > 0)); then
  mutants=("${@/#/$PWD/tests/sim/mutants/}")
  mutants=("${mutants[@]/%/.mutant}")
fi

work=$(mktemp -d -t dts-mutants.XXXXXX)
trap 'rm -rf "$work"' EXIT
sources=(base/{error,pages}.cc transports/frame_stream.cc tests/sim/*.cc)
for source in dts/core/{,stripe/}*.cc policy/*/*.cc transports/datagram/engine/*.cc; do
  [[ $source == *_test.cc ]] || sources+=("$source")
done
headers=({base,include/dts,dts/core{,/stripe},policy{,/*},transports{,/datagram/engine},tests/sim}/*.h)
cp --parents "${sources[@]}" "${headers[@]}" "$work"
cd "$work"

# compile SOURCE OBJECT
compile() {
  local level=-O1
  [[ $1 != *_test.cc ]] || level=-O0 # They take long to optimise, and spend no time themselves.
  g++ -std=c++20 "$level" -I. -Iinclude -c "$1" -o "$2"
}

# run_tests PROGRAM OBJECT...: links and runs. The seeds come last, since a story says more.
run_tests() {
  g++ -o "$1" "${@:2}" -lgtest_main -lgtest -pthread || return 124
  local filter
  for filter in '-Seeds.*' 'Seeds.*'; do
    timeout 120 "./$1" --gtest_fail_fast --gtest_filter="$filter" >"$1.log" 2>&1 || return
  done
}

# mutate MUTANT: prints the changed source. Each `find` must occur exactly once.
mutate() {
  local line text='' find
  while IFS= read -r line; do
    case $line in
      'file '*) text=$(<"${line#file }") ;;
      'find '*) find=${line#find } ;;
      with*)
        [[ $text == *"$find"* && ${text#*"$find"} != *"$find"* ]] || return 1
        text=${text/"$find"/"${line#with}"}
        ;;
    esac
  done <"$1"
  echo "$text"
}

# judge MUTANT: prints one line, and fails unless a test killed it.
judge() {
  local name source killer objects=() status=0
  name=$(basename "$1" .mutant)
  source=$(sed -n 's/^file //p' "$1")
  mutate "$1" >"$name.cc" || { echo "FAIL $name no longer applies to $source" && return 1; }
  compile "$name.cc" "$name.o" || { echo "FAIL $name does not compile" && return 1; }
  mapfile -t objects < <(grep -vxF "$source.o" objects)
  run_tests "$name" "$name.o" "${objects[@]}" 2>/dev/null || status=$?
  case $status in
    0) echo "FAIL $name survives: $(sed -n 's/^rule //p' "$1")" && return 1 ;;
    124) echo "FAIL $name did not link, or its tests did not end" && return 1 ;;
  esac
  # After a crash there is no FAILED line, and the last test to start is to blame.
  killer=$(awk '/^\[ RUN/ { test = $4 } /^\[  FAILED/ { exit } END { print test }' "$name.log")
  echo "PASS $name is killed by $killer"
  rm "$name"
}

export -f compile run_tests mutate judge
unset DTS_SIM_SEEDS DTS_SIM_TRACE
ulimit -c 0
printf '%s.o\n' "${sources[@]}" >objects
printf '%s\0' "${sources[@]}" | xargs -0 -P "$(nproc)" -I{} bash -c 'compile {} {}.o'
if ! run_tests unchanged "${sources[@]/%/.o}"; then
  cat unchanged.log
  echo "FAIL the tests fail with no mutant"
  exit 1
fi
# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\0' "${mutants[@]}" | xargs -0 -P "$(nproc)" -n 1 bash -c 'judge "$1"' judge
echo "all ${#mutants[@]} mutants were killed"
