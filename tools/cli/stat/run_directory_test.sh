#!/bin/bash
# Whatever else is in /dev/shm, a user's commands reach that user's processes, and nobody else's do.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

allow_another_user
readonly usual=/dev/shm/dts-0

set_up() {
  mount -t tmpfs -o mode=1777 none /dev/shm
  ip link set lo up
  unset DTS_RUN_DIR
  export DTS_CONFIG=$PWD/dts.yaml
  printf '%s\n' "paths:" "- {name: fast, transport: tcp, address: 127.0.0.2}" \
    "- {name: spare, transport: tcp, address: 127.0.0.3}" "drills: allow" "hold_down: 10ms" \
    "detect_floor: 1s" "first_path_wait: 30s" >dts.yaml
  servers=()
}

serve() {
  "$DTS" serve --listen 127.0.0.1:0 &>"serve${#servers[@]}.log" &
  listening "serve${#servers[@]}.log"
  servers+=("$server")
}

# Each server is listed once, and obeys.
reaches_every_server() {
  local pid
  "$DTS" stat --json >out 2>err || fail 'stat failed'
  report "[.processes[].pid] == [$(IFS=, && echo "${servers[*]}")]"
  for pid in "${servers[@]}"; do
    "$DTS" switch "$pid" spare >out 2>err || fail "cannot switch $pid"
  done
}

directory_count_is() { [[ $(find /dev/shm -mindepth 1 -maxdepth 1 -type d | wc -l) == "$1" ]]; }

test_the_usual_name_is_used_whenever_it_can_be() {
  mkdir -m 700 "$usual.older"
  serve
  [[ -e $usual/$server.board && -S $usual/$server.0.sock ]] || fail "not in $usual"
  reaches_every_server
}

test_nothing_that_has_the_usual_name_is_in_the_way() {
  local take
  mkdir -m 700 private
  for take in touch mkfifo 'mkdir -m 777' 'ln -s absent' "ln -s $PWD/private"; do
    $take "$usual"
    serve
    reaches_every_server
    rm -d "$usual"
  done
  rmdir private || fail 'a link was followed'
  directory_count_is 1 || fail 'the processes did not share a directory'
}

test_processes_stay_within_reach_when_the_name_is_given_up() {
  touch "$usual"
  serve
  mv "$usual" "$usual.moved"
  reaches_every_server
  serve
  [[ -e $usual/$server.board ]] || fail "not in $usual"
  reaches_every_server
}

# DTS_RUN_DIR stands in for two starts that each found no directory, and so made one.
test_processes_that_raced_are_all_within_reach() {
  touch "$usual"
  DTS_RUN_DIR=$usual.second serve
  DTS_RUN_DIR=$usual.first serve
  serve
  reaches_every_server
  kill -KILL "${servers[@]}"
  wait
  servers=()
  reaches_every_server
  [[ -z $(find "$usual".* -mindepth 1 ! -name 'totals-*') ]] || fail 'the files of dead processes were left'
}

test_a_reader_needs_no_right_to_write() {
  serve
  unshare --mount sh -c 'mount -o remount,bind,ro /dev/shm && "$@"' - "$DTS" stat --json >out
  report "[.processes[].pid] == [$server]"
}

test_a_chosen_directory_stands_alone() {
  serve
  DTS_RUN_DIR=/dev/shm/chosen "$DTS" stat --json >out
  report '.processes == []'
  chmod 755 /dev/shm/chosen
  ! DTS_RUN_DIR=/dev/shm/chosen "$DTS" stat 2>err || fail 'it took an open directory'
  has err 'only this user can enter'
}

test_the_usual_name_needs_no_listing_of_dev_shm() {
  serve
  chmod 1333 /dev/shm
  setpriv --bounding-set -dac_override,-dac_read_search "$DTS" stat --json >out
  report "[.processes[].pid] == [$server]"
}

test_another_user_cannot_claim_an_interface() {
  as_other true || exit 77
  ip link add name unused index 9 up type veth
  setpriv --reuid=65534 --regid=65534 --clear-groups /usr/bin/python3 -c 'import signal, socket
squat = socket.socket(socket.AF_UNIX)
squat.bind("\0dts-drill-interface-9.0")
squat.listen()
print("taken", flush=True)
signal.pause()' >squat.log &
  await grep -q taken squat.log
  scenario 'inject: {fault: link_down, interface: unused, for: 1s}'
  drill 0 s.yaml --allow-interface-faults --dry-run
}

test_another_user_can_neither_disable_nor_read_nor_steer() {
  as_other true || exit 77
  as_other mkdir -m 700 "$usual" "$usual.theirs"
  serve
  "$DTS" bench "$address" --size 64 --depth 1 --duration 1h &>bench.log &
  local client=$! ours
  await stat_says 'length == 2 and all(.protected)'
  scenario '{inject: {fault: error, path: fast, for: 1h}}'
  start_drill s.yaml --pid "$client"
  await stat_says 'length == 2 and all(.path == "spare")'
  kill -TERM "$drill" "$client"
  wait "$drill" "$client"
  reaches_every_server
  as_other rmdir "$usual" "$usual.theirs" || fail "the other user's directories were used"

  ours=$(echo "$usual".*)
  ! as_other mv "$ours" "$usual" 2>err || fail 'the other user renamed the directory'
  install "$DTS" /dev/shm/program
  as_other /dev/shm/program stat --json >out
  report '.processes == []'
  ! DTS_RUN_DIR=$ours as_other /dev/shm/program stat 2>err || fail 'the other user read'
  has err 'only this user can enter'
  ! as_other ls "$ours" 2>err || fail 'the other user can reach the counters and sockets'
  reaches_every_server
}

run_cases "$@"
