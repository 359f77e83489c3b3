# PostgreSQL, Temporal, its UI and a worker with its gateway. docs/deployment.md is the guide.
#
# Temporal and its UI ask for no login here, so every port is published on loopback only.
name: onceward

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh]
  volumes: [./deploy:/deploy:ro]
  restart: on-failure:5

x-onceward: &onceward
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  postgres:
    image: postgres:16.10-alpine
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}
      ONCEWARD_DB_PASSWORD: ${ONCEWARD_DB_PASSWORD:-onceward}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:-temporal}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      # Over TCP, because the server that runs databases.sql listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 3s
      retries: 40
    restart: unless-stopped

  temporal-schema:
    <<: *temporal-tools
    command: [/deploy/temporal-schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:-temporal}
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:-temporal}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/onceward.yaml
    volumes: [./deploy/temporal-settings.yaml:/etc/temporal/config/dynamicconfig/onceward.yaml:ro]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 3s
      retries: 60
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    restart: unless-stopped

  temporal-namespace:
    <<: *temporal-tools
    command: [/deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true"
      TEMPORAL_CODEC_ENDPOINT: ${ONCEWARD_CODEC_SECRET:+http://127.0.0.1:9090/codec}
      TEMPORAL_CODEC_INCLUDE_CREDENTIALS: "true"
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
      interval: 5s
      retries: 20
    depends_on:
      temporal: {condition: service_healthy}
    restart: unless-stopped

  # The sample shop and scripted model listen on loopback only. So the worker joins this
  # container's network, and its ports are published here.
  sample:
    <<: *onceward
    command: [starter, demo, --serve]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8787/orders/1042"]
      interval: 3s
      retries: 20

  worker:
    <<: *onceward
    network_mode: service:sample
    command: [worker, --agent, /agent.yaml, --http, "0.0.0.0:8080", --ops, "0.0.0.0:9090", --log-format, json]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      ONCEWARD_STORE: postgres://onceward:${ONCEWARD_DB_PASSWORD:-onceward}@postgres:5432/onceward?sslmode=disable
      ONCEWARD_UI_URL: http://127.0.0.1:8233
      ONCEWARD_ENCRYPTION_KEYS: ${ONCEWARD_ENCRYPTION_KEYS:-}
      ONCEWARD_CODEC_SECRET: ${ONCEWARD_CODEC_SECRET:-}
      ONCEWARD_CODEC_ORIGINS: http://127.0.0.1:8233
      OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
    volumes:
      - home:/var/lib/onceward
      - ${ONCEWARD_AGENT:-./deploy/agent.yaml}:/agent.yaml:ro
    tmpfs: [/tmp]
    # Longer than any tool's timeout, so that a running write can finish.
    stop_grace_period: 2m
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/readyz"]
      interval: 5s
      retries: 20
    depends_on:
      postgres: {condition: service_healthy}
      sample: {condition: service_healthy, restart: true}
      temporal-namespace: {condition: service_completed_successfully}

volumes:
  postgres:
  home:
