# Start it with `make up`, which builds the image and writes the passwords to .env. See docs/deploying.md.
name: roundel

x-servers: &servers
  ROUNDEL_DATABASE_URL: postgresql://roundel:${POSTGRES_PASSWORD:?run make up}@postgres:5432/roundel
  ROUNDEL_NATS_URL: nats://roundel:${NATS_PASSWORD:?run make up}@nats:4222
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTLP_ENDPOINT:-}

x-project: &project
  type: bind
  source: ${PROJECT_FOLDER:?run make up}
  target: /project
  read_only: true

x-confined: &confined
  image: ${PROJECT_IMAGE:-localhost/roundel:0.2.0}
  pull_policy: never
  user: ${PROJECT_USER:-10001:10001}
  read_only: true
  tmpfs: ["/tmp:mode=1777,size=512m"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging {driver: json-file, options: {max-size: 20m}}

x-service: &service
  <<: *confined
  restart: unless-stopped
  stop_grace_period: 150s  # ROUNDEL_DRAIN_SECONDS is 130.
  mem_limit: 2g
  volumes: [*project]
  depends_on:
    migrate: {condition: service_completed_successfully}
    nats: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        import http.client, os, sys
        service = http.client.HTTPConnection("127.0.0.1", int(os.environ["ROUNDEL_LISTEN"].rpartition(":")[2]))
        service.request("GET", "/readyz")
        sys.exit(service.getresponse().status != 200)
    interval: 10s
    timeout: 5s
    start_period: 120s

services:
  postgres:
    image: pgvector/pgvector:0.8.6-pg18-trixie
    command: [postgres, -c, max_connections=300]
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 256m
    environment:
      POSTGRES_USER: roundel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes: ["postgres:/var/lib/postgresql"]
    logging: *logging
    healthcheck:
      # Over TCP, since the server that makes the database on a first start listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=roundel]
      interval: 5s
      start_period: 60s

  nats:
    image: nats:2.12-alpine
    command: [nats-server, --config, /config/nats.conf]
    restart: unless-stopped
    environment:
      NATS_PASSWORD: '"${NATS_PASSWORD:?run make up}"'  # NATS reads it as it would its configuration.
    volumes: ["nats:/data", "./deploy/helm/roundel/files:/config:ro"]
    logging: *logging
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      start_period: 60s

  migrate:
    <<: *confined
    image: localhost/roundel:0.2.0
    command: [migrate, --wait, "60"]
    environment: *servers
    depends_on:
      postgres: {condition: service_healthy}

  gateway:
    <<: *service
    command: [serve, gateway]
    environment:
      <<: *servers
      ROUNDEL_LISTEN: 0.0.0.0:7420
      ROUNDEL_METRICS_LISTEN: 0.0.0.0:7429
      ROUNDEL_ADMIN_KEY: ${ADMIN_KEY:?run make up}
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1:7420}:7420"]

  orchestrator:
    <<: *service
    command: [serve, orchestrator]
    environment: {<<: *servers, ROUNDEL_LISTEN: "0.0.0.0:7421"}

  tools:
    <<: *service
    command: [serve, tools]
    environment: {<<: *servers, ROUNDEL_LISTEN: "0.0.0.0:7422"}
    mem_limit: 4g
    volumes:
      - {<<: *project, read_only: false}  # The file tools write there, as they do in `roundel dev`.
    tmpfs: ["/tmp:mode=1777,size=512m,exec", "/cache:mode=1777,size=1g,exec"]
    networks:
      default: {aliases: [workers]}  # Pools share the name, by which Prometheus finds them.

  review:
    <<: *service
    command: [serve, review]
    environment: {<<: *servers, ROUNDEL_LISTEN: "0.0.0.0:7423"}

  memory:
    <<: *service
    command: [serve, memory]
    environment: {<<: *servers, ROUNDEL_LISTEN: "0.0.0.0:7424"}
    volumes: [*project, "models:/cache"]

  plugins:
    <<: *service
    command: [serve, plugins]
    environment: {<<: *servers, ROUNDEL_LISTEN: "0.0.0.0:7425", ROUNDEL_PLUGIN_PROCESSES: "12"}
    mem_limit: 4g

  # The command line, as the admin: deploy/compose run --rm cli runs list
  cli:
    <<: *confined
    profiles: [cli]
    command: [apply]
    environment:
      ROUNDEL_URL: http://gateway:7420
      ROUNDEL_API_KEY: ${ADMIN_KEY:?run make up}
    volumes: [*project]

  prometheus:
    profiles: [observe]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["prometheus:/prometheus", "./deploy/prometheus:/etc/prometheus:ro"]
    logging: *logging

  jaeger:
    profiles: [observe]
    image: jaegertracing/jaeger:2.17.0
    command: ["--set=receivers.otlp.protocols.http.endpoint=0.0.0.0:4318"]
    restart: unless-stopped
    mem_limit: 1g
    logging: *logging

  # Prometheus and Jaeger ask for no password, so they are seen only through this.
  grafana:
    profiles: [observe]
    image: grafana/grafana:12.4.15
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make up}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/roundel/dashboard.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboard.json:/etc/roundel/dashboard.json:ro
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1:3000}:3000"]
    logging: *logging

volumes:
  postgres:
  nats:
  models:
  prometheus:
  grafana:
