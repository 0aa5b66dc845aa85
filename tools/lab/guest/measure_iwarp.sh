# shellcheck shell=bash
# shellcheck disable=SC2016,SC2154  # Single-quoted text is for jq or awk; `dts` comes from load.sh.
# Measures the iWARP path against ib_write_bw and against the TCP path, all on eth1.

# use_only TRANSPORT: the server offers both paths, and the client asks for one.
use_only() { write_config "paths: [{name: $1, transport: $1, interface: eth1}]" "${calm[@]}"; }
calm=("detect_floor: 10s" "connect_timeout: 30s")

serve_iwarp_and_tcp() {
  on_both renew_iwarp
  on_b write_config "paths:" "- {name: iwarp, transport: iwarp, interface: eth1}" \
    "- {name: tcp, transport: tcp, interface: eth1}" "${calm[@]}"
  on_b start_server
}

# bench_field NAME BENCH_OPTION...: one number from the report of a run of writes.
bench_field() {
  [[ $("$dts" bench "$PEER1:7471" --op write "${@:2}" --json 2>"$TMPDIR/load.log") =~ \"$1\":\ ?([0-9.eE+-]+) ]] &&
    echo "${BASH_REMATCH[1]}"
}

spread='def at(q): sort | .[(length - 1) * q | round];
  def short: if . >= 100 then round else . * 100 | round / 100 end;
  def spread: "\(at(0.5) | short) (\(min | short) to \(max | short))";'

# In bytes per second, over the middle two of its four seconds.
run_perftest() {
  local perftest="ib_write_bw -d siw0 -R -F -s 65536 -t 16 -D 4 -f 1"
  on_b eval "timeout 60 $perftest >/dev/null & perftest=\$!"
  on_b wait_for 20 eval '[[ $(rdma resource show cm_id) == *LISTEN*:18515* ]]'
  # shellcheck disable=SC2086
  timeout 60 $perftest "$PEER1" | awk '$1 == 65536 {printf "%d", $4 * 1048576}'
  on_b eval 'wait "$perftest"'
}

# On a busy machine it may fail to calibrate its clock, and then reports no rate.
perftest_rate() {
  local rate
  for _ in {1..4}; do
    rate=$(run_perftest)
    ((${rate:-0} == 0)) || { echo "$rate" && return; }
  done
  echo "ib_write_bw reported no rate" >&2
  return 1
}

measure_iwarp_rate() {
  local round own raw
  serve_iwarp_and_tcp
  use_only iwarp
  for ((round = 0; round < ${1:-9}; round++)); do
    ((round % 2 == 1)) || raw=$(perftest_rate)
    own=$(bench_field bytes_per_s --size 64KiB --depth 16 --duration 3s)
    ((round % 2 == 0)) || raw=$(perftest_rate)
    echo "{\"own\": $own, \"raw\": $raw}"
  done >"$TMPDIR/rounds"
  on_b stop_server
  jq -rs "$spread"'"64 KiB writes on siw, 16 in flight; median (range) of \(length) rounds",
    "  ib_write_bw, MB/s: \(map(.raw / 1e6) | spread)",
    "  dts, MB/s: \(map(.own / 1e6) | spread)",
    "  ratio in each round: \(map(.own / .raw) | spread)"' "$TMPDIR/rounds"
}

# The guest's clock and idle time, so that kernel threads and interrupts count as busy.
clock_and_idle() {
  local clock idle
  read -r clock idle </proc/uptime
  echo "[$clock, $idle]"
}

# sample TRANSPORT SIZE
sample() {
  local latency ms ops before after
  use_only "$1"
  latency=$(bench_field p50 --size "$2" --depth 1 --duration 400ms)
  start_load "$PEER1:7471" --op write --size "$2" --depth 16
  wait_for 20 load_has_run_ms 200
  ms=$load_ms ops=$load_ops before="$(clock_and_idle), $(on_b clock_and_idle)"
  wait_for 20 load_has_run_ms $((ms + 700))
  after="$(clock_and_idle), $(on_b clock_and_idle)"
  stop_load
  echo "{\"path\": \"$1\", \"size\": $2, \"latency\": $latency, \"before\": [$before]," \
    "\"after\": [$after], \"rate\": $(((load_ops - ops) * $2 * 1000 / (load_ms - ms)))}"
}

measure_iwarp_table() {
  local round size order=(iwarp tcp)
  serve_iwarp_and_tcp
  on_b eval "$(declare -f clock_and_idle)"
  for ((round = 0; round < ${1:-3}; round++)); do
    for size in 64 1024 16384 65536 1048576; do
      sample "${order[0]}" "$size"
      sample "${order[1]}" "$size"
    done
    order=("${order[1]}" "${order[0]}")
  done >"$TMPDIR/rounds"
  on_b stop_server
  jq -rs "$spread"'
    def busy(i): 1 - (.after[i][1] - .before[i][1]) / (.after[i][0] - .before[i][0]);
    def compare(f): (map(select(.path == "iwarp") | f)) as $own | (map(select(.path == "tcp") | f)) as $tcp |
      "\($own | spread) | \($tcp | spread) | \([$own, $tcp] | transpose | map(.[0] / .[1]) | spread)";
    "| Write, bytes | iWARP latency, us | TCP | Ratio | iWARP CPU, ns/byte | TCP | Ratio |",
    "|---|---|---|---|---|---|---|",
    (group_by(.size)[] |
      "| \(.[0].size) | \(compare(.latency)) | \(compare((busy(0) + busy(1)) * 1e9 / .rate)) |")' \
    "$TMPDIR/rounds"
}
