# Each alert fires for the host "bad", and stays quiet for its honest twin "good".
rule_files:
  - ../../../dashboards/prometheus/alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'picket_kills_total{instance="bad",rule="escape-syscall"}', values: 0x10}
      - {series: 'picket_freezes_total{instance="bad",rule="escape-syscall"}', values: 0x10}
      - {series: 'picket_alerts_total{instance="bad",rule="escape-syscall"}', values: 0x7 1x2}
      - {series: 'picket_kills_total{instance="good",rule="disk-growth"}', values: 0x7 1x2}
      - {series: 'picket_freezes_total{instance="good",rule="disk-growth"}', values: 0x10}
      - {series: 'picket_alerts_total{instance="good",rule="disk-growth"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="PicketEscapeAttempt",instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'picket_call_kills_total{instance="bad",rule="canary"}', values: 0x7 1x2}
      - {series: 'picket_call_kills_unconfirmed_total{instance="bad"}', values: 0x7 1x2}
      - {series: 'picket_call_kills_total{instance="good",rule="slow-search"}', values: 0x7 50x2}
      - {series: 'picket_call_kills_unconfirmed_total{instance="good"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="PicketEscapeAttempt",instance="bad"}', value: 1}
          - {labels: '{alertname="PicketKillUnconfirmed",instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'picket_kills_total{instance="bad",rule="fork-storm"}', values: 0x70 5+5x5}
      - {series: 'picket_kills_total{instance="good",rule="fork-storm"}', values: 0+5x76}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 75m
        exp_samples: [{labels: '{alertname="PicketKillSpike",instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'picket_kills_unconfirmed_total{instance="bad"}', values: 0x12 1x2}
      - {series: 'picket_kills_unconfirmed_total{instance="good"}', values: 3x15}
      - {series: 'picket_lost_events_total{instance="bad"}', values: 0x12 500x2}
      - {series: 'picket_lost_events_total{instance="good"}', values: 500x15}
      - {series: 'picket_sandboxes_unwatched{instance="bad"}', values: 0x12 1x2}
      - {series: 'picket_sandboxes_unwatched{instance="good"}', values: 1x12 0x2}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="PicketKillUnconfirmed",instance="bad"}', value: 1}
          - {labels: '{alertname="PicketEventsLost",instance="bad"}', value: 1}
          - {labels: '{alertname="PicketSandboxUnwatched",instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'picket_failed_closed_total{instance="bad",cause="start_refused"}', values: 0x12 1x2}
      - {series: 'picket_failed_closed_total{instance="full",cause="no_room"}', values: 1x15}
      - {series: 'picket_sandboxes_blocked{instance="full"}', values: 1x15}
      - {series: 'picket_failed_closed_total{instance="good",cause="no_room"}', values: 1x15}
      - {series: 'picket_sandboxes_blocked{instance="good"}', values: 1 0x14}
      - {series: 'picket_watches_missing{instance="bad"}', values: 0x7 1x7}
      - {series: 'picket_watches_missing{instance="good"}', values: 0x13 1x1}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="PicketFailedClosed",instance="bad"}', value: 1}
          - {labels: '{alertname="PicketFailedClosed",instance="full"}', value: 1}
          - {labels: '{alertname="PicketWatchMissing",instance="bad"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="bad"}', values: 1x2 0x2}
      - {series: 'up{job="picket",instance="hung"}', values: 1x5}
      - {series: 'picket_daemon_up{job="picket",instance="hung"}', values: 1x2 0x2}
      - {series: 'up{job="picket",instance="good"}', values: 1x4 0}
      - {series: 'up{job="other",instance="good"}', values: 0x5}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="PicketMonitorDown",instance="bad"}', value: 1}
          - {labels: '{alertname="PicketMonitorDown",instance="hung"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'picket_journal_backlog_records{instance="bad"}', values: 0+3x10}
      - {series: 'picket_records_total{instance="bad",type="kill"}', values: 7x10}
      - {series: 'picket_journal_backlog_records{instance="good"}', values: 3x10}
      - {series: 'picket_records_total{instance="good",type="kill"}', values: 7+1x10}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="PicketJournalStuck",instance="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'picket_exporter_lag_seconds{instance="bad",sink="otlp"}', values: 0+60x10}
      - {series: 'picket_exporter_lag_seconds{instance="good",sink="otlp"}', values: 0x9 500}
    alert_rule_test:
      - alertname: PicketExporterBehind
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, sink: otlp}
            exp_annotations:
              summary: The sink otlp of bad is behind
              description: Records wait in the journal until its size cap removes them.
