{{- range $name, $it := include "roundel.workloads" . | fromYaml }}
{{- $id := list $ $name }}
{{- $isGateway := eq $name "gateway" }}
{{- $volumes := include "roundel.volumes" (list $ "postgres" "nats" "nats-user" "project" (ternary "project-files" "" (eq $it.service "tools"))) | fromYaml }}
{{- $_ := set $volumes "cache" (dict "path" "/cache" "source" ($it.cache | default (dict "emptyDir" (dict "sizeLimit" "4Gi")))) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
spec:
  {{- if not $it.autoscaling.enabled }}
  replicas: {{ $it.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "roundel.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "roundel.selector" $id | fromYaml) (dict "roundel/service" $it.service) ($it.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $it.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "roundel.pod" (list $ 10001) | nindent 6 }}
      {{- include "roundel.placement" $it | indent 6 }}
      {{- if $it.sandbox }}
      hostUsers: false
      hostname: sandbox  # Or bubblewrap would have to set it, which more seccomp profiles forbid.
      {{- end }}
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 30 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "roundel.selector" $id | nindent 14 }}
      containers:
        - name: {{ $it.service }}
          image: {{ $it.image | default (include "roundel.image" $) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve, {{ $it.service }}{{ with $it.pool }}, "--pool={{ . }}"{{ end }}]
          ports:
            {{- if $isGateway }}
            - {name: http, containerPort: {{ $it.port }}}
            {{- end }}
            - {name: metrics, containerPort: {{ ternary 7429 $it.port $isGateway }}}
          env:
            - {name: ROUNDEL_LISTEN, value: "0.0.0.0:{{ $it.port }}"}
            - {name: ROUNDEL_DRAIN_SECONDS, value: {{ quote $.Values.drainSeconds }}}
            - {name: ROUNDEL_INSTANCE, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: ROUNDEL_PUBLIC_URL, value: {{ include "roundel.publicUrl" $ | quote }}}
            {{- include "roundel.postgresVariables" $ | nindent 12 }}
            {{- include "roundel.natsVariables" $ | nindent 12 }}
            {{- if $.Values.encryptionKeys.existingSecret }}
            {{- include "roundel.secretVariable" (list $ "ROUNDEL_ENCRYPTION_KEYS" $.Values.encryptionKeys "") | nindent 12 }}
            {{- end }}
            {{- if and $isGateway $.Values.signingKey.existingSecret }}
            {{- include "roundel.secretVariable" (list $ "ROUNDEL_SIGNING_KEY" $.Values.signingKey "") | nindent 12 }}
            {{- end }}
            {{- if $isGateway }}
            - {name: ROUNDEL_METRICS_LISTEN, value: "0.0.0.0:7429"}
            {{- include "roundel.secretVariable" (list $ "ROUNDEL_ADMIN_KEY" $.Values.adminKey "admin-key") | nindent 12 }}
            {{- end }}
            {{- include "roundel.variables" $it.env | indent 12 }}
          {{- with $it.secrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          # It is alive while it waits for Postgres or NATS, so an outage restarts nothing.
          startupProbe:
            httpGet: {path: /healthz, port: {{ $it.port }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $it.port }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $it.port }}}
            periodSeconds: 5
            timeoutSeconds: 3
          {{- if $isGateway }}
          # It stops listening at SIGTERM, so the ingress must first learn that it is going.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          {{- end }}
          resources: {{ toJson $it.resources }}
          securityContext:
            {{- include "roundel.restricted" $ | nindent 12 }}
            {{- if $it.sandbox }}
            procMount: Unmasked
            seccompProfile: {{ toJson $.Values.sandbox.seccompProfile }}
            appArmorProfile: {{ toJson $.Values.sandbox.appArmorProfile }}
            {{- end }}
      {{- include "roundel.storage" $volumes | indent 6 }}
{{- end }}
