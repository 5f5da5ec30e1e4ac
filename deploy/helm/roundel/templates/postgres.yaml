{{- if not .Values.postgres.existingSecret }}
{{ include "roundel.bundled" (list . "postgres" 5432 999) }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgres
          image: {{ quote .Values.postgres.bundled.image }}
          args: [postgres, -c, max_connections=300]
          ports:
            - {name: postgres, containerPort: 5432}
          env:
            - {name: POSTGRES_USER, value: roundel}
            {{- include "roundel.secretVariable" (list . "POSTGRES_PASSWORD" .Values.postgres "postgres-password") | nindent 12 }}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=roundel]}
            periodSeconds: 5
            timeoutSeconds: 4
          resources: {{ toJson .Values.postgres.bundled.resources }}
          securityContext:
            {{- include "roundel.restricted" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
        - {name: tmp, emptyDir: {}}
{{- end }}
