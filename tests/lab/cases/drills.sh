# shellcheck shell=bash
# shellcheck disable=SC2154  # `dts` comes from the shared steps.
# Every shipped scenario, unchanged, over RoCE. Each gets a case, so a new file cannot go unrun.

# drill_passes NAME [ARGUMENT...]
drill_passes() {
  local packets status=0
  packets=$(roce_packets)
  "$dts" drill "configs/drills/$1.yaml" "${@:2}" --time-scale 15 --json \
    >"$TMPDIR/drill.json" 2>"$TMPDIR/load.log" || status=$?
  jq -r '.hosts[0] | "NOTE \(.verdict): " + ([(.steps[].checks[], .checks[]).measured] | join("; "))' \
    "$TMPDIR/drill.json"
  ((status == 0)) || jq -c '.reason, .hosts[0].switches[]' "$TMPDIR/drill.json"
  ((status == 0))
  jq -e '.hosts[0].switches | .[0].from == "fast" and .[-1].to == "fast"' "$TMPDIR/drill.json"
  roce_packets_over $((packets + 100))
}

# Those that need more than a server have a function named drill_NAME.
run_shipped_drill() {
  on_both use_config "detect_floor: 100ms" "drills: allow"
  on_b start_server
  if declare -F "drill_${1//-/_}" >/dev/null; then
    "drill_${1//-/_}"
  else
    drill_passes "$1" "$PEER1:7471"
    jq -e '.hosts[0].integrity | [.[]] == [0, 0, 0]' "$TMPDIR/drill.json"
  fi
}

drill_live_service() {
  cp "$dts" "$TMPDIR/blockstore"
  : >"$TMPDIR/service.log"
  "$TMPDIR/blockstore" bench "$PEER1:7471" --op mixed --size 4KiB --verify --duration 1h --json \
    --progress >"$TMPDIR/load.json" 2>"$TMPDIR/service.log" &
  # shellcheck disable=SC2034  # For stop_load.
  load=$!
  wait_for 60 file_has "$TMPDIR/service.log" "path=fast"
  wait_for 30 "$dts" drill configs/drills/live-service.yaml --dry-run
  drill_passes live-service
  finish '.switch_count == 2'
  rm "$TMPDIR/blockstore"
}

link_is() { [[ $(ip -o link show eth0) == *"state $1"* ]]; }

drill_link_down() {
  # See renew_roce for why the way back needs a new device.
  { wait_for 60 link_is DOWN && wait_for 60 link_is UP && renew_roce; } &
  drill_passes link-down "$PEER1:7471" --allow-interface-faults
}

drill_netem() {
  drill_passes netem "$PEER1:7471" --allow-interface-faults
  [[ $(tc qdisc show dev eth0) != *netem* ]]
}

drill_switch_port() {
  mkdir -p "$TMPDIR/bin"
  cat >"$TMPDIR/bin/switch-port" <<'SCRIPT'
#!/bin/sh
case $1 in
  down) exec tc filter add dev eth0 ingress pref 1 matchall action drop ;;
  up) exec tc filter del dev eth0 ingress ;;
esac
SCRIPT
  chmod +x "$TMPDIR/bin/switch-port"
  PATH=$TMPDIR/bin:$PATH drill_passes switch-port "$PEER1:7471" --allow-commands
}

for drill_file in configs/drills/*.yaml; do
  drill_name=$(basename "$drill_file" .yaml)
  pace=slow
  [[ $drill_name != roce-blackhole ]] || pace='test'
  eval "${pace}_shipped_drill_${drill_name//-/_}() { run_shipped_drill $drill_name; }"
done
