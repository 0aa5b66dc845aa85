#!/usr/bin/env bash
# hpcc, an mpi4py program and LAMMPS give the same results with random cuts as without.
#
# Usage: [SEED=N] tests/full/mpi_programs.sh [CASE...]
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tests/libfabric/libraries.sh
source "$(dirname "$0")/../libfabric/libraries.sh"

# Mostly the link that dts prefers, and for longer than dts needs to notice.
cut_at_random() {
  local link
  RANDOM=${SEED:-1}
  while [[ ! -e stop ]]; do
    link=eth$((RANDOM % 4 == 0))
    cut_link "$link"
    sleep "0.$((2 + RANDOM % 4))"
    heal_link "$link"
    sleep "0.$((1 + RANDOM % 8))"
  done
}

# run_job PROGRAM...
run_job() {
  rm -f hpccoutf.txt
  DTS_LOG=info timeout 600 "$DTS" run -- "${mpirun[@]}" --mca btl ^tcp --host "$here:2,$there:2" "$@" >out 2>err ||
    fail "it has failed"
  has err "connected on"
}

# gives_the_same RESULTS PROGRAM...: RESULTS is a function that prints them.
gives_the_same() {
  run_job "${@:2}"
  "$1" >expected
  cut_at_random &
  run_job "${@:2}"
  : >stop
  wait $!
  "$1" >got
  diff expected got || fail "the results differ"
  has err "switched from fast to spare: dead path"
}

test_hpcc() {
  sed 's/^1000\( *Ns\)/2000\1/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
  # Its other figures are speeds, or come from data that it seeds with the time.
  results() {
    grep -x Success=1 hpccoutf.txt || fail "hpcc's own checks have failed"
    grep -E '^(HPL_(Rnorm|Xnorm|Anorm).*|MPIRandomAccess.*_Errors)=' hpccoutf.txt
  }
  gives_the_same results hpcc
}

test_mpi4py() {
  results() { grep '^digest' out; }
  gives_the_same results /usr/bin/python3 -B "$root/tests/libfabric/digest_job.py"
}

test_lammps() {
  printf '%s\n' "units lj" "atom_style atomic" "lattice fcc 0.8442" "region box block 0 10 0 10 0 10" \
    "create_box 1 box" "create_atoms 1 box" "mass 1 1.0" "velocity all create 3.0 87287 loop geom" \
    "pair_style lj/cut 2.5" "pair_coeff 1 1 1.0 1.0" "fix 1 all nve" "thermo 200" \
    "thermo_modify format float %.17g" "run 2000" >melt.in
  results() { sed -n '/^Step/,/^Loop/p' out | grep '^ *[0-9]'; }
  gives_the_same results lmp -in melt.in -log none
}

run_cases "$@"
