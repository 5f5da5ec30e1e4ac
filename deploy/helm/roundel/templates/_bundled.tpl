{{/* A bundled server's Service, and its StatefulSet up to the pod. Takes the root, its name, its port and its user's id. */}}
{{- define "roundel.bundled" -}}
{{- $ := first . }}
{{- $id := slice . 0 2 }}
{{- $values := (get $.Values (index . 1)).bundled -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
spec:
  selector:
    {{- include "roundel.selector" $id | nindent 4 }}
  ports:
    - {name: {{ index . 1 }}, port: {{ index . 2 }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "roundel.metadata" $id | nindent 2 }}
spec:
  serviceName: {{ include "roundel.name" $ }}-{{ index . 1 }}
  selector:
    matchLabels:
      {{- include "roundel.selector" $id | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $values.storage }}}}
        {{- with $values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  template:
    metadata:
      labels:
        {{- include "roundel.selector" $id | nindent 8 }}
    spec:
      {{- include "roundel.pod" (list $ (last .)) | nindent 6 }}
      {{- include "roundel.placement" (pick $.Values.defaults "nodeSelector" "tolerations") | indent 6 }}
{{- end }}
