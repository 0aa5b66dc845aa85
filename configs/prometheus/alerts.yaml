# Prometheus alerts for the metrics of `dts stat --prometheus`. List this file under `rule_files`.
#
# To feed node_exporter's textfile collector, run this every 15 s or so as the service's user, in
# the collector's directory. The rename keeps a scrape from seeing half a file.
#
#   dts stat --prometheus >dts.new && mv dts.new dts.prom
#
# The times are starting points. `dts stat PID` on the host names the connections and the causes.
groups:
  - name: dts
    rules:
      # Traffic flows, but the next failure stops it. With only one path, this alert always fires.
      - alert: DtsUnprotected
        expr: dts_connections_unprotected > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.process }} has {{ $value }} connections with no standby"
          action: "`dts stat {{ $labels.pid }}` says why the standby is down."

      # After a failover, a broken NIC can go unnoticed. While `dts switch` drains a NIC, this alert
      # does not fire on the host that ran the command, but does on its peers: silence it there.
      - alert: DtsOnFallback
        expr: dts_connections_on_fallback > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.process }} has {{ $value }} connections off their first path"
          action: "Run `dts doctor PEER` on the host."

      # Counts switches per connection, so that one failover of many connections is not taken for
      # flapping. A failover and its failback are two switches. Switches due to a pin do not count.
      - alert: DtsFlapping
        expr: >
          sum without (cause) (increase(dts_switches_total{cause!="pinned"}[15m]))
          / clamp_min(max_over_time((sum without (state) (dts_connections))[15m:1m]), 1) > 5
        labels: {severity: warning}
        annotations:
          summary: "The connections of {{ $labels.process }} keep changing paths"
          action: "Check the link, and hold them with `dts switch {{ $labels.pid }} PATH --hold 1h`."

      # Failover needs both ends to poll, so a stuck worker also leaves its peers unprotected.
      - alert: DtsWorkerStuck
        expr: dts_since_last_poll_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A worker of {{ $labels.process }} has stopped polling"
          action: "Take a stack trace of process {{ $labels.pid }}."

      # No path works, or the peer is paused. Operations wait, and fail only if the connection ends.
      - alert: DtsSuspended
        expr: dts_connections{state="suspended"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.process }} has {{ $value }} connections that move nothing"
          action: "`dts stat {{ $labels.pid }}` tells a paused peer from an unreachable one."

      # These errors reached the application. A peer that restarts causes some, so raise the bound
      # if yours do that routinely.
      - alert: DtsConnectionsFailing
        expr: increase(dts_connections_failed_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Connections of {{ $labels.process }} have ended with errors"
          action: "The process's log has a line for each."

      # A pin with no --hold stays after the maintenance is over. Drop this rule if your
      # application pins its connections itself.
      - alert: DtsPinForgotten
        expr: dts_connections_pinned > 0
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.process }} has been pinned to a path for 12 hours"
          action: "`dts switch {{ $labels.pid }} auto` gives the choice back."

      # The rules above miss connections that are not in a readable stats file.
      - alert: DtsNotSeen
        expr: dts_process_readable == 0 or dts_connections_unlisted > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some connections of {{ $labels.process }} are missing from the metrics"
          action: "Check that dts matches the process's library, and that /dev/shm has room."

      # node_exporter goes on serving the last file that it was given.
      - alert: DtsMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*dts[^/]*\\.prom"} > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} is no longer being written"
          action: "Check the job that runs `dts stat --prometheus`."
