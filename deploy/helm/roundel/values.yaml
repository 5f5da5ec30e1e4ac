# See docs/deploying.md. With these values the chart brings a Postgres and a NATS of its own, to try it.

image:
  # No image is published. Build deploy/Dockerfile, or deploy/project.Dockerfile to have your project in it.
  repository: localhost/roundel
  tag: ""                   # By default, the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []           # Names.

project:
  apply: false              # Run `roundel apply` after each install and upgrade. The project must have definitions.
  acceptPlugins: false      # With it, first install the project's plugins, and grant them all that they ask for.
  volume: {}                # A volume source that holds the project, if the image does not. It is mounted read-only.
  files:
    path: ""                # The folder that `files` in roundel.yaml names, if tools are to write there.
    volume: {}              # Its volume source. By default each worker has its own, which goes with its pod.

adminKey:
  existingSecret: ""        # Without one, a key is generated and kept.
  key: admin-key

encryptionKeys:
  existingSecret: ""        # Holds the keys with which every service encrypts what runs store. None is generated.
  key: encryption-keys

signingKey:
  existingSecret: ""        # Holds the key with which the gateway signs the log.
  key: signing-key

publicUrl: ""               # The gateway as browsers reach it, for sign-in and links. By default, the ingress's.

postgres:
  existingSecret: ""        # Holds the URL of your Postgres 15+ with pgvector. Without one, a single one is bundled.
  key: database-url
  tls:
    existingSecret: ""      # Holds ca.crt, by which the server's certificate and name are then checked.
    clientCertificate: false  # It holds tls.crt and tls.key too.
  bundled:
    image: pgvector/pgvector:0.8.6-pg18-trixie
    storage: 10Gi
    storageClass: ""
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 2Gi}

nats:
  existingSecret: ""        # Holds the URLs of your NATS, with commas between. Without one, a single one is bundled.
  key: nats-url
  replicas: 3               # Copies of each stream on your NATS. The bundled one keeps one.
  credentials:
    existingSecret: ""      # Holds a user's .creds file, if the URLs have no password or token.
    key: user.creds
  tls:
    existingSecret: ""      # Holds ca.crt.
    clientCertificate: false
  bundled:
    image: nats:2.12-alpine
    storage: 4Gi
    storageClass: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}

drainSeconds: 130           # How long calls in flight get to finish. A pod's grace period is 30 s longer.

jobs:
  seconds: 600              # How long the migration, or `roundel apply`, may take in all.
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}

# For every service and pool. Each may override any of these, and have `secrets` and `sandbox` besides.
defaults:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 8, cpuPercent: 70, callsPerWorker: 70}
  env: {}                   # Such as ROUNDEL_RETENTION_DAYS or OTEL_EXPORTER_OTLP_ENDPOINT.
  image: ""                 # A whole reference, for a pool with packages of its own.
  cache: {}                 # A volume source for /cache, where embedding models go. By default it goes with its pod.
  egress: []                # NetworkPolicy rules. With any, it reaches only those, DNS and the bundled servers.
  serviceAccountName: ""    # Its token is not mounted.
  runtimeClassName: ""
  podLabels: {}             # Such as azure.workload.identity/use.
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# `secrets` names Secrets whose keys become the variables of that one alone.
# `sandbox: true` lets bubblewrap work, which the restricted pod security level forbids. It needs Kubernetes 1.33.
services:
  gateway:
    secrets: []             # Those of the `hooks` in roundel.yaml, and the client's secret of `auth.oidc`.
  orchestrator:
    secrets: []             # The models' keys.
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 2Gi}
  tools:
    secrets: []             # The top-level `secrets` of roundel.yaml.
    sandbox: false
    resources:
      limits: {memory: 4Gi}
  review:
    secrets: []             # The URLs of the channels of `notify`.
  memory:
    secrets: []             # The keys of the embedder, the vector store and the model that draws the graph.
    resources:
      requests: {memory: 512Mi}
      limits: {memory: 2Gi}
  plugins:
    sandbox: false
    env: {ROUNDEL_PLUGIN_PROCESSES: 12}  # Each may take 256 MiB.
    resources:
      limits: {memory: 4Gi}

# One entry for each pool of roundel.yaml, such as `payments: {secrets: [stripe]}`. It inherits `defaults` alone,
# so name the Secrets of roundel.yaml's top-level `secrets` too. A pool's workers also run the workflows that name it.
pools: {}

keda:
  # The URL of a Prometheus that scrapes this release. With it, workers that have `autoscaling` get a ScaledObject, and
  # KEDA keeps one for every `callsPerWorker` calls in their pool's queue. Without it they scale by CPU alone.
  prometheus: ""
  authentication: ""        # A TriggerAuthentication with a `bearerToken` for that Prometheus.

sandbox:
  seccompProfile: {type: Unconfined}   # Better: put deploy/sandbox-seccomp.json on the nodes, as a Localhost profile.
  appArmorProfile: {type: Unconfined}

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  paths: [/]                # The API, the console, hooks and the exposed protocols. [/v1/hooks] admits hooks alone.
  annotations:              # Event streams must not be buffered or cut, and uploads have up to 64 MiB.
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-body-size: 64m

networkPolicy:
  enabled: true
  gatewayFrom: []           # Peers that may reach the API. By default, all may.
  metricsFrom:              # Peers that may scrape. With none, nobody may.
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  podMonitor: false         # For the Prometheus operator.
  labels: {}                # By which it selects monitors and rules.
  rules: ""                 # --set-file monitoring.rules=deploy/prometheus/rules.yml
  dashboard: ""             # --set-file monitoring.dashboard=deploy/grafana/dashboard.json, for Grafana's sidecar
