#!/bin/bash
# `dts exporter`, alone and under a real Prometheus.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

readonly root=$PWD prometheus=http://127.0.0.1:9090
skip_reason='Prometheus is not installed'

http() { /usr/bin/python3 -S "$root/tools/cli/exporter/http_client.py" "$@"; }
scrape() { http get http://127.0.0.1:9471/metrics >out; }
value_of() { awk -v name="$1" '$1 == name { print $2 }' out; }
knows() { http query "$prometheus" "$1" 2>query.err; }

export_metrics() {
  "$DTS" exporter "$@" &>exporter.log &
  listening exporter.log
  exporter=$server
}

two_hosts() {
  add_host peer
  add_link peer eth0 192.0.2
  add_link peer eth1 198.51.100
  "$DTS" keygen key
  export DTS_CONFIG=$PWD/dts.yaml
  printf '%s\n' paths: '- {name: fast, transport: tcp, interface: eth0}' \
    '- {name: spare, transport: tcp, interface: eth1}' 'detect_floor: 200ms' 'first_path_wait: 30s' \
    'key_file: key' >dts.yaml
  DTS_RUN_DIR=$DTS_RUN_DIR/peer ip netns exec peer "$DTS" serve --listen :7471 &>serve.log &
  listening serve.log
}

test_prometheus_scrapes_through_a_cut_and_the_alert_fires() {
  command -v prometheus >/dev/null || exit 77
  two_hosts
  export_metrics
  # The shipped rules, less their minutes of waiting.
  sed 's/^\( *for:\) .*/\1 1s/' "$root/configs/prometheus/alerts.yaml" >alerts.yaml
  printf '%s\n' 'global: {scrape_interval: 1s, evaluation_interval: 1s}' 'rule_files: [alerts.yaml]' \
    'scrape_configs: [{job_name: dts, static_configs: [{targets: ["127.0.0.1:9471"]}]}]' >prometheus.yaml
  prometheus --config.file=prometheus.yaml --storage.tsdb.path=data \
    --web.listen-address=127.0.0.1:9090 &>prometheus.log &
  "$DTS" bench 192.0.2.2:7471 --size 64 --depth 1 --duration 1h --verify &>bench.log &
  await knows 'rate(dts_path_bytes_total{path="fast"}[1m]) > 0 and on() dts_connections_unprotected == 0'
  ! knows 'ALERTS{alertname="DtsOnFallback"}' || fail 'it alerts with no cause'

  cut_link eth0
  await knows 'ALERTS{alertname="DtsOnFallback", alertstate="firing"}'
  await knows 'ALERTS{alertname="DtsUnprotected", alertstate="firing"}'
  await knows 'rate(dts_path_bytes_total{path="spare"}[1m]) > 0'
  knows 'dts_stall_seconds_count >= 1 and dts_stall_seconds_sum >= 0.2' || fail 'no stall'
  http dashboard "$prometheus" "$root/configs/grafana/dts.json" 2>err || fail 'a query has no data'
}

has_counted() { scrape && [[ $(value_of dts_connections_opened_total) == "$1" ]]; }

test_it_counts_processes_that_no_scrape_has_seen() {
  two_hosts
  export_metrics
  [[ $address == 127.0.0.1:9471 ]] || fail "it listens on $address"
  has_counted 0 || fail 'it does not start at zero'
  for run in 1 2; do "$DTS" bench 192.0.2.2:7471 --op write --duration 50ms --json >"$run.json"; done
  await has_counted 2
  (($(value_of dts_operations_total) >= $(jq -s 'map(.ops) | add' ./?.json))) || fail 'operations were lost'
  [[ $(value_of 'dts_path_bytes_total{path="fast"}') == "$(value_of dts_bytes_total)" ]] || fail 'bytes differ'
  ! command -v promtool >/dev/null || promtool check metrics <out &>err || fail 'promtool objects'

  kill -TERM "$exporter"
  exits "$exporter" 0
  export_metrics
  has_counted 0 || fail 'a restart counts the past again'
}

has_labels() { scrape && grep -qF 'dts_connections_unencrypted{process="dts"} 1' out; }

test_labels_are_an_option() {
  two_hosts
  ! "$DTS" exporter --labels process,pier 2>err || fail 'it took a wrong label'
  has err 'did you mean "peer"'
  export_metrics --labels 'Process, peer'
  ! "$DTS" exporter 2>err || fail 'two listen on one port'
  has err 'in use'
  { cat dts.yaml && echo 'encrypt: false'; } >clear.yaml
  DTS_RUN_DIR=$DTS_RUN_DIR/peer ip netns exec peer "$DTS" serve --config clear.yaml --listen :7472 &>clear.log &
  listening clear.log
  "$DTS" bench 192.0.2.2:7472 --size 64 --depth 1 --duration 1h &>bench.log &
  await has_labels
  await eval 'scrape && grep -qF "dts_peer_connections{peer=\"192.0.2.2\"} 1" out'
}

test_slow_huge_and_malformed_requests_are_refused() {
  export_metrics
  http abuse 9471 2>err || fail 'a wrong answer'
}

run_cases "$@"
