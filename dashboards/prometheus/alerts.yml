groups:
  - name: picket
    rules:
      - alert: PicketEscapeAttempt
        expr: |
          sum by (instance, rule) (increase(picket_kills_total{rule=~"escape-.*|cgroup-escape|tamper|canary|packet-socket"}[5m]))
          + sum by (instance, rule) (increase(picket_freezes_total[5m]))
          + sum by (instance, rule) (increase(picket_alerts_total[5m]))
          > 0
          or sum by (instance, rule) (increase(picket_call_kills_total{rule=~"escape-.*|cgroup-escape|tamper|canary|packet-socket"}[5m]))
          > 0
        labels:
          severity: critical
        annotations:
          summary: "A sandbox on {{ $labels.instance }} tried to get out ({{ $labels.rule }})"
          description: "On that host, run: picket events --rule {{ $labels.rule }} --since 10m"

      - alert: PicketKillSpike
        expr: |
          sum by (instance) (increase(picket_kills_total[5m])) >= 10
          unless sum by (instance) (rate(picket_kills_total[5m]))
            < 3 * sum by (instance) (rate(picket_kills_total[1h] offset 5m))
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is killing far more sandboxes than usual"
          description: "Many agents have gone wrong at once, or a policy has become too strict."

      - alert: PicketKillUnconfirmed
        expr: increase(picket_kills_unconfirmed_total[10m]) > 0 or increase(picket_call_kills_unconfirmed_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "A process on {{ $labels.instance }} outlasted the kill of its sandbox or call"

      - alert: PicketEventsLost
        expr: increase(picket_lost_events_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} lost events, so rules may have missed something"
          description: "On that host, run: picket events --type gap --since 15m"

      - alert: PicketMonitorDown
        expr: up{job="picket"} == 0 or picket_daemon_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "picket on {{ $labels.instance }} does not answer"

      - alert: PicketSandboxUnwatched
        expr: picket_sandboxes_unwatched > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has more sandboxes than picket can watch"

      - alert: PicketFailedClosed
        expr: |
          sum by (instance) (increase(picket_failed_closed_total[10m])) > 0
          or sum by (instance) (picket_sandboxes_blocked) > 0
        labels:
          severity: critical
        annotations:
          summary: "picket on {{ $labels.instance }} stopped sandboxes that it could not watch"
          description: "They have no network, or did not start. On that host, run: picket events --type gap -n 20"

      - alert: PicketWatchMissing
        expr: picket_watches_missing > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A directory that picket on {{ $labels.instance }} watches does not exist"
          description: "Sandboxes may now be made elsewhere, where nothing watches them."

      - alert: PicketJournalStuck
        expr: picket_journal_backlog_records > 0 and on (instance) sum by (instance) (increase(picket_records_total[2m])) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The journal on {{ $labels.instance }} is not being written"
          description: "Kills go on, but no sink hears of them. The disk may be full."

      - alert: PicketExporterBehind
        expr: picket_exporter_lag_seconds > 120
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "The sink {{ $labels.sink }} of {{ $labels.instance }} is behind"
          description: "Records wait in the journal until its size cap removes them."
