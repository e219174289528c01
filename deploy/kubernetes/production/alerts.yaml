# Written by copy-alerts.sh. Edit deploy/prometheus/alerts.yaml instead.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: linserve
spec:
  groups:
    - name: linserve
      rules:
        - alert: LinserveDown
          expr: max by (namespace, job) (up{job="linserve"}) == 0 or absent(up{job="linserve"})
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: No linserve server answers Prometheus.
        - alert: LinserveErrors
          expr: |
            sum by (namespace, job) (rate(linserve_request_duration_seconds_count{
              route!~"/metrics|/healthz?|/readyz|/ping|.*/live|.*/ready", status=~"5.."}[5m]))
            / sum by (namespace, job) (rate(linserve_request_duration_seconds_count{
              route!~"/metrics|/healthz?|/readyz|/ping|.*/live|.*/ready"}[5m]))
            > 0.01
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value | humanizePercentage }} of requests fail with a server error."
        - alert: LinservePredictionsRefused
          expr: |
            sum by (namespace, job) (rate(linserve_request_duration_seconds_count{
              route=~"/predict|/invocations|.*/infer|.*:predict", status=~"4.."}[5m]))
            / sum by (namespace, job) (rate(linserve_request_duration_seconds_count{
              route=~"/predict|/invocations|.*/infer|.*:predict"}[5m]))
            > 0.1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of prediction requests are refused."
        - alert: LinserveSlow
          expr: |
            histogram_quantile(0.99, sum by (namespace, job, le) (rate(linserve_request_duration_seconds_bucket{
              route=~"/predict|/invocations|.*/infer|.*:predict"}[5m])))
            > 0.25
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "One prediction request in 100 takes over {{ $value | humanizeDuration }}."
        - alert: LinserveDrift
          expr: max by (namespace, job, model, feature) (linserve_feature_drift) > 0.25
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.feature }} of {{ $labels.model }} has moved away from the training data, or is being refused."
        - alert: LinserveLiveError
          expr: max by (namespace, job, model, version) (linserve_live_loss_ratio_lower_bound) > 1.25
          labels:
            severity: warning
          annotations:
            summary: "Version {{ $labels.version }} of {{ $labels.model }} has at least {{ $value | humanize }} times the loss that its card promised."
        - alert: LinserveEarlierLiveError
          expr: max by (namespace, job, model) (linserve_earlier_loss_ratio_lower_bound) > 1.25
          labels:
            severity: warning
          annotations:
            summary: "The last two measured versions of {{ $labels.model }} had at least {{ $value | humanize }} times the promised loss, and the live one awaits its outcomes."
        - alert: LinserveRecordsDropped
          expr: sum by (namespace, job, model) (increase(linserve_recorded_rows_total{status="dropped"}[15m])) > 0
          labels:
            severity: warning
          annotations:
            summary: "Some predictions of {{ $labels.model }} could not be recorded."
        - alert: LinserveStoreStale
          expr: max by (namespace, job) (linserve_store_sync_age_seconds) > 60
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: "A server has not reached the store for {{ $value | humanizeDuration }}."
        - alert: LinserveModelNotLoading
          expr: sum by (namespace, job, model) (rate(linserve_model_load_failures_total[5m])) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "A version of {{ $labels.model }} cannot be loaded."
        - alert: LinserveTrainingFailed
          expr: sum by (namespace, job) (increase(linserve_train_jobs_total{status="failed"}[30m])) > 0
          labels:
            severity: warning
          annotations:
            summary: A training job sent over HTTP failed in the last half hour.
        - alert: LinserveRetrainFailed
          expr: |
            max by (namespace, cronjob) (kube_cronjob_status_last_schedule_time{cronjob="linserve-retrain"})
            unless on (namespace, cronjob) (
              kube_cronjob_status_active > 0
              or kube_cronjob_status_last_successful_time >= kube_cronjob_status_last_schedule_time
            )
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The last scheduled retraining failed, or a new version was held back.
