# For `promtool test rules`. In each test, instance "a" has the fault, and the others come close to it.
# Samples are a minute apart.
rule_files: [alerts.yml]
tests:
  - name: a replica is down, but not one that restarts, nor another job
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="quorate"}', values: 0x5}
      - {series: 'up{instance="b", job="quorate"}', values: 1 1 0 1 1 1}
      - {series: 'up{instance="c", job="other"}', values: 0x5}
    alert_rule_test:
      - {alertname: QuorateDown, eval_time: 1m, exp_alerts: []}
      - alertname: QuorateDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, job: quorate, severity: critical}
            exp_annotations: {summary: "a does not answer scrapes."}

  - name: three restarts, but not two
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="a", job="quorate"}', values: 1 60 _ 180 240x40}
      - {series: 'process_start_time_seconds{instance="b", job="quorate"}', values: 1 60 120x40}
    alert_rule_test:
      - alertname: QuorateRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, job: quorate, severity: warning}
            exp_annotations: {summary: "a has restarted 3 times in 30 minutes."}
      - {alertname: QuorateRestarting, eval_time: 40m, exp_alerts: []}

  - name: no quorum is one alert, and a retired replica needs none
    interval: 1m
    input_series:
      - {series: 'quorate_voters_heard{instance="a"}', values: 2x20}
      - {series: 'quorate_quorum{instance="a"}', values: 3x20}
      - {series: 'quorate_voters{instance="a"}', values: 4x20}
      - {series: 'quorate_ready{instance="a"}', values: 0x20}
      - {series: 'quorate_duty{instance="a", duty="retired"}', values: 0x20}
      - {series: 'quorate_voters_heard{instance="b"}', values: 3x20}
      - {series: 'quorate_quorum{instance="b"}', values: 3x20}
      - {series: 'quorate_voters_heard{instance="c"}', values: 0x20}
      - {series: 'quorate_quorum{instance="c"}', values: 3x20}
      - {series: 'quorate_duty{instance="c", duty="retired"}', values: 1x20}
    alert_rule_test:
      - {alertname: QuorateNoQuorum, eval_time: 0m, exp_alerts: []}
      - alertname: QuorateNoQuorum
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a hears too few voters to decide: 2."}
      - {alertname: QuorateNoSpareVoter, eval_time: 20m, exp_alerts: []}
      - {alertname: QuorateNotReady, eval_time: 20m, exp_alerts: []}

  - name: a bare quorum, unless that is every voter
    interval: 1m
    input_series:
      - {series: 'quorate_voters_heard{instance="a"}', values: 3x5}
      - {series: 'quorate_quorum{instance="a"}', values: 3x5}
      - {series: 'quorate_voters{instance="a"}', values: 4x5}
      - {series: 'quorate_voters_heard{instance="b"}', values: 4x5}
      - {series: 'quorate_quorum{instance="b"}', values: 3x5}
      - {series: 'quorate_voters{instance="b"}', values: 4x5}
      - {series: 'quorate_voters_heard{instance="c"}', values: 1x5}
      - {series: 'quorate_quorum{instance="c"}', values: 1x5}
      - {series: 'quorate_voters{instance="c"}', values: 1x5}
    alert_rule_test:
      - {alertname: QuorateNoSpareVoter, eval_time: 4m, exp_alerts: []}
      - alertname: QuorateNoSpareVoter
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a hears a bare quorum, so one more fault stops the cluster."}

  - name: not ready for long, with a quorum
    interval: 1m
    input_series:
      - {series: 'quorate_ready{instance="a"}', values: 0x10}
      - {series: 'quorate_voters_heard{instance="a"}', values: 3x10}
      - {series: 'quorate_quorum{instance="a"}', values: 3x10}
      - {series: 'quorate_duty{instance="a", duty="retired"}', values: 0x10}
      - {series: 'quorate_ready{instance="b"}', values: 0x8 1 1}
    alert_rule_test:
      - {alertname: QuorateNotReady, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a is not ready; its /readyz says why."}

  - name: a retired replica is one alert
    interval: 1m
    input_series:
      - {series: 'quorate_duty{instance="a", duty="retired"}', values: 1x10}
      - {series: 'quorate_ready{instance="a"}', values: 0x10}
      - {series: 'quorate_peer_up{instance="a", peer="1"}', values: 0x10}
      - {series: 'quorate_duty{instance="b", duty="retired"}', values: 0x10}
      - {series: 'quorate_duty{instance="b", duty="voter"}', values: 1x10}
    alert_rule_test:
      - {alertname: QuorateRetired, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateRetired
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, duty: retired, severity: warning}
            exp_annotations: {summary: "a runs with a key that is no longer a member's."}
      - {alertname: QuorateNotReady, eval_time: 10m, exp_alerts: []}
      - {alertname: QuoratePeerDown, eval_time: 10m, exp_alerts: []}

  - name: a peer that stays away, but not one that comes back
    interval: 1m
    input_series:
      - {series: 'quorate_peer_up{instance="a", peer="1"}', values: 0x10}
      - {series: 'quorate_peer_up{instance="a", peer="2"}', values: 0x8 1 1}
      - {series: 'quorate_duty{instance="a", duty="retired"}', values: 0x10}
    alert_rule_test:
      - {alertname: QuoratePeerDown, eval_time: 9m, exp_alerts: []}
      - alertname: QuoratePeerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, peer: "1", severity: warning}
            exp_annotations: {summary: "a has no link to replica 1."}

  - name: a peer that falls behind, but not one that catches up
    interval: 1m
    input_series:
      - {series: 'quorate_peer_lag_blocks{instance="a", peer="1", name="North"}', values: 3000+100x10}
      - {series: 'quorate_peer_lag_blocks{instance="a", peer="2"}', values: 9000-800x10}
    alert_rule_test:
      - {alertname: QuoratePeerLagging, eval_time: 9m, exp_alerts: []}
      - alertname: QuoratePeerLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, peer: "1", name: North, severity: warning}
            exp_annotations: {summary: "Replica 1 (North) is 4000 blocks behind a."}

  - name: view changes add up over their causes, and hand-overs do not count
    interval: 1m
    input_series:
      - {series: 'quorate_view_changes_total{instance="a", cause="silence"}', values: 0x5 3x30}
      - {series: 'quorate_view_changes_total{instance="a", cause="followed"}', values: 0x5 3x30}
      - {series: 'quorate_view_changes_total{instance="b", cause="hand_over"}', values: 0+1x30}
      - {series: 'quorate_view_changes_total{instance="b", cause="silence"}', values: 0x5 3x30}
    alert_rule_test:
      - alertname: QuorateLeaderUnstable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a keeps changing its leader."}
      - {alertname: QuorateLeaderUnstable, eval_time: 30m, exp_alerts: []}

  - name: one in ten syncs is slow, but not one in a thousand, nor an idle replica
    interval: 1m
    input_series:
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="a", le="0.1"}', values: 0+900x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="a", le="0.25"}', values: 0+1000x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="b", le="0.1"}', values: 0+999x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="b", le="0.25"}', values: 0+1000x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="c", le="0.1"}', values: 0x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="c", le="0.25"}', values: 5x15}
      - {series: 'quorate_fsync_duration_seconds_bucket{instance="c", le="+Inf"}', values: 5x15}
    alert_rule_test:
      - {alertname: QuorateSlowDisk, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateSlowDisk
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "On a, one sync in a hundred takes over 100 ms."}

  - name: one in ten commits is slow, but not one in a thousand, nor an idle replica
    interval: 1m
    input_series:
      - {series: 'quorate_commit_duration_seconds_bucket{instance="a", le="0.5"}', values: 0+900x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="a", le="1"}', values: 0+1000x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="b", le="0.5"}', values: 0+999x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="b", le="1"}', values: 0+1000x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x15}
      # Every commit takes 260 ms.
      - {series: 'quorate_commit_duration_seconds_bucket{instance="d", le="0.25"}', values: 0x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="d", le="0.5"}', values: 0+1000x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="d", le="+Inf"}', values: 0+1000x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="c", le="0.5"}', values: 0x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="c", le="1"}', values: 5x15}
      - {series: 'quorate_commit_duration_seconds_bucket{instance="c", le="+Inf"}', values: 5x15}
    alert_rule_test:
      - {alertname: QuorateSlowCommits, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateSlowCommits
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "On a, one block in a hundred takes over 500 ms."}

  - name: a disk that fills within a day, but not within a week
    interval: 1m
    input_series:
      - {series: 'quorate_disk_free_bytes{instance="a"}', values: 100e9-100e6x90}
      - {series: 'quorate_disk_min_free_bytes{instance="a"}', values: 536870912x90}
      - {series: 'quorate_disk_free_bytes{instance="b"}', values: 100e9-10e6x90}
      - {series: 'quorate_disk_min_free_bytes{instance="b"}', values: 536870912x90}
    alert_rule_test:
      - {alertname: QuorateDiskFilling, eval_time: 30m, exp_alerts: []}
      - alertname: QuorateDiskFilling
        eval_time: 90m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "At this rate, a stops for lack of room within a day."}

  - name: little room, by each replica's own limit
    interval: 1m
    input_series:
      - {series: 'quorate_disk_free_bytes{instance="a"}', values: 1073741824x2}
      - {series: 'quorate_disk_min_free_bytes{instance="a"}', values: 536870912x2}
      - {series: 'quorate_disk_free_bytes{instance="b"}', values: 1073741824x2}
      - {series: 'quorate_disk_min_free_bytes{instance="b"}', values: 67108864x2}
    alert_rule_test:
      - {alertname: QuorateDiskLow, eval_time: 0m, exp_alerts: []}
      - alertname: QuorateDiskLow
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a has only 1GiB free."}

  - name: refusals that go on, but not one burst
    interval: 1m
    input_series:
      - {series: 'quorate_refused_requests_total{instance="a", reason="busy"}', values: 0+5x15}
      - {series: 'quorate_refused_requests_total{instance="b", reason="busy"}', values: 0 900x15}
    alert_rule_test:
      - {alertname: QuorateOverloaded, eval_time: 5m, exp_alerts: []}
      - alertname: QuorateOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, reason: busy, severity: warning}
            exp_annotations: {summary: "a keeps turning requests away."}

  - name: a full queue to a peer, but not to a client
    interval: 1m
    input_series:
      - {series: 'quorate_unsent_messages_total{instance="a", to="peer"}', values: 0+5x15}
      - {series: 'quorate_unsent_messages_total{instance="b", to="client"}', values: 0+5x15}
      - {series: 'quorate_unsent_messages_total{instance="b", to="peer"}', values: 0 900x15}
    alert_rule_test:
      - {alertname: QuoratePeerQueueFull, eval_time: 5m, exp_alerts: []}
      - alertname: QuoratePeerQueueFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, to: peer, severity: warning}
            exp_annotations: {summary: "a has more to send than a peer takes."}

  - name: one forged message, but not stale ones
    interval: 1m
    input_series:
      - {series: 'quorate_dropped_messages_total{instance="a", reason="forged"}', values: 0 1x30}
      - {series: 'quorate_dropped_messages_total{instance="a", reason="stale"}', values: 0+50x30}
    alert_rule_test:
      - alertname: QuorateBadMessages
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, reason: forged, severity: warning}
            exp_annotations: {summary: "a has received forged messages."}
      - {alertname: QuorateBadMessages, eval_time: 30m, exp_alerts: []}

  - name: a rejected snapshot, but not an installed one
    interval: 1m
    input_series:
      - {series: 'quorate_snapshots_total{instance="a", result="rejected"}', values: 0 1x70}
      - {series: 'quorate_snapshots_total{instance="b", result="installed"}', values: 0 1x70}
    alert_rule_test:
      - alertname: QuorateBadSnapshot
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, result: rejected, severity: warning}
            exp_annotations: {summary: "a was sent a snapshot that does not verify."}
      - {alertname: QuorateBadSnapshot, eval_time: 70m, exp_alerts: []}

  - name: new evidence, at once and for a day
    interval: 1m
    input_series:
      - {series: 'quorate_evidence{instance="a"}', values: 0 1x1500 2x10}
      - {series: 'quorate_evidence{instance="b"}', values: 0x1510}
    alert_rule_test:
      - {alertname: QuorateDoubleSigning, eval_time: 0m, exp_alerts: []}
      - alertname: QuorateDoubleSigning
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a holds proof that a replica signed twice."}
      - {alertname: QuorateDoubleSigning, eval_time: 1450m, exp_alerts: []}
      - alertname: QuorateDoubleSigning
        eval_time: 1505m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a holds proof that a replica signed twice."}

  - name: damage is reported for an hour, even if it was found before the first scrape
    interval: 1m
    input_series:
      - {series: 'quorate_damage_total{instance="a", in="state"}', values: 1x90}
      - {series: 'quorate_damage_total{instance="b", in="state"}', values: 0x90}
    alert_rule_test:
      - alertname: QuorateDamage
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, in: state, severity: warning}
            exp_annotations: {summary: "a has found damage in its state."}
      - {alertname: QuorateDamage, eval_time: 65m, exp_alerts: []}

  - name: a clock that is far from most peers', but not from one
    interval: 1m
    input_series:
      - {series: 'quorate_peer_clock_offset_seconds{instance="a", peer="1"}', values: -6x5}
      - {series: 'quorate_peer_clock_offset_seconds{instance="a", peer="2"}', values: -6x5}
      - {series: 'quorate_peer_clock_offset_seconds{instance="a", peer="3"}', values: 0x5}
      - {series: 'quorate_peer_clock_offset_seconds{instance="b", peer="0"}', values: 600x5}
      - {series: 'quorate_peer_clock_offset_seconds{instance="b", peer="2"}', values: 0x5}
      - {series: 'quorate_peer_clock_offset_seconds{instance="b", peer="3"}', values: 0x5}
    alert_rule_test:
      - {alertname: QuorateClockSkew, eval_time: 4m, exp_alerts: []}
      - alertname: QuorateClockSkew
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "The clock of a is 6 s from its peers'."}

  - name: a scrub and a backup, on each side of their ages
    interval: 1m
    input_series:
      - {series: 'quorate_scrub_age_seconds{instance="a"}', values: 604800+60x1}
      - {series: 'quorate_backup_age_seconds{instance="a"}', values: 172800+60x1}
    alert_rule_test:
      - {alertname: QuorateScrubOverdue, eval_time: 0m, exp_alerts: []}
      - {alertname: QuorateBackupOld, eval_time: 0m, exp_alerts: []}
      - alertname: QuorateScrubOverdue
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a has not checked all of its data for a week."}
      - alertname: QuorateBackupOld
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "The newest backup on a is over two days old."}
