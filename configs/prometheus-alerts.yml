# For rule_files in prometheus.yml. They expect the scrape job to be named voxwire.
groups:
  - name: voxwire
    rules:
      - alert: VoxwireDown
        expr: up{job="voxwire"} == 0 or voxwire_healthy == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} is not serving speech" }
      - alert: VoxwireRestarting
        expr: changes(process_start_time_seconds{job="voxwire"}[30m]) > 2
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} keeps restarting; its log says why" }
      - alert: VoxwireFailing
        expr: sum by (instance) (increase(voxwire_errors_total{code="internal"}[10m])) > 3
        labels: { severity: critical }
        annotations: { summary: "The model or the voice store is failing on {{ $labels.instance }}" }
      - alert: VoxwireStuttering
        expr: sum by (instance) (rate(voxwire_underruns_total[5m])) / sum by (instance) (rate(voxwire_utterances_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Listeners run out of audio; lower engine.max_load, or free the device" }
      - alert: VoxwireOverloaded
        expr: sum by (instance) (rate(voxwire_errors_total{code="overloaded"}[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Callers are refused for lack of room; add a replica" }
      - alert: VoxwireSlow
        expr: histogram_quantile(0.95, sum by (instance, le) (rate(voxwire_first_packet_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "First packet p95 is over 500 ms" }
      - alert: VoxwireFastPathOff
        expr: voxwire_failed_fast_paths > 0
        labels: { severity: warning }
        annotations: { summary: "A fast path failed its check at start; /v1/info names it" }
