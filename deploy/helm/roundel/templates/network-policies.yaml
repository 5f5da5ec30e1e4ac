{{- if .Values.networkPolicy.enabled }}
{{- $release := dict "app.kubernetes.io/name" "roundel" "app.kubernetes.io/instance" .Release.Name }}
{{- $bundled := dict }}
{{- range $name, $port := dict "postgres" 5432 "nats" 4222 }}
{{- if not (get $.Values $name).existingSecret }}
{{- $_ := set $bundled $name $port }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "roundel.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "roundel.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {{ toJson $release }}}}]
      ports: [{port: {{ $port }}}]
{{- end }}
{{- end }}
{{- range $name, $it := include "roundel.workloads" . | fromYaml }}
---
# Services talk through NATS, and never to each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "roundel.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "roundel.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress{{ if $it.egress }}, Egress{{ end }}]
  {{- $ingress := list }}
  {{- with $.Values.networkPolicy.metricsFrom }}
  {{- $ingress = append $ingress (dict "from" . "ports" (list (dict "port" "metrics"))) }}
  {{- end }}
  {{- if eq $name "gateway" }}
  {{- $rule := dict "ports" (list (dict "port" "http")) }}
  {{- with $.Values.networkPolicy.gatewayFrom }}
  {{- $applying := dict "podSelector" (dict "matchLabels" (include "roundel.selector" (list $ "apply") | fromYaml)) }}
  {{- $_ := set $rule "from" (append . $applying) }}
  {{- end }}
  {{- $ingress = append $ingress $rule }}
  {{- end }}
  {{- with $ingress }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $it.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range $port := $bundled }}
    - to: [{podSelector: {matchLabels: {{ toJson $release }}}}]
      ports: [{port: {{ $port }}}]
    {{- end }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
