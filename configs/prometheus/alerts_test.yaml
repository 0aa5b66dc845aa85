# For `promtool test rules`. Process 1 is in every kind of trouble. Process 2 has had one failover
# of 100 connections, with its failback, and many moves by hand.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'dts_connections{pid="1",state="suspended"}', values: 2x20}
      - {series: 'dts_connections_unprotected{pid="1"}', values: 2x20}
      - {series: 'dts_connections_on_fallback{pid="1"}', values: 2x20}
      - {series: 'dts_connections_failed_total{pid="1"}', values: 0+1x20}
      - {series: 'dts_connections_unlisted{pid="1"}', values: 1x20}
      - {series: 'dts_connections_pinned{pid="1"}', values: 2x730}
      - {series: 'dts_connections_drained{pid="1"}', values: 2x730}
      - {series: 'dts_connections_unencrypted{pid="1"}', values: 2x20}
      - {series: 'dts_key_file_bad{pid="1"}', values: 1x20}
      - {series: 'dts_switches_total{pid="1",cause="dead_path"}', values: 0+2x20}
      - {series: 'dts_since_last_poll_seconds{pid="1"}', values: 0+60x20}
      - {series: 'node_textfile_mtime_seconds{pid="1",file="/x/dts.prom"}', values: 0x20}

      - {series: 'dts_connections{pid="2",state="running"}', values: 100x20}
      - {series: 'dts_connections_unprotected{pid="2"}', values: 0x16 100x3}
      - {series: 'dts_connections_on_fallback{pid="2"}', values: 0x9 100x3 0x6}
      - {series: 'dts_connections_failed_total{pid="2"}', values: 7x20}
      - {series: 'dts_switches_total{pid="2",cause="dead_path"}', values: 0x9 100x10}
      - {series: 'dts_switches_total{pid="2",cause="failback"}', values: 0x13 100x6}
      - {series: 'dts_switches_total{pid="2",cause="pinned"}', values: 0+100x20}
      - {series: 'dts_since_last_poll_seconds{pid="2"}', values: 0.4x20}
      - {series: 'node_textfile_mtime_seconds{pid="2",file="/x/dts.prom"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (alertname, pid) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DtsUnprotected",pid="1"}', value: 1}
          - {labels: '{alertname="DtsOnFallback",pid="1"}', value: 1}
          - {labels: '{alertname="DtsFlapping",pid="1"}', value: 1}
          - {labels: '{alertname="DtsWorkerStuck",pid="1"}', value: 1}
          - {labels: '{alertname="DtsSuspended",pid="1"}', value: 1}
          - {labels: '{alertname="DtsConnectionsFailing",pid="1"}', value: 1}
          - {labels: '{alertname="DtsUnencrypted",pid="1"}', value: 1}
          - {labels: '{alertname="DtsKeyFileBad",pid="1"}', value: 1}
          - {labels: '{alertname="DtsNotSeen",pid="1"}', value: 1}
          - {labels: '{alertname="DtsMetricsStale",pid="1"}', value: 1}
      - expr: count by (alertname, pid) (ALERTS{alertstate="firing"})
        eval_time: 12h5m
        exp_samples:
          - {labels: '{alertname="DtsDrainForgotten",pid="1"}', value: 1}
          - {labels: '{alertname="DtsPinForgotten",pid="1"}', value: 1}
