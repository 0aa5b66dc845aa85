# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Programs that stay up and take orders, so that they can alternate in short rounds.

declare -A orders=() answers=() pids=()
count=0 value=0 port=0

take_shim() {
  local each
  for each in tools/cli/dts frontends/preload/libdts_preload{,_engine}.so "${@/#/tools/bench/sockets/}"; do
    [[ -x bazel-bin/$each ]] ||
      die "run this first: bazel build //tools/bench/sockets:all //frontends/preload //tools/cli:dts"
    take_program "$each"
  done
  shim=$scratch/libdts_preload.so
  export DTS_RUN_DIR=$scratch/run
}

# write_config NAME SUBNET PATHS SPIN [LINE...]: with timers that a starved process does not trip.
write_config() {
  printf '%s\n' "paths: [$3]" "key_file: $scratch/key" "detect_floor: 1s" "connect_timeout: 30s" \
    "first_path_wait: 10s" "preload: {subnets: [$2], unread_max: 60s, spin: $4}" "${@:5}" \
    >"$scratch/$1.yaml"
}

write_loopback_config() {
  write_config "$1" 127.0.0.0/8 "{name: fast, transport: tcp, address: 127.0.0.1},
    {name: spare, transport: tcp, address: 127.0.0.2}" "${@:2}"
}

# start_server NAME COMMAND...
start_server() {
  : >"$scratch/$1.port"
  "${@:2}" >"$scratch/$1.port" &
}

# await_port NAME: sets port.
await_port() {
  wait_for_text "$scratch/$1.port" listening
  read -r port _ <"$scratch/$1.port"
}

# start_client NAME COMMAND...
start_client() {
  local to from
  mkfifo "$scratch/$1".{in,out}
  "${@:2}" <"$scratch/$1.in" >"$scratch/$1.out" &
  pids[$1]=$!
  exec {to}>"$scratch/$1.in" {from}<"$scratch/$1.out"
  orders[$1]=$to answers[$1]=$from
}

# ask NAME ORDER...: sets count and value.
ask() {
  echo "${*:2}" >&"${orders[$1]}"
  read -r -t 60 -u "${answers[$1]}" count value || fail "$1 did not answer '${*:2}'"
}

# board_says NAME JQ_CONDITION: about the rows of `dts stat` for that client.
board_says() {
  "$scratch/dts" stat --json | jq -e --argjson pid "${pids[$1]}" \
    "map_values(map(select(.pid == \$pid))) | $2" >/dev/null
}

# record CASE CONTENDER: keeps the last answer.
record() { echo "{\"case\":\"$1\",\"who\":\"$2\",\"value\":$value}" >>"$scratch/records"; }

# table FORMAT JQ_PROGRAM: the program gets the records, and gives an array for each row.
table() {
  jq -sr "$statistics"'
    def of($case; $who): map(select(.case == $case and .who == $who).value);
    def ratios($case; $who; $base): [of($case; $who), of($case; $base)] | transpose | map(.[0] / .[1]);
    def short: if . >= 100 then round elif . >= 10 then tenths else hundredths end;
    def spread(f): "\(median | f) (\(percentile(25) | f) to \(percentile(75) | f))";'"$2 | .[]" \
    "$scratch/records" | xargs -d '\n' printf "$1\n"
}
