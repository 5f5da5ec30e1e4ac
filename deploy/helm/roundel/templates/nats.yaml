{{- if not .Values.nats.existingSecret }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "roundel.metadata" (list . "nats") | nindent 2 }}
data:
  nats.conf: {{ .Files.Get "files/nats.conf" | quote }}
---
{{ include "roundel.bundled" (list . "nats" 4222 10001) }}
      containers:
        - name: nats
          image: {{ quote .Values.nats.bundled.image }}
          command: [nats-server, --config, /config/nats.conf]
          ports:
            - {name: nats, containerPort: 4222}
          env:
            {{- include "roundel.secretVariable" (list . "NATS_PASSWORD" .Values.nats "nats-password") | nindent 12 }}
          readinessProbe:
            httpGet: {path: /healthz, port: 8222}
            periodSeconds: 5
            timeoutSeconds: 4
          resources: {{ toJson .Values.nats.bundled.resources }}
          securityContext:
            {{- include "roundel.restricted" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ include "roundel.name" . }}-nats}}
{{- end }}
