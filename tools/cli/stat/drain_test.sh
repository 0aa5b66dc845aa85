#!/bin/bash
# `dts drain`, and root's view of other users' processes.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

allow_another_user

# Other users can reach nothing of the test's own directory, so the program and config go in /run.
set_up() {
  mount -t tmpfs -o mode=1777 none /dev/shm
  mount -t tmpfs -o mode=755 none /run
  ip link set lo up
  unset DTS_RUN_DIR
  install "$DTS" /run/program
  export DTS_CONFIG=/run/dts.yaml
  printf '%s\n' paths: '- {name: fast, transport: tcp, address: 127.0.0.2}' \
    '- {name: spare, transport: tcp, address: 127.0.0.3}' \
    '- {name: third, transport: datagram, address: 127.0.0.4}' 'hold_down: 20ms' \
    'detect_floor: 1s' 'first_path_wait: 30s' 'drills: allow' >"$DTS_CONFIG"
  chmod 644 "$DTS_CONFIG"
  loads=()
}

# as USER ARGUMENT...: becomes dts, as that user.
as() {
  (($1 != 0)) || exec /run/program "${@:2}"
  exec setpriv --reuid="$1" --regid="$1" --clear-groups /run/program "${@:2}"
}

# serve USER
serve() {
  as "$1" serve --listen 127.0.0.1:0 &>"serve$1.log" &
  listening "serve$1.log"
}

# load USER [OPTION...]: against the latest server.
load() {
  local name=load${#loads[@]}
  as "$1" bench "$address" --op mixed --size 64K --depth 1 --duration 1h --verify --json --progress \
    "${@:2}" >"$name.json" 2>"$name.err" &
  loads+=($!)
  await grep -q progress "$name.err"
}

loads_end_verified() {
  local i
  for i in "${!loads[@]}"; do
    kill -TERM "${loads[i]}"
    exits "${loads[i]}" 0
    jq -e '.errors == 0 and .verified' "load$i.json" >/dev/null || fail "$(<"load$i.json")"
  done
}

all_on() { stat_says "length == $1 and all(.path == \"$2\")"; }
drains() { "$DTS" drain "$@" >out 2>err; }

test_root_drains_a_path_under_two_users_services() {
  as_other true || exit 77
  serve 1001 && load 1001
  serve 1002 && load 1002
  await all_on 4 fast
  "$DTS" stat --json >out
  report '[.processes[].uid] == [1001, 1001, 1002, 1002]'
  (as 1001 stat --json) >out
  report '[.processes[].uid] == [1001, 1001]'

  (umask 077 && drains fast) || fail 'the drain failed'
  has out 'Off fast: 4 of 4 connections'
  stat_says 'all(.path != "fast" and (.last_switches[0].reason | startswith("drained")))' || fail 'not moved'
  serve 1003 && load 1003
  await all_on 6 spare
  stat_says 'map(select(.switches == 0)) | length == 2' || fail 'a new one began on the drained path'
  ! (as 1001 undrain fast) 2>err || fail "a user ended root's drain"
  has err 'only root'

  "$DTS" undrain fast >out
  await all_on 6 fast
  "$DTS" switch "$server" third >out 2>err || fail "root cannot steer a user's process"
  loads_end_verified
}

test_a_users_drain_leaves_other_users_alone() {
  as_other true || exit 77
  serve 1001 && load 1001
  serve 1002 && load 1002
  (as 1001 drain fast) >out 2>err || fail 'the drain failed'
  stat_says '[.[].paths[0].drained] == [true, true, false, false]' || fail 'it reached too far'
  ! "$DTS" undrain fast >out 2>err || fail "root claims to have ended a user's drain"
  has err 'DTS_RUN_DIR=/dev/shm/dts-1001'
}

test_roots_drill_takes_another_users_process_only_by_pid() {
  as_other true || exit 77
  serve 1001 && load 1001
  printf '%s\n' 'target: {process: program}' 'steps: [{inject: {fault: error, path: fast, for: 10ms}}]' >s.yaml
  refused "is another user's" s.yaml --dry-run
  drill 0 s.yaml --dry-run --pid "$server"
}

test_root_sees_a_service_with_a_directory_in_run() {
  as_other true || exit 77
  mkdir -m 755 /run/dts
  install -d -m 700 -o 1001 /run/dts/store
  DTS_RUN_DIR=/run/dts/store serve 1001
  "$DTS" switch "$server" spare >out 2>err || fail 'root cannot reach it'
}

test_root_is_not_misled_by_a_users_files() {
  as_other true || exit 77
  serve 0
  local own=$server theirs=/dev/shm/dts-65534
  serve 1001 && load 1001
  echo precious >/run/precious
  as_other mkdir -m 700 "$theirs"
  as_other ln -s /run /dev/shm/dts-65534.link
  as_other ln -s /run/precious "$theirs"/1.board
  as_other ln -s "/dev/shm/dts-0/$own.board" "$theirs"/2.board
  as_other ln -s "/dev/shm/dts-0/$own.0.sock" "$theirs/$server.0.sock"
  as_other mkfifo "$theirs"/{3.board,totals-1}
  # It poses as the other user's server, with a huge file and a socket that never answers.
  setpriv --reuid=65534 --regid=65534 --clear-groups /usr/bin/python3 -c 'import fcntl, signal, socket, struct, sys
board = open(sys.argv[1] + ".board", "wb", buffering=0)
board.write(b"dtsboard" + struct.pack("Q", 1) + b"\x1b[2Jevil\n")
board.truncate(1 << 40)
fcntl.fcntl(board, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 1, 0))
squat = socket.socket(socket.AF_UNIX)
squat.bind(sys.argv[1] + ".1.sock")
squat.listen()
print("posing", flush=True)
signal.pause()' "$theirs/$server" &>pose.log &
  await grep -q posing pose.log
  find "$theirs" /run -ls >before

  "$DTS" stat >out
  has out evil
  ! grep -q $'\e' out || fail 'it printed an escape sequence'
  "$DTS" stat --json >out
  report '[.processes[].uid] | sort == [0, 1001, 1001, 65534]'
  "$DTS" stat --prometheus >out
  [[ -z $(grep -v '^#' out | cut -d'}' -f1 | sort | uniq -d) ]] || fail 'a series is there twice'
  "$DTS" switch "$server" spare >out 2>err || fail 'the real process is out of reach'
  has out 'On spare: 1 of 1'
  find "$theirs" /run -ls | cmp - before || fail 'root has changed something'
}

# Only the accepting end's host is drained here.
test_a_drain_at_the_accepting_end_holds_for_its_peers() {
  serve 0
  DTS_RUN_DIR=/dev/shm/elsewhere load 0
  DTS_RUN_DIR=/dev/shm/dts-0 drains fast || fail 'the drain failed'
  DTS_RUN_DIR=/dev/shm/elsewhere load 0
  await all_on 2 spare
  stat_says 'any(.switches == 0)' || fail 'the new one began on the drained path'
  "$DTS" stat --prometheus >out
  grep -q '^dts_connections_on_fallback.* 0$' out || fail 'a drain counts as a fault'
  DTS_RUN_DIR=/dev/shm/dts-0 "$DTS" undrain fast >out
  await all_on 2 fast
  loads_end_verified
}

# fails_over_to_a_drained_path_last FAULT
fails_over_to_a_drained_path_last() {
  serve 0 && load 0
  drains spare || fail 'the drain failed'
  await stat_says 'all(.paths | all(.state != "down"))'
  scenario "{inject: {fault: $1, path: fast, for: 1h}}"
  start_drill s.yaml --pid "${loads[0]}"
  await all_on 2 third
  stat_says 'all(.switches == 1)' || fail 'it went by way of the drained path'
  ! drains third --wait 100ms || fail 'it claims that the last path is free'
  has err 'third is still in use'
  "$DTS" undrain spare >out
  await all_on 2 spare
  loads_end_verified
}
test_an_error_leads_to_a_drained_path_last() { fails_over_to_a_drained_path_last error; }
test_so_does_silence() { fails_over_to_a_drained_path_last blackhole; }

test_a_drained_path_leaves_the_stripe() {
  echo 'stripe: [fast, spare, third]' >>"$DTS_CONFIG"
  serve 0 && load 0
  await stat_says 'all([.paths[].striping] == [true, true, true])'
  drains spare || fail 'the drain failed'
  stat_says 'all([.paths[].striping] == [true, false, true])' || fail 'wrong stripe'
  loads_end_verified
}

test_a_connection_with_no_other_path_is_named_and_goes_on() {
  serve 0 && load 0
  echo 'paths: [{name: fast, transport: tcp, address: 127.0.0.2}]' >/run/one.yaml
  load 0 --config /run/one.yaml
  ! drains fast || fail 'it claims that the path is free'
  has out 'Off fast: 2 of 4'
  has err "pid ${loads[1]},"
  has err 'it has no other path'
  "$DTS" stat >out
  has out 'fast is drained, until'
  loads_end_verified
}

test_a_wrong_name_drains_nothing() {
  ! drains fsat || fail 'it took a mistyped name on an idle host'
  serve 0 && load 0
  ! drains fsat || fail 'it took a mistyped name'
  has err 'did you mean "fast"'
  ! drains ../x || fail 'it took a file name'
  absent /run/dts
  mkdir -m 700 /run/dts
  ! drains fast || fail 'it made a drain that other users cannot see'
  has err 'mode 755'
}

run_cases "$@"
