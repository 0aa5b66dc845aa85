# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# A borrowed socket against the blocking API, kernel TCP and librspreload.

rspreload=/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so
declare -A labels=([blocking]="blocking API" [eager]="blocking, eager" [shim]=shim
  [spin]="shim, spin: 50us" [kernel]="kernel TCP" [rsockets]=librspreload)

# echo_as CONTENDER ARGUMENT...: becomes its program.
echo_as() {
  export DTS_CONFIG=$scratch/$1.yaml
  case $1 in
    blocking) exec "$scratch/blocking_echo" "${@:2}" ;;
    eager) exec "$scratch/blocking_echo" "${@:2}" halves ;;
    shim | spin) LD_PRELOAD=$shim exec "$scratch/socket_echo" "${@:2}" ;;
    rsockets) LD_PRELOAD=$rspreload exec "$scratch/socket_echo" "${@:2}" ;;
    kernel) exec "$scratch/socket_echo" "${@:2}" ;;
  esac
}

# write_configs COMMAND: it takes a name, the spin and further lines.
write_configs() {
  "$1" blocking 0s
  "$1" eager 0s "eager_limit: 32KiB"
  "$1" shim 0s
  "$1" spin 50us
}

# A socket that was handed back and borrowed again would have opened a second connection.
has_kept_to_dts() {
  local borrowed=true
  [[ $1 != kernel && $1 != rsockets ]] || return 0
  [[ $1 != shim && $1 != spin ]] || borrowed='.descriptor != null'
  board_says "$1" ".processes[0].totals.opened == 1 and
    any(.connections[]; $borrowed and .path == \"fast\" and .protected and .switches == 0)"
}

# warm_up CONTENDER ADDRESS
warm_up() {
  local deadline=$((SECONDS + 60))
  await_port "$1"
  start_client "$1" echo_as "$1" dial "$2" "$port"
  until ask "$1" trips 300 && has_kept_to_dts "$1"; do
    ((SECONDS < deadline)) || fail "$1 is not on its first path: $("$scratch/dts" stat)"
  done
  ask "$1" stream 100
}

# compare TRIPS_MS STREAM_MS CONTENDER...: each round starts with the next one.
compare() {
  local round i who order all=("${@:3}")
  for ((round = 0; round < rounds; round++)); do
    for order in "trips $1" "stream $2"; do
      for i in "${!all[@]}"; do
        who=${all[(round + i) % ${#all[@]}]}
        ask "$who" "$order"
        record "${order% *}" "$who"
      done
    done
  done
  table '%-17s %-24s %-22s %-24s %s' '
    ["", "64 B round trip, us", "/ blocking API", "stream, MB/s", "/ blocking API"],
    (('"$(for who in "${all[@]}"; do echo "[\"$who\", \"${labels[$who]}\"],"; done)"' empty) as [$who, $name] |
      [$name, (of("trips"; $who) | spread(. / 1e3 | short)),
        (ratios("trips"; $who; "blocking") | spread(hundredths)),
        (of("stream"; $who) | spread(. / 1e6 | short)),
        (ratios("stream"; $who; "blocking") | spread(hundredths))])'
  for who in "${all[@]}"; do
    has_kept_to_dts "$who" || fail "$who left its first path: $("$scratch/dts" stat)"
  done
}

# count_calls CONTENDER: perf counts in the kernel. A tracer would change who waits for whom.
count_calls() {
  local control acks counter
  mkfifo "$scratch/$1".{control,acks}
  exec {control}<>"$scratch/$1.control" {acks}<>"$scratch/$1.acks"
  perf stat -x, -e raw_syscalls:sys_enter -t "${pids[$1]}" --delay -1 \
    --control "fd:$control,$acks" -o "$scratch/calls" 2>/dev/null &
  counter=$!
  echo enable >&"$control"
  read -r -t 5 -u "$acks" || { echo "${labels[$1]}: perf cannot count system calls here" && return; }
  ask "$1" trips 500
  kill -INT "$counter"
  wait "$counter" || true
  awk -F, -v n="$count" -v who="${labels[$1]}" '/sys_enter/ {
    printf "%s: %.2f system calls per round trip in the thread of the client program\n", who, $1 / n
  }' "$scratch/calls"
}

measure_loopback() {
  local who contenders=(blocking eager shim spin kernel)
  take_shim socket_echo blocking_echo
  "$scratch/dts" keygen "$scratch/key" >/dev/null
  write_configs write_loopback_config
  for who in "${contenders[@]}"; do
    start_server "$who" echo_as "$who" serve 127.0.0.1 0
    warm_up "$who" 127.0.0.1
  done
  compare 50 50 "${contenders[@]}"
  for who in blocking shim spin kernel; do count_calls "$who"; done
}

write_lab_config() {
  write_config "$1" 192.0.2.0/24 "{name: fast, transport: roce, interface: eth0},
    {name: spare, transport: tcp, interface: eth1}" "${@:2}"
}

serve_in_guest() {
  local who
  "$scratch/dts" keygen "$scratch/key" >/dev/null
  # They would warn when the clients are killed at the end.
  for who; do DTS_LOG=off start_server "$who" echo_as "$who" serve "$SELF0" 0; done
  for who; do await_port "$who"; done
  cp "$scratch"/{key,*.port} "$OUT"
  meet listening
  trap - EXIT # The servers stay until the guest goes.
}

measure_in_guest() {
  local who before packets contenders=(blocking eager shim kernel rsockets)
  take_shim socket_echo blocking_echo
  write_configs write_lab_config
  if [[ $HOST == b ]]; then
    serve_in_guest "${contenders[@]}"
    return
  fi
  meet listening
  install -m 600 "$OUT"/{key,*.port} "$scratch"
  for who in "${contenders[@]}"; do
    warm_up "$who" "$PEER0"
    # Both preloads fall back to the kernel by themselves.
    before=$(rdma_counter rxe0 rcvd_pkts)
    ask "$who" trips 400
    packets=$(($(rdma_counter rxe0 rcvd_pkts) - before))
    [[ $who == kernel ]] || ((packets >= count)) || fail "$who does not use RoCE"
    echo "${labels[$who]}: $packets RoCE packets came back in $count round trips"
  done
  compare 250 400 "${contenders[@]}"
}
