# Prometheus rules for the metrics of `railweave stats --prometheus`. Name this file in rule_files.
#
# They go by the time of a fault, not by the rise of a counter, so they also see what happened before
# the first scrape. A series of one port carries its name twice, also as peer_host and peer_port,
# so that it can be matched with either end of a link.
groups:
  - name: railweave
    rules:
      # The value is how many of the faults the scrapes could tell apart.
      - record: railweave:fault:last_hour
        expr: |
          max by (host, port, peer_host, peer_port, event, blame) (
            changes(railweave_fault_timestamp_seconds[1h]) + 1
            and railweave_fault_timestamp_seconds > time() - 3600)

      # Each fault again, as the far end would have written it.
      - record: railweave:fault:mirrored
        expr: |
          max without (near_host, near_port) (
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
          max by (host, port, peer_host, peer_port, event) (
            (railweave:fault:last_hour{blame="unknown"} or railweave:fault:mirrored{blame="unknown"})
            unless on (host, port, event) railweave:port:blamed
            unless on (peer_host, peer_port, event) railweave:port:blamed)

      # A sound link stalls now and then, so lossy and slow ones are judged first, each kind alone.
      - record: railweave:port:degraded_mean
        expr: |
          label_join(label_join(
            avg by (host, port, event) (railweave:link:open{event=~"lossy|slow"}),
            "peer_host", "", "host"), "peer_port", "", "port")

      # A link does not count for a port whose links have, on average, over four times as many faults.
      - record: railweave:link:degraded
        expr: |
          group by (host, port, peer_host, peer_port, event) (
            4 * railweave:link:open >= on (host, port, event) group_left () railweave:port:degraded_mean)

      # The hosts that such links of a port lead to.
      - record: railweave:port:degraded_hosts
        expr: |
          label_join(label_join(
            count by (host, port, event) (group by (host, port, peer_host, event) (railweave:link:degraded)),
            "peer_host", "", "host"), "peer_port", "", "port")

      # That number at a link's far end, unless it is twice this end's: then the link is the far end's.
      # A link that does not count at the far end accuses neither.
      - record: railweave:link:degraded_far_hosts
        expr: |
          railweave:link:degraded * on (peer_host, peer_port, event) group_left () railweave:port:degraded_hosts
          < on (host, port, event) group_left () 2 * railweave:port:degraded_hosts
          and 4 * railweave:link:open >= on (peer_host, peer_port, event) group_left () railweave:port:degraded_mean

      # And a port is at fault if it has trouble with twice as many hosts as one of its peers has.
      - record: railweave:port:degraded
        expr: |
          label_join(label_join(
            count by (host, port, event) (group by (host, port, peer_host, event) (railweave:link:degraded_far_hosts))
            >= 2 * min by (host, port, event) (
              railweave:link:degraded_far_hosts unless on (peer_host, peer_port) railweave:port:blamed),
            "peer_host", "", "host"), "peer_port", "", "port")

      # That explains the port's other faults. The rest are judged in the same way, all kinds together.
      - record: railweave:link:unexplained
        expr: |
          max by (host, port, peer_host, peer_port) (
            railweave:link:open
            unless on (host, port) railweave:port:degraded
            unless on (peer_host, peer_port) railweave:port:degraded)

      - record: railweave:port:unexplained_mean
        expr: |
          label_join(label_join(
            avg by (host, port) (railweave:link:unexplained),
            "peer_host", "", "host"), "peer_port", "", "port")

      - record: railweave:link:counted
        expr: |
          group by (host, port, peer_host, peer_port) (
            4 * railweave:link:unexplained >= on (host, port) group_left () railweave:port:unexplained_mean)

      - record: railweave:port:counted_hosts
        expr: |
          label_join(label_join(
            count by (host, port) (group by (host, port, peer_host) (railweave:link:counted)),
            "peer_host", "", "host"), "peer_port", "", "port")

      - record: railweave:link:far_hosts
        expr: |
          railweave:link:counted * on (peer_host, peer_port) group_left () railweave:port:counted_hosts
          < on (host, port) group_left () 2 * railweave:port:counted_hosts
          and 4 * railweave:link:unexplained >= on (peer_host, peer_port) group_left () railweave:port:unexplained_mean

      - record: railweave:port:faulty
        expr: |
          label_join(label_join(
            group by (host, port) (
              railweave:port:blamed
              or
              railweave:port:degraded
              or
              count by (host, port) (group by (host, port, peer_host) (railweave:link:far_hosts))
              >= 2 * min by (host, port) (
                railweave:link:far_hosts unless on (peer_host, peer_port) railweave:port:blamed)),
            "peer_host", "", "host"), "peer_port", "", "port")

      - record: railweave:link:undecided
        expr: |
          railweave:link:unexplained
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
