# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# What the shim costs where it borrows nothing.

cases=(pipe read poll epoll connect start)
# Operations in a round, which then takes one to three milliseconds.
declare -A batch=([pipe]=1000 [read]=100 [poll]=100 [epoll]=100 [connect]=25 [start]=2)
# Two processes of one program differ a little, so each contender has several.
copies=5

# start_case NAME CASE PRELOAD WRAPPER...: a round trip's peer never has the shim.
start_case() {
  local arguments=() preload=$3
  case $2 in
    read | poll | epoll)
      start_server "$1" "${pinned[@]}" "$scratch/socket_echo" serve 127.0.0.1 0
      await_port "$1"
      arguments=("$port")
      ;;
    start) arguments=("LD_PRELOAD=$3" "DTS_CONFIG=$DTS_CONFIG") preload= ;;
  esac
  start_client "$1" env "LD_PRELOAD=$preload" "${@:4}" "$scratch/unborrowed" "$2" "${arguments[@]}"
  ask "$1" "${batch[$2]}"
}

await_silence() {
  local deadline=$((SECONDS + 60))
  until board_says "$1" 'any(.plain[]; .reason | startswith("the peer did not answer"))'; do
    ((SECONDS < deadline)) || fail "$1 has not given up on its peer: $("$scratch/dts" stat)"
    pause 0.5
  done
}

# count_instructions CASE CONTENDER PRELOAD
count_instructions() {
  local name=$1.$2.counted
  start_case "$name" "$1" "$3" valgrind --quiet --tool=callgrind --collect-atstart=no \
    --log-file="$scratch/valgrind.log" --callgrind-out-file="$scratch/counts"
  ask "$name" 2000
  echo 0 >&"${orders[$name]}"
  wait "${pids[$name]}" || fail "$1 failed under callgrind: $(<"$scratch/valgrind.log")"
  value=$(awk -v n="$count" '$1 == "totals:" { print $2 / n }' "$scratch/counts")
  record "$1 instructions" "$2"
}

measure_unborrowed() {
  local case copy round i who contenders=(plain control shim) cpus
  take_shim socket_echo unborrowed
  local -A preloads=([plain]='' [control]='' [shim]=$shim)
  "$scratch/dts" keygen "$scratch/key" >/dev/null
  write_loopback_config shim 0s
  export DTS_CONFIG=$scratch/shim.yaml
  cpus=$(taskset -cp $$)
  pinned=(taskset -c "${cpus##*[ ,-]}")
  for ((copy = 0; copy < copies; copy++)); do
    for case in "${cases[@]}"; do
      for who in "${contenders[@]}"; do
        start_case "$case.$who.$copy" "$case" "${preloads[$who]}" "${pinned[@]}"
      done
    done
  done
  for case in "${cases[@]::5}"; do
    for who in plain shim; do count_instructions "$case" "$who" "${preloads[$who]}"; done
  done
  for ((copy = 0; copy < copies; copy++)); do
    for case in read poll epoll; do await_silence "$case.shim.$copy"; done
  done
  for case in "${cases[@]}"; do
    for ((round = 0; round < rounds; round++)); do
      for i in 0 1 2; do
        who=${contenders[(round + i) % 3]}
        ask "$case.$who.$((round % copies))" "${batch[$case]}"
        record "$case" "$who"
      done
    done
  done
  table '%-8s %9s %9s %-24s %-24s %s' '
    def percent: (. - 1) * 100 | tenths + 0;
    ["", "plain, us", "added, us", "shim, % more", "control, % more", "added instructions"],
    (("pipe", "read", "poll", "epoll", "connect", "start") as $case |
      (of($case; "plain") | median / 1e6) as $plain | ratios($case; "shim"; "plain") as $ratios |
      [$case, ($plain | short), ($plain * (($ratios | median) - 1) * 1000 | round / 1000),
        ($ratios | spread(percent)), (ratios($case; "control"; "plain") | spread(percent)),
        ([of("\($case) instructions"; "shim", "plain")[]] | if . == [] then "-" else .[0] - .[1] | round end)])'
}
