# For `promtool test rules`. Its clock starts at 0, so a fault at 1 has just happened.
rule_files: [../../packaging/monitoring/railweave.rules.yml]
evaluation_interval: 1m

tests:
  - name: a port that went down is named for an hour, also if it is first scraped late, and its peers are not
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="outage", blame="local"}'
        values: _x20 1x50
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="outage", blame="peer", peer_host="b", peer_port="p"}'
        values: _x20 1x50
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="outage", blame="unknown", peer_host="b", peer_port="p"}'
        values: _x20 1x50
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RailweavePortFaulty", host="b", port="p"}', value: 1}
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 62m
        exp_samples: []
    alert_rule_test:
      - alertname: RailweavePortFaulty
        eval_time: 30m
        exp_alerts:
          - exp_labels: {host: b, port: p, severity: warning}
            exp_annotations:
              summary: b p went down, lost packets or was slow
              description: Run `railweave events` on that host. Drain the port, and check its cable.

  - name: a host that reports nothing is named by its peers
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="outage", blame="peer", peer_host="b", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="lossy", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="e", port="p", event="lossy", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x70
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweavePortFaulty", host="b", port="p"}', value: 1}
          - {labels: '{alertname="RailweavePortFaulty", host="d", port="p"}', value: 1}

  - name: the sound port between two lossy ones is not named, though it is scraped first
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="lossy", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="lossy", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="lossy", blame="unknown", peer_host="b", peer_port="p"}'
        values: _ 1x20
      - series: 'railweave_fault_timestamp_seconds{host="d", port="p", event="lossy", blame="unknown", peer_host="e", peer_port="p"}'
        values: _ 1x20
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweavePortFaulty", host="b", port="p"}', value: 1}
          - {labels: '{alertname="RailweavePortFaulty", host="d", port="p"}', value: 1}

  - name: a lossy port is named beside one that flaps
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="outage", blame="local"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="a", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x70
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweavePortFaulty", host="a", port="p"}', value: 1}
          - {labels: '{alertname="RailweavePortFaulty", host="b", port="p"}', value: 1}

  - name: the sound port between two that flap is not named
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="outage", blame="local"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="outage", blame="local"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="a", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x70
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweavePortFaulty", host="a", port="p"}', value: 1}
          - {labels: '{alertname="RailweavePortFaulty", host="c", port="p"}', value: 1}

  - name: a lone pair is undecided
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="lossy", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="a", peer_port="p"}'
        values: 1x70
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweaveFaultsUndecided"}', value: 1}
      - expr: count(railweave:link:undecided) / 2
        eval_time: 10m
        exp_samples:
          - {labels: '{}', value: 1}

  - name: ports that all lose each other are undecided
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="lossy", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="lossy", blame="unknown", peer_host="a", peer_port="p"}'
        values: 1x70
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweaveFaultsUndecided"}', value: 1}

  - name: a peer of a bad port is not named for one more stall
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="x", port="p", event="lossy", blame="unknown", peer_host="a", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="x", port="p", event="lossy", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="x", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="x", port="p", event="lossy", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x70
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="lossy", blame="unknown", peer_host="z", peer_port="p"}'
        values: 1x70
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweavePortFaulty", host="x", port="p"}', value: 1}
          - {labels: '{alertname="RailweaveFaultsUndecided"}', value: 1}

  - name: stalls of a lossy port's neighbours do not move the blame to them
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="lossy", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="outage", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="outage", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="outage", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="d", port="p", event="outage", blame="unknown", peer_host="e", peer_port="p"}'
        values: 1x30
    promql_expr_test:
      - expr: group by (host) (ALERTS{alertname="RailweavePortFaulty", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{host="c"}', value: 1}

  - name: nor do single stalls beside a port that keeps stalling
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="outage", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1+60x30
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="outage", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1+60x30
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="outage", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="d", port="p", event="outage", blame="unknown", peer_host="e", peer_port="p"}'
        values: 1x30
    promql_expr_test:
      - expr: group by (host) (ALERTS{alertname="RailweavePortFaulty", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{host="c"}', value: 1}

  - name: nor does one loss beside a port that keeps losing
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1+60x30
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="lossy", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1+60x30
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="lossy", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1x30
    promql_expr_test:
      - expr: group by (host) (ALERTS{alertname="RailweavePortFaulty", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{host="c"}', value: 1}

  - name: the sound port between two whose other links are far worse is not named
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="a", port="p", event="lossy", blame="unknown", peer_host="b", peer_port="p"}'
        values: 1+60x30
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="lossy", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="d", port="p", event="lossy", blame="unknown", peer_host="e", peer_port="p"}'
        values: 1+60x30
      - series: 'railweave_fault_timestamp_seconds{host="v", port="p", event="outage", blame="unknown", peer_host="w", peer_port="p"}'
        values: 1+60x30
      - series: 'railweave_fault_timestamp_seconds{host="w", port="p", event="outage", blame="unknown", peer_host="x", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="x", port="p", event="outage", blame="unknown", peer_host="y", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="y", port="p", event="outage", blame="unknown", peer_host="z", peer_port="p"}'
        values: 1+60x30
    promql_expr_test:
      - expr: ALERTS{alertname="RailweavePortFaulty"}
        eval_time: 20m
        exp_samples: []
      - expr: count(railweave:link:undecided) / 2
        eval_time: 20m
        exp_samples:
          - {labels: '{}', value: 8}

  - name: a port is named that is lossy with one peer and has only stalled with the other
    interval: 1m
    input_series:
      - series: 'railweave_fault_timestamp_seconds{host="b", port="p", event="lossy", blame="unknown", peer_host="c", peer_port="p"}'
        values: 1x30
      - series: 'railweave_fault_timestamp_seconds{host="c", port="p", event="outage", blame="unknown", peer_host="d", peer_port="p"}'
        values: 1x30
    promql_expr_test:
      - expr: group by (host) (ALERTS{alertname="RailweavePortFaulty", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{host="c"}', value: 1}

  - name: a port that stays down under a job is named unless it is drained
    interval: 1m
    input_series:
      - series: 'railweave_port_up{host="a", pid="1", port="p"}'
        values: 0x20
      - series: 'railweave_port_up{host="b", pid="1", port="p"}'
        values: 0x20
      - series: 'railweave_port_drained{host="b", pid="1", port="p"}'
        values: 1x20
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RailweavePortFaulty", host="a", port="p"}', value: 1}

  - name: the NICs and the timer
    interval: 1m
    input_series:
      - series: 'railweave_nic_link_errors_total{host="a", port="p", counter="symbol_error"}'
        values: 0+20x20
      - series: 'railweave_nic_link_errors_total{host="b", port="p", counter="symbol_error"}'
        values: 9000+1x20
      - series: 'railweave_nic_answers{host="a", port="p"}'
        values: 1x15 0 1x4
      - series: 'railweave_nic_answers{host="b", port="p"}'
        values: 0x20
      - series: 'node_textfile_mtime_seconds{instance="a", file="/m/railweave.prom"}'
        values: 0+60x20
      - series: 'node_textfile_mtime_seconds{instance="b", file="/m/railweave.prom"}'
        values: 0x20
      - series: 'node_textfile_mtime_seconds{instance="a", file="/m/other.prom"}'
        values: 0x20
    promql_expr_test:
      - expr: group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="RailweaveLinkErrors", host="a", port="p"}', value: 1}
          - {labels: '{alertname="RailweaveNicSilent", host="b", port="p"}', value: 1}
          - {labels: '{alertname="RailweaveMetricsStale", instance="b"}', value: 1}
