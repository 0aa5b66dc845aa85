#!/bin/bash
# Open MPI jobs under `dts run`, on two hosts whose links fail.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tests/libfabric/hosts.sh
source tests/libfabric/hosts.sh

test_a_job_survives_a_cut_and_can_be_steered() {
  start_job "$here:2,$there:2"
  # One connection for each pair of ranks on different hosts, and none within a host.
  await ends_are 8 '.protected and .path == "fast" and .operations > 0'
  cut_link eth0
  advances
  await ends_are 8 '.path == "spare"'
  heal_link eth0
  await ends_are 8 '.path == "fast"'
  "$DTS" switch "$("$DTS" stat --json | jq '.connections[0].pid')" spare >switch.log
  advances
  finish_job
}

test_a_job_can_be_drilled_and_shows_in_the_metrics() {
  echo "drills: allow" >>dts.yaml
  start_job "$here,$there"
  await ends_are 2 '.protected and .path == "fast"'
  printf '%s\n' "target: {process: checked_job}" "steps:" \
    "- {inject: {fault: blackhole, path: fast, for: 3s}, expect: {path: spare, within: 3s}}" \
    "- expect: {path: fast, within: 60s}" >drill.yaml
  "$DTS" drill drill.yaml &>drill.log || fail "the drill has not passed"
  "$DTS" stat --prometheus >metrics
  grep -q '^dts_switches_total{.*"checked_job".*"dead_path"} [1-9]' metrics || fail "$(<metrics)"
  finish_job
}

test_a_job_starts_while_its_first_link_is_down() {
  sed -i 's/first_path_wait.*/first_path_wait: 100ms/' dts.yaml
  cut_link eth0
  start_job "$here,$there"
  await ends_are 2 '.path == "spare"'
  : >stop
  exits "$job" 0
}

test_a_job_whose_ranks_lose_each_other_ends_with_an_error() {
  echo "session_timeout: 2s" >>dts.yaml
  start_job "$here,$there"
  cut_link eth0
  cut_link eth1
  await eval "! kill -0 $job 2>/dev/null"
  ! wait "$job" || fail "it has succeeded"
  has err "libfabric: lost"
}

test_the_users_own_variables_are_kept() {
  FI_PROVIDER=tcp FI_PROVIDER_PATH=/own PMIX_RANK=0 "$DTS" run -- env >out
  has out FI_PROVIDER=tcp
  has out OMPI_MCA_mtl=ofi
  grep -qx 'FI_PROVIDER_PATH=/own:/.*/frontends/libfabric' out || fail "no provider path"
  ! grep -q '^LD_PRELOAD' out || fail "a rank has the shim, with no subnets for it"
}

test_a_users_own_pml_can_still_be_chosen() {
  OMPI_MCA_pml=ob1 PMIX_RANK=0 "$DTS" run -- env >out
  has out OMPI_MCA_pml=ob1
  ! grep -q ob1_priority out || fail "it has been put out of reach"
}

test_a_users_own_choice_of_cm_gets_one_sided_calls_too() {
  OMPI_MCA_pml=cm PMIX_RANK=0 "$DTS" run -- env >out
  has out OMPI_MCA_btl=^uct,openib
}

# Under srun, a rank cannot tell which version of Open MPI it has.
test_the_settings_of_a_rank_under_srun_suit_this_open_mpi() {
  local settings
  mapfile -t settings < <(PMIX_RANK=0 "$DTS" run -- env | grep '^OMPI_MCA_\(pml\|btl\)')
  export "${settings[@]?}"
  start_job "$here,$there"
  await stat_says 'length >= 2 and all(.protected)'
  finish_job
}

test_the_doctor_says_that_open_mpi_will_use_dts() {
  "$DTS" doctor --json >out || true
  jq -e 'any(.findings[]; .check == "mpi" and .subject == "Open MPI" and .status == "ok")' out >/dev/null ||
    fail "no such finding"
}

run_cases "$@"
