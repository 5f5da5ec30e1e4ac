{{- range $name, $it := include "roundel.workloads" . | fromYaml }}
{{- $id := list $ $name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "roundel.selector" $id | nindent 6 }}
{{- if $it.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "roundel.name" $ }}-{{ $name }}}
  minReplicas: {{ $it.autoscaling.minReplicas }}
  maxReplicas: {{ $it.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $it.autoscaling.cpuPercent }}}
  behavior:
    # One at a time, each with its time to drain.
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: {{ min 1800 (add $.Values.drainSeconds 30) }}}]
{{- end }}
{{- end }}
