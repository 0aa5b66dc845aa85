# shellcheck shell=bash
# Quick, repeated faults under a load, and what they leave behind.
# shellcheck source=tools/lab/guest/load.sh
source tools/lab/guest/load.sh

netem() { tc qdisc replace dev "$1" root netem "${@:2}"; }
clear_netem() { [[ $(tc qdisc show dev "$1" root) != @(*netem*|*tbf*) ]] || tc qdisc del dev "$1" root; }

# Call it before the load starts, since adding a queue drops the packets that are passing.
add_queues() {
  netem eth0
  netem eth1
}

# Starting a program takes long under emulation, so one tc serves every quick fault. It also starts
# following the load's log.
open_faults() {
  exec {tc_input}> >(exec tc -force -batch -) {load_log}<"$TMPDIR/load.log"
}
quick_tc() { echo "$*" >&"$tc_input"; }
go_dark() { quick_tc filter add dev eth0 ingress pref 1 matchall action drop; }
light_up() { quick_tc filter del dev eth0 ingress pref 1; }

# await_switch_to PATH [SECONDS]: reads the load's log up to the next such switch.
await_switch_to() {
  local line='' piece limit=$((SECONDS + ${2:-60}))
  while ((SECONDS < limit)); do
    if ! IFS= read -r -u "$load_log" piece; then
      line+=$piece
      pause 0.02
    elif [[ $line$piece == *"switched from "*" to $1:"* ]]; then
      return 0
    else
      line=
    fi
  done
  echo "no switch to $1" >&2
  return 1
}

# cycle COUNT: fails over and back that many times.
cycle() {
  local i
  for ((i = 0; i < $1; i++)); do
    go_dark
    await_switch_to spare || return
    light_up
    await_switch_to fast || return
  done
}

# flap COUNT DARK_S LIGHT_S
flap() {
  local i
  for ((i = 0; i < $1; i++)); do
    go_dark
    pause "$2"
    light_up
    pause "$3"
  done
}

# hog SECONDS
hog() { timeout "$1" sh -c 'while :; do :; done' & }

# holdings VARIABLE: the descriptors and queue pairs of the process whose id is in the variable.
holdings() {
  local descriptors=("/proc/${!1}/fd"/*)
  echo "${#descriptors[@]} descriptors, $(rdma resource show qp | grep -c "type RC") queue pairs"
}
holds() { [[ $(holdings "$1") == "$2" ]]; }
memory_kib() { awk '/^RssAnon/ {print $2}' "/proc/${!1}/status"; }

# soak COUNT [CONFIG_LINE...]: cycles under a verified load, and checks that both ends hold what they did before.
soak() {
  local here there memory_here memory_there
  on_both use_config "hold_down: 20ms" "hold_down_max: 20ms" "${@:2}"
  add_queues
  on_b start_server
  start_load "$PEER1:7471" --op mixed --verify --size 32KiB
  open_faults
  wait_for 30 load_is_on fast
  here=$(holdings load) there=$(on_b holdings server)
  cycle 3  # Buffers reach their working size.
  memory_here=$(memory_kib load) memory_there=$(on_b memory_kib server)
  cycle "$1"
  wait_for 20 holds load "$here"
  on_b wait_for 20 holds server "$there"
  echo "NOTE a: $here before and after; $memory_here KiB, then $(memory_kib load) KiB"
  echo "NOTE b: $there before and after; $memory_there KiB, then $(on_b memory_kib server) KiB"
  stop_load
  report '"NOTE \(.switch_count) switches, \(.ops) operations, \(.lost) lost, \(.duplicated) duplicated, \(.corrupt) corrupt"'
  report ".verified and .switch_count >= 2 * $1" >/dev/null
}
