{{- $id := list . "monitoring" }}
{{- with .Values.monitoring }}
{{- if .podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: roundel, app.kubernetes.io/instance: {{ quote $.Release.Name }}}
    matchExpressions: [{key: roundel/service, operator: Exists}]
  podMetricsEndpoints:
    - port: metrics
      # The labels that the rules and the dashboard go by.
      relabelings:
        - {targetLabel: job, replacement: roundel}
        - {targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_roundel_service]}
{{- end }}
{{- if .rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .rules | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
    grafana_dashboard: "1"
data:
  roundel.json: {{ quote .dashboard }}
{{- end }}
{{- end }}
