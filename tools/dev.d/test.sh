# shellcheck shell=bash disable=SC2154
# Runs every kind of test and counts the cases. A failure never stops the stages after it.

passed=0
skipped=0
failures=()

# run_case NAME COMMAND...: one command that counts as one case.
run_case() {
  if "${@:2}"; then passed=$((passed + 1)); else failures+=("$1"); fi
}

# tally STAGE STATUS: counts the lines "PASS|FAIL|SKIP name" on standard input. A stage that exited
# non-zero without naming a failure counts as one itself.
tally() {
  local line failures_before=${#failures[@]}
  while IFS= read -r line || [[ -n $line ]]; do
    case $line in
      'PASS '*) passed=$((passed + 1)) ;;
      'SKIP '*) skipped=$((skipped + 1)) ;;
      'FAIL '*) failures+=("$1: ${line#FAIL }") ;;
    esac
  done
  (($2 == 0 || ${#failures[@]} > failures_before)) || failures+=("$1: exit status $2")
}

# run_bazel_tests STAGE BAZEL_ARGUMENT...
run_bazel_tests() {
  local events=$scratch/$1.json status=0 hidden=()
  [[ ! -d /etc/dts ]] || hidden=(--sandbox_tmpfs_path=/etc/dts) # No test may read this host's config.
  say "$1 tests"
  : >"$events"
  bazel test --keep_going --build_tests_only --build_event_json_file="$events" \
    --test_env=PATH="/usr/sbin:/usr/bin:/sbin:/bin:$test_programs" "${hidden[@]}" "${@:2}" ||
    status=$?
  python3 -B tools/dev.d/verdicts.py "$events" >"$scratch/verdicts" || status=$?
  tally "$1" "$status" <"$scratch/verdicts"
}

run_lab_tests() {
  local status=0
  [[ -e tests/lab/run ]] || return 0
  say "lab tests"
  tests/lab/run "$@" | tee "$scratch/verdicts" || status=$?
  tally lab "$status" <"$scratch/verdicts"
}

run_long_tests() {
  local targets script
  run_bazel_tests asan --config=asan --test_tag_filters=-full,-no-sanitizer //...
  # The simulator, the policy and the parsers start no threads.
  run_bazel_tests tsan --config=tsan --test_tag_filters=-full,-no-sanitizer -- //... \
    -//tests/sim/... -//tests/conformance:sim_test -//policy/... -//dts/config/...
  # Naming the targets also reaches those tagged both `full` and `manual`.
  if ! bazel query 'attr(tags, "[\[ ]full[,\]]", tests(//...))' >"$scratch/targets"; then
    failures+=("listing the targets tagged full")
  fi
  mapfile -t targets <"$scratch/targets"
  ((${#targets[@]} == 0)) || run_bazel_tests full "${targets[@]}"
  for script in tests/full/*.sh; do
    [[ -x $script ]] || continue
    say "$script"
    run_case "$script" "$script"
  done
}

# clang-tidy takes the processor time that the lab leaves idle. A job put in the background with &
# would outlive a Ctrl-C.
start_tidy() {
  exec {tidy_report}< <(
    renice -n 19 -p "$BASHPID" >/dev/null
    lint_tidy 2>&1 && : >"$scratch/tidy_passed"
  )
}

await_tidy() {
  cat <&"$tidy_report" >&2
  [[ -e $scratch/tidy_passed ]]
}

has_no_warnings() { [[ -s $1 ]] && ! grep -E '\[-W[a-z0-9+=-]+\]' "$1"; }

run_stages() {
  local step log built=true
  select_sources "$PWD"
  for step in "${lint_steps[@]}"; do
    [[ $step == lint_tidy ]] || run_case "$step" "$step"
  done
  say "building"
  log=$(bazel info command_log)
  bazel build --keep_going //... || built=false
  run_case "compiler warnings" has_no_warnings "$log"
  run_bazel_tests host --test_tag_filters=-full //...
  start_tidy
  if "$built"; then
    run_case install tests/consumers/install.sh
    run_lab_tests "$@"
  else
    failures+=("build; the remaining stages would use stale programs and did not run")
  fi
  run_case lint_tidy await_tidy
  if "$built" && [[ ${1:-} == --full ]]; then run_long_tests; fi
}

# run_tests [--full]
run_tests() {
  local summary
  scratch=$(mktemp -d -t dts-test.XXXXXX)
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 130' INT
  if get_test_packages "$@"; then
    run_stages "$@"
  else
    failures+=("installing packages")
  fi
  ((${#failures[@]} == 0)) || printf 'FAILED %s\n' "${failures[@]}"
  summary="$passed passed, ${#failures[@]} failed"
  ((skipped == 0)) || summary+=", $skipped skipped"
  echo "$summary"
  ((${#failures[@]} == 0))
}
