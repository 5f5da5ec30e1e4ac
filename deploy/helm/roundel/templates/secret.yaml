{{- $name := include "roundel.name" . }}
{{- range $server := list "postgres" "nats" }}
{{- $values := get $.Values $server }}
{{- if and (not $values.existingSecret) (or $values.tls.existingSecret ($values.credentials).existingSecret) }}
{{- fail (printf "%s: the bundled server takes no TLS or credentials. Set %s.existingSecret to use your own." $server $server) }}
{{- end }}
{{- end }}
{{- if not (and .Values.adminKey.existingSecret .Values.postgres.existingSecret .Values.nats.existingSecret) }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (printf "%s-generated" $name)).data | default dict }}
{{- $made := dict }}
{{- range list "admin-key" "postgres-password" "nats-password" }}
{{- /* It begins with a letter, or NATS would take it for a number. */}}
{{- $_ := set $made . (get $kept . | b64dec | default (printf "r%s" (randAlphaNum 40))) }}
{{- end }}
{{- $_ := set $made "database-url" (printf "postgresql://roundel:%s@%s-postgres:5432/roundel" (get $made "postgres-password") $name) }}
{{- $_ := set $made "nats-url" (printf "nats://roundel:%s@%s-nats:4222" (get $made "nats-password") $name) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "roundel.metadata" (list . "generated") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep  # The bundled Postgres's volume outlasts the release too, and needs its password.
data:
  {{- range $key, $value := $made }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
