#!/bin/bash
# Where `dts drill` puts its reports, and what it does when it cannot.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

allow_another_user

passes='expect: {path: fast, within: 10s}'
fails='expect: {path: spare, within: 1ms}'

# Makes reports/, a small file system that holds one earlier report.
add_earlier_report() {
  mkdir reports
  mount -t tmpfs -o size=64k none reports
  echo earlier >reports/r.html
}

is_as_before() {
  [[ $(<reports/r.html) == earlier ]] || fail "the earlier report is damaged"
  [[ $(ls -A --ignore=filler reports) == r.html ]] || fail "files were left: $(ls -A reports)"
}

fill_the_disk() { ! cat /dev/zero >reports/filler 2>/dev/null; }

# Root without these capabilities is held to the modes of files, as any user is.
without_privileges=(setpriv --bounding-set '-dac_override,-dac_read_search')

# unwritable TEXT ARGUMENT...: it exits 5 and says TEXT, before it even shows its plan.
unwritable() {
  "${without_privileges[@]}" "$DTS" drill s.yaml "${@:2}" 2>err &
  exits $! 5
  has err "$1"
  [[ $(wc -l <err) == 1 ]] || fail "the drill began"
}

test_a_place_that_is_seen_to_be_unwritable_is_refused_before_the_drill() {
  scenario "$passes"
  add_earlier_report
  ln -s loop loop
  unwritable '--junit: cannot write no/r.xml: No such file' --junit no/r.xml
  unwritable 'No such file' --junit no/
  unwritable 'cannot write .: Is a directory' --html .
  unwritable 'Too many levels' --html loop
  unwritable 'Bad file descriptor' --html /dev/fd/9
  unwritable 'Bad file descriptor' --html /dev/stdin
  unwritable 'standard output: Bad file descriptor' --json >&-

  chmod a-w reports/r.html
  unwritable 'Permission denied' --html reports/r.html
  chmod u+w reports/r.html
  chmod a-w reports
  unwritable 'Permission denied' --html reports/r.html
  chmod u+w reports
  touch mounted
  mount --bind reports/r.html mounted
  unwritable 'a mount point cannot be replaced' --html mounted
  fill_the_disk
  unwritable 'No space left' --html reports/r.html
  is_as_before
}

test_a_disk_that_fills_during_the_drill_leaves_the_earlier_report() {
  scenario 'inject: {fault: command, for: 100ms, break: "true",
      repair: "cat /dev/zero >reports/filler; true"}'
  add_earlier_report
  drill 5 s.yaml --allow-commands --html reports/r.html --junit r.xml
  has err 'cannot write reports/r.html: No space left'
  has out PASS
  has r.xml '</testsuites>'
  is_as_before
}

test_a_limit_on_file_size_leaves_the_earlier_report() {
  add_earlier_report
  # The process's counters are a file too, so the limit is set once they exist.
  # shellcheck disable=SC2016  # For the command's shell.
  scenario 'inject: {fault: command, for: 100ms, break: "true",
      repair: "prlimit --fsize=3000 --pid $(pgrep -o -x dts)"}'
  drill 5 s.yaml --allow-commands --html reports/r.html
  has err 'cannot write reports/r.html: File too large'
  is_as_before
}

test_a_lost_report_spoils_a_pass_and_hides_no_failure() {
  local status step
  for status in 5 1; do
    ((status == 5)) && step=$passes || step=$fails
    scenario "$step"
    drill "$status" s.yaml --junit /dev/full
    has err 'cannot write /dev/full: No space left'
    "$DTS" drill s.yaml --json --html "$status.html" >/dev/full 2>err &
    exits $! "$status"
    has err 'standard output: No space left'
    has "$status.html" '</html>'
  done
  "$DTS" drill s.yaml --dry-run >/dev/full 2>err &
  exits $! 5
}

test_links_are_followed_and_modes_kept() {
  scenario "$passes"
  add_earlier_report
  chmod 604 reports/r.html
  mkdir links
  ln -s ../reports/r.html links/old
  ln -s ../reports/r.xml links/new
  umask 027
  drill 0 s.yaml --html links/old --junit links/new
  [[ -L links/old && -L links/new ]] || fail "a link was replaced"
  has reports/r.html '</html>'
  has reports/r.xml '</testsuites>'
  [[ $(find reports -type f -printf '%f:%m\n' | sort | xargs) == 'r.html:604 r.xml:640' ]] ||
    fail "$(ls -lA reports)"
}

test_another_users_files_keep_their_owner_and_are_refused_in_a_sticky_directory() {
  as_other true || exit 77
  scenario "$passes"
  add_earlier_report
  chmod 666 reports/r.html
  ln -s ../elsewhere reports/link
  chown -h 65534:65534 reports/r.html reports/link
  chmod 1777 reports
  unwritable 'Permission denied' --html reports/r.html
  unwritable 'Permission denied' --html reports/link
  chmod 777 reports
  drill 0 s.yaml --html reports/r.html
  has reports/r.html '</html>'
  [[ $(stat -c %u:%g reports/r.html) == 65534:65534 ]] || fail "the owner changed"
}

test_streams_are_written_to_directly() {
  scenario "$passes"
  mkfifo fifo
  exec 3<>fifo
  cat <&3 >r.html &
  drill 0 s.yaml --html fifo --junit /dev/stdout
  await grep -qF '</html>' r.html
  [[ -p fifo ]] || fail "the FIFO was replaced"
  [[ $(<out) == '<?xml'*'</testsuites>'*PASS* ]] || fail "not the report and then the summary"
}

run_cases "$@"
