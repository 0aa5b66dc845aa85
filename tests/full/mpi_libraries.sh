#!/usr/bin/env bash
# Open MPI 5 and MPICH from conda-forge, with its libfabric 2, survive a cut under `dts run`.
#
# Usage: tests/full/mpi_libraries.sh [CASE...]
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tests/libfabric/libraries.sh
source "$(dirname "$0")/../libfabric/libraries.sh"

if [[ -z ${CASE:-} ]]; then
  for library in openmpi5 mpich; do install_library "$library" || true; done
fi

# survives_a_cut LIBRARY
survives_a_cut() {
  use_library "$1"
  checked_job=$PWD/checked_job
  sed 's|<openmpi/mpi.h>|<mpi.h>|' "$root/tests/libfabric/checked_job.cc" >job.cc
  "$mpicxx" -std=c++20 -O1 job.cc -o "$checked_job"
  mpirun+=(-np 4)
  start_job "$here:2,$there:2"
  await stat_says 'length >= 8 and all(.protected and .path == "fast")'
  cut_link eth0
  advances
  await stat_says 'all(.path == "spare")'
  finish_job
}

test_open_mpi_5() { survives_a_cut openmpi5; }
test_mpich() { survives_a_cut mpich; }

run_cases "$@"
