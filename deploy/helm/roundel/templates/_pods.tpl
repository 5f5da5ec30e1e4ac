{{- define "roundel.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* What every pod has. Takes the root and a user's id. */}}
{{- define "roundel.pod" -}}
automountServiceAccountToken: false
{{- /* Kubernetes would add variables that begin with ROUNDEL_, for the release's Services. */}}
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "roundel.restricted" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "roundel.placement" -}}
{{- range $key, $value := pick . "serviceAccountName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* A variable from your Secret or else the chart's. Takes the root, its name, its values, and its key in the chart's. */}}
{{- define "roundel.secretVariable" -}}
{{- $values := index . 2 -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ $values.existingSecret | default (printf "%s-generated" (include "roundel.name" (first .))) | quote }}
      key: {{ ternary (last .) $values.key (empty $values.existingSecret) | quote }}
{{- end }}

{{- define "roundel.variables" -}}
{{- range $name, $value := . }}
- name: {{ quote $name }}
  {{- /* Helm would write a large number with an exponent. */}}
  value: {{ ternary (toJson $value) (toString $value) (kindIs "float64" $value) | quote }}
{{- end }}
{{- end }}

{{- define "roundel.postgresVariables" -}}
{{ include "roundel.secretVariable" (list . "ROUNDEL_DATABASE_URL" .Values.postgres "database-url") }}
{{- if .Values.postgres.tls.existingSecret }}
- {name: PGSSLMODE, value: verify-full}
- {name: PGSSLROOTCERT, value: /secrets/postgres/ca.crt}
{{- if .Values.postgres.tls.clientCertificate }}
- {name: PGSSLCERT, value: /secrets/postgres/tls.crt}
- {name: PGSSLKEY, value: /secrets/postgres/tls.key}
{{- end }}
{{- end }}
{{- end }}

{{- define "roundel.natsVariables" -}}
{{ include "roundel.secretVariable" (list . "ROUNDEL_NATS_URL" .Values.nats "nats-url") }}
- {name: ROUNDEL_NATS_REPLICAS, value: {{ ternary 1 .Values.nats.replicas (empty .Values.nats.existingSecret) | quote }}}
{{- if .Values.nats.tls.existingSecret }}
- {name: ROUNDEL_NATS_CA_FILE, value: /secrets/nats/ca.crt}
{{- if .Values.nats.tls.clientCertificate }}
- {name: ROUNDEL_NATS_CERT_FILE, value: /secrets/nats/tls.crt}
- {name: ROUNDEL_NATS_KEY_FILE, value: /secrets/nats/tls.key}
{{- end }}
{{- end }}
{{- if .Values.nats.credentials.existingSecret }}
- {name: ROUNDEL_NATS_CREDENTIALS_FILE, value: /secrets/nats-user/{{ .Values.nats.credentials.key }}}
{{- end }}
{{- end }}

{{/* A pod's volumes by their names, each with its `path` and `source`. Takes the root and the names that it may have. */}}
{{- define "roundel.volumes" -}}
{{- $values := (first .).Values -}}
{{- $all := dict "tmp" (dict "path" "/tmp" "source" (dict "emptyDir" (dict "sizeLimit" "1Gi"))) -}}
{{- range $name, $from := dict "postgres" $values.postgres.tls "nats" $values.nats.tls "nats-user" $values.nats.credentials -}}
  {{- if and $from.existingSecret (has $name (rest $)) -}}
    {{- /* Only these keys, since the Secret may also hold the CA's private key or the admin key. */ -}}
    {{- $items := list -}}
    {{- range ternary (list "ca.crt" "tls.crt" "tls.key") (list ($from.key | default "ca.crt")) ($from.clientCertificate | default false) -}}
      {{- $items = append $items (dict "key" . "path" .) -}}
    {{- end -}}
    {{- $source := dict "secret" (dict "secretName" $from.existingSecret "defaultMode" 0440 "items" $items) -}}
    {{- $_ := set $all $name (dict "path" (printf "/secrets/%s" $name) "source" $source "readOnly" true) -}}
  {{- end -}}
{{- end -}}
{{- if and $values.project.volume (has "project" (rest .)) -}}
  {{- $_ := set $all "project" (dict "path" "/project" "source" $values.project.volume "readOnly" true) -}}
{{- end -}}
{{- if and $values.project.files.path (has "project-files" (rest .)) -}}
  {{- $source := $values.project.files.volume | default (dict "emptyDir" dict) -}}
  {{- $_ := set $all "project-files" (dict "path" (printf "/project/%s" $values.project.files.path) "source" $source) -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{/* Ends a pod's only container with its mounts, and then the pod with its volumes. */}}
{{- define "roundel.storage" }}
    volumeMounts:
      {{- range $name, $volume := . }}
      - {name: {{ $name }}, mountPath: {{ quote $volume.path }}, readOnly: {{ $volume.readOnly | default false }}}
      {{- end }}
volumes:
  {{- range $name, $volume := . }}
  - {{ merge (dict "name" $name) $volume.source | toJson }}
  {{- end }}
{{- end }}
