#!/usr/bin/env bash
# Open MPI 5 and MPICH from conda-forge, with its libfabric 2, survive a cut under `dts run`.
#
# Usage: tests/full/mpi_libraries.sh [CASE...]
# shellcheck disable=SC2317  # The cases are called by name.
set -euo pipefail
BASH_ARGV0=$(realpath "$0") # Each case runs this file again, from the repository's root.
cd "$(dirname "$0")/../.."

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/dts
DTS=bazel-bin/tools/cli/dts
source tests/libfabric/hosts.sh
skip_reason='it needs micromamba'

# install_library NAME PACKAGE: leaves checked_job in that library's bin.
install_library() {
  local prefix=$cache/$1
  [[ -d $prefix ]] || micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$2" libfabric
  sed 's|<openmpi/mpi.h>|<mpi.h>|' tests/libfabric/checked_job.cc |
    g++ -x c++ -std=c++20 -O1 -I"$prefix/include" - -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lmpi \
      -o "$prefix/bin/checked_job"
}

if [[ -z ${CASE:-} ]] && command -v micromamba >/dev/null; then
  install_library openmpi5 'openmpi>=5'
  install_library mpich mpich
fi

# survives_a_cut NAME LAUNCHER_OPTION...
survives_a_cut() {
  checked_job=$cache/$1/bin/checked_job
  [[ -x $checked_job ]] || exit 77
  PATH=$cache/$1/bin:$PATH
  mpirun=("$cache/$1/bin/mpiexec" "${@:2}")
  start_job "$here:2,$there:2"
  await stat_says 'length >= 8 and all(.protected and .path == "fast")'
  cut_link eth0
  advances
  await stat_says 'all(.path == "spare")'
  finish_job
}

test_open_mpi_5() {
  survives_a_cut openmpi5 --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
    --prtemca prte_if_include eth2 --prtemca plm_ssh_agent "$PWD/rsh" -np 4
}

test_mpich() { survives_a_cut mpich -launcher rsh -launcher-exec "$PWD/rsh" -iface eth2 -np 4; }

run_cases "$@"
