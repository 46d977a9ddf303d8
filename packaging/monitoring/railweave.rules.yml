# Prometheus rules for the metrics of `railweave stats --prometheus`. Name this file in rule_files.
#
# They go by the time of a fault, not by the rise of a counter, so they also see what happened before
# the first scrape. A series of one port carries its name twice, also as peer_host and peer_port,
# so that it can be matched with either end of a link.
groups:
  - name: railweave
    rules:
      - record: railweave:fault:last_hour
        expr: |
          group by (host, port, peer_host, peer_port, event, blame) (
            railweave_fault_timestamp_seconds > time() - 3600)

      # Each fault again, as the far end would have written it.
      - record: railweave:fault:mirrored
        expr: |
          group without (near_host, near_port) (
            label_join(label_join(label_join(label_join(label_join(label_join(
              railweave:fault:last_hour{blame!="local"},
              "near_host", "", "host"), "near_port", "", "port"),
              "host", "", "peer_host"), "port", "", "peer_port"),
              "peer_host", "", "near_host"), "peer_port", "", "near_port"))

      # Ports that an event blames.
      - record: railweave:port:blamed
        expr: |
          label_join(label_join(
            group by (host, port, event) (
              railweave:fault:last_hour{blame="local"} or railweave:fault:mirrored{blame="peer"}),
            "peer_host", "", "host"), "peer_port", "", "port")

      # Links, in both directions, with a kind of fault for which neither end is blamed.
      - record: railweave:link:open
        expr: |
          group by (host, port, peer_host, peer_port) (
            (railweave:fault:last_hour{blame="unknown"} or railweave:fault:mirrored{blame="unknown"})
            unless on (host, port, event) railweave:port:blamed
            unless on (peer_host, peer_port, event) railweave:port:blamed)

      # The hosts that a port's open links lead to.
      - record: railweave:port:open_hosts
        expr: |
          label_join(label_join(
            count by (host, port) (group by (host, port, peer_host) (railweave:link:open)),
            "peer_host", "", "host"), "peer_port", "", "port")

      # That number at a link's far end, unless it is twice this end's: then the link is the far end's.
      - record: railweave:link:far_hosts
        expr: |
          railweave:link:open * on (peer_host, peer_port) group_left () railweave:port:open_hosts
          < on (host, port) group_left () 2 * railweave:port:open_hosts

      # And a port is at fault if it has trouble with twice as many hosts as one of its peers has.
      - record: railweave:port:faulty
        expr: |
          label_join(label_join(
            group by (host, port) (
              railweave:port:blamed
              or
              count by (host, port) (group by (host, port, peer_host) (railweave:link:far_hosts))
              >= 2 * min by (host, port) (
                railweave:link:far_hosts unless on (peer_host, peer_port) railweave:port:blamed)),
            "peer_host", "", "host"), "peer_port", "", "port")

      - record: railweave:link:undecided
        expr: |
          railweave:link:open
          unless on (host, port) railweave:port:faulty
          unless on (peer_host, peer_port) railweave:port:faulty

      # The wait lets every host be scraped: the first to report may be a sound one.
      - alert: RailweavePortFaulty
        expr: |
          group by (host, port) (
            railweave:port:faulty or (railweave_port_up == 0 unless railweave_port_drained == 1))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.host }} {{ $labels.port }} went down, lost packets or was slow'
          description: Run `railweave events` on that host. Drain the port, and check its cable.

      - alert: RailweaveFaultsUndecided
        expr: count(railweave:link:undecided) / 2
        for: 5m
        labels:
          severity: info
        annotations:
          summary: 'Links that had faults for which no port can be blamed: {{ $value }}'
          description: railweave:link:undecided lists them. If they are many, look at what they share.

      # A sound link may have a few.
      - alert: RailweaveLinkErrors
        expr: max by (host, port) (increase(railweave_nic_link_errors_total[15m])) > 100
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.host }} {{ $labels.port }} receives damaged data'
          description: Check its cable. A cut-through switch also passes on frames that were damaged before it.

      - alert: RailweaveNicSilent
        expr: group by (host, port) (railweave_nic_answers == 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The counters of {{ $labels.host }} {{ $labels.port }} cannot be read'
          description: Its firmware may hang. See dmesg.

      - alert: RailweaveMetricsStale
        expr: group by (instance) (time() - node_textfile_mtime_seconds{file=~"(.*/)?railweave.prom"} > 600)
        labels:
          severity: warning
        annotations:
          summary: 'Railweave''s metrics on {{ $labels.instance }} are over ten minutes old'
          description: See `systemctl status railweave-metrics.timer railweave-metrics.service` there.
