# Prometheus alerts for the metrics of `dts exporter` or `dts stat --prometheus`. List this file under
# `rule_files`.
#
# The times are starting points. `dts stat` on the host names the connections and the causes.
groups:
  - name: dts
    rules:
      # Traffic flows, but the next failure stops it. With only one path, this alert always fires.
      - alert: DtsUnprotected
        expr: dts_connections_unprotected > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.process $labels.instance }} has {{ $value }} connections with no standby"
          action: "`dts stat` says why the standby is down."

      # After a failover, a broken NIC can go unnoticed. `dts drain` does not set this off.
      - alert: DtsOnFallback
        expr: dts_connections_on_fallback > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.process $labels.instance }} has {{ $value }} connections off their first path"
          action: "Run `dts doctor PEER` on the host."

      # Counts switches per connection, so that one failover of many connections is not taken for
      # flapping. A failover and its failback are two switches. An operator's do not count.
      - alert: DtsFlapping
        expr: >
          sum without (cause) (increase(dts_switches_total{cause!="pinned"}[15m]))
          / clamp_min(max_over_time((sum without (state) (dts_connections))[15m:1m]), 1) > 5
        labels: {severity: warning}
        annotations:
          summary: "The connections of {{ or $labels.process $labels.instance }} keep changing paths"
          action: "Check the link, and hold them with `dts switch PID PATH --hold 1h`."

      # Failover needs both ends to poll, so a stuck worker also leaves its peers unprotected.
      - alert: DtsWorkerStuck
        expr: dts_since_last_poll_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A worker of {{ or $labels.process $labels.instance }} has stopped polling"
          action: "`dts stat` names the process. Take a stack trace of it."

      # No path works, or the peer is paused. Operations wait, and fail only if the connection ends.
      - alert: DtsSuspended
        expr: dts_connections{state="suspended"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.process $labels.instance }} has {{ $value }} connections that move nothing"
          action: "`dts stat` tells a paused peer from an unreachable one."

      # These errors reached the application. A peer that restarts causes some, so raise the bound
      # if yours do that routinely.
      - alert: DtsConnectionsFailing
        expr: increase(dts_connections_failed_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Connections of {{ or $labels.process $labels.instance }} have ended with errors"
          action: "The process's log has a line for each."

      # A pin with no --hold stays after the maintenance is over. Drop this rule if your
      # application pins its connections itself.
      - alert: DtsPinForgotten
        expr: dts_connections_pinned > 0
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "{{ or $labels.process $labels.instance }} has been pinned to a path for 12 hours"
          action: "`dts switch PID auto` gives the choice back."

      - alert: DtsDrainForgotten
        expr: dts_connections_drained > 0
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "{{ or $labels.process $labels.instance }} has had a drained path for 12 hours"
          action: "Run `dts undrain` on the path or its interface, here or on the peer."

      # Expected during an upgrade from 0.1.0.
      - alert: DtsUnencrypted
        expr: dts_connections_unencrypted > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.process $labels.instance }} has peers that do not encrypt"
          action: "Upgrade them, or give both ends the same `encrypt`."

      # The process goes on with the keys that it has, but would not start again.
      - alert: DtsKeyFileBad
        expr: dts_key_file_bad > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.process $labels.instance }} cannot read its key_file again"
          action: "The process's log has the cause."

      # The rules above miss connections that are not in a readable stats file.
      - alert: DtsNotSeen
        expr: dts_process_readable == 0 or dts_connections_unlisted > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some connections of {{ or $labels.process $labels.instance }} are missing from the metrics"
          action: "Check that dts matches the process's library, and that /dev/shm has room."

      # node_exporter goes on serving the last file that it was given.
      - alert: DtsMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*dts[^/]*\\.prom"} > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} is no longer being written"
          action: "Check the job that runs `dts stat --prometheus`."
