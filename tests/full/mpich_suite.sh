#!/usr/bin/env bash
# The point-to-point, collective and one-sided tests of MPICH's suite, from Debian's source package,
# must pass on dts wherever they pass on libfabric's tcp provider, with each MPI library.
#
# Usage: [ONLY=REGEX] tests/full/mpich_suite.sh [CASE...]
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tests/libfabric/libraries.sh
source "$(dirname "$0")/../libfabric/libraries.sh"
source tools/dev.d/download.sh

readonly suite=$cache/mpich-suite

get_suite() (
  work=$(mktemp -d -t dts-mpich.XXXXXX)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  unpack_source mpich
  mkdir -p "$suite"
  mv source/test/mpi "$suite/source"
)

# build_suite LIBRARY: a test that needs a newer MPI than that is left unbuilt.
build_suite() (
  use_library "$1"
  mkdir -p "$suite/$1" && cd "$suite/$1"
  # The suite still uses functions that Open MPI hides.
  printf '#define %s\n' 'OMPI_OMIT_MPI1_COMPAT_DECLS 0' 'OMPI_REMOVED_USE_STATIC_ASSERT 0' \
    '__mpi_interface_removed__(...)' >removed.h
  exec &>build.log
  ../source/configure --enable-strictmpi --disable-fortran --disable-cxx --disable-dependency-tracking \
    CC="$mpicc" MPICC="$mpicc" CFLAGS="-O0 -w -include $PWD/removed.h"
  make -C dtpools
  make -C util
  for directory in pt2pt coll rma; do make -k -j "$(nproc)" -C "$directory" || true; done
  : >built
)

if [[ -z ${CASE:-} ]]; then
  [[ -d $suite/source ]] || get_suite
  for library in openmpi4 openmpi5 mpich; do
    if [[ ! -e $suite/$library/built ]] && install_library "$library"; then build_suite "$library"; fi
  done
  exec {SUMMARY}>&1
  export SUMMARY
fi

# passes_suite LIBRARY
passes_suite() {
  use_library "$1"
  # With many ranks to a core, a peer that is silent for a while is only waiting for its turn.
  sed -i 's/^detect_floor.*/detect_floor: 5s/' dts.yaml
  python3 -B "$root/tests/libfabric/mpich_suite.py" "$suite/$1" "$here,$there" "${mpirun[@]}" >&"$SUMMARY"
}

test_open_mpi_4() { passes_suite openmpi4; }
test_open_mpi_5() { passes_suite openmpi5; }
test_mpich() { passes_suite mpich; }

run_cases "$@"
