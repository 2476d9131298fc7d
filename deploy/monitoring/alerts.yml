# Each rule looks at one replica alone, since an operator may scrape only their own.
# docs/operator/monitoring.md, in the manual, says what to do about each.
groups:
  - name: quorate
    rules:
      - alert: QuorateDown
        expr: up{job="quorate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: QuorateRestarting
        expr: changes(process_start_time_seconds{job="quorate"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."

      - alert: QuorateNoQuorum
        expr: quorate_voters_heard < quorate_quorum unless ignoring (duty) quorate_duty{duty="retired"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} hears too few voters to decide: {{ $value }}."

      # A cluster whose quorum is all of its voters never had one to spare.
      - alert: QuorateNoSpareVoter
        expr: quorate_voters_heard == quorate_quorum and quorate_quorum < quorate_voters
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hears a bare quorum, so one more fault stops the cluster."

      # The two causes that have alerts of their own are left out.
      - alert: QuorateNotReady
        expr: >-
          quorate_ready == 0
          unless quorate_voters_heard < quorate_quorum
          unless ignoring (duty) quorate_duty{duty="retired"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready; its /readyz says why."

      - alert: QuorateRetired
        expr: quorate_duty{duty="retired"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs with a key that is no longer a member's."

      - alert: QuoratePeerDown
        expr: quorate_peer_up == 0 unless ignoring (duty, peer, name) quorate_duty{duty="retired"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to replica {{ $labels.peer }}{{ with $labels.name }} ({{ . }}){{ end }}."

      - alert: QuoratePeerLagging
        expr: quorate_peer_lag_blocks > 2000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.peer }}{{ with $labels.name }} ({{ . }}){{ end }} is {{ $value }} blocks behind {{ $labels.instance }}."

      # A rolling restart hands over on purpose.
      - alert: QuorateLeaderUnstable
        expr: sum without (cause) (increase(quorate_view_changes_total{cause!="hand_over"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps changing its leader."

      # A quantile is exact only at the edge of a bucket, so keep these two thresholds on one.
      - alert: QuorateSlowDisk
        expr: histogram_quantile(0.99, rate(quorate_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, one sync in a hundred takes over 100 ms."

      - alert: QuorateSlowCommits
        expr: histogram_quantile(0.99, rate(quorate_commit_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, one block in a hundred takes over 500 ms."

      - alert: QuorateDiskFilling
        expr: predict_linear(quorate_disk_free_bytes[6h], 24 * 3600) < quorate_disk_min_free_bytes
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "At this rate, {{ $labels.instance }} stops for lack of room within a day."

      - alert: QuorateDiskLow
        expr: quorate_disk_free_bytes < 4 * quorate_disk_min_free_bytes
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has only {{ $value | humanize1024 }}B free."

      - alert: QuorateOverloaded
        expr: rate(quorate_refused_requests_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps turning requests away."

      - alert: QuoratePeerQueueFull
        expr: rate(quorate_unsent_messages_total{to="peer"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has more to send than a peer takes."

      # Stale messages are normal around a view change.
      - alert: QuorateBadMessages
        expr: increase(quorate_dropped_messages_total{reason!="stale"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has received {{ $labels.reason }} messages."

      - alert: QuorateBadSnapshot
        expr: increase(quorate_snapshots_total{result="rejected"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} was sent a snapshot that does not verify."

      # A replica keeps its proofs for good, so each new one alerts for a day.
      - alert: QuorateDoubleSigning
        expr: quorate_evidence > 0 unless quorate_evidence <= max_over_time(quorate_evidence[7d] offset 1d)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} holds proof that a replica signed twice."

      # The scrub may find it before the first scrape, which a rate would miss.
      - alert: QuorateDamage
        expr: quorate_damage_total > 0 unless quorate_damage_total == quorate_damage_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found damage in its {{ $labels.in }}."

      # The median, so that one wrong or lying peer is not blamed on this host.
      - alert: QuorateClockSkew
        expr: abs(quantile without (peer, name) (0.5, quorate_peer_clock_offset_seconds)) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is {{ $value }} s from its peers'."

      - alert: QuorateScrubOverdue
        expr: quorate_scrub_age_seconds > 7 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not checked all of its data for a week."

      - alert: QuorateBackupOld
        expr: quorate_backup_age_seconds > 2 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The newest backup on {{ $labels.instance }} is over two days old."
