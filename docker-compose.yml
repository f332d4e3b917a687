# docs/deploying.md explains the profiles and the variables.
name: rankwatch

services:
  server: &server
    build: { context: ., target: server }
    restart: unless-stopped
    ports:
      - "${RANKWATCH_PUBLISH:-127.0.0.1:8642}:8642"
    env_file:
      - { path: .env, required: false }
    environment:
      RANKWATCH_HOST: 0.0.0.0
      RANKWATCH_PORT: 8642
      RANKWATCH_TOKEN: ${RANKWATCH_TOKEN:-}
      RANKWATCH_PUBLIC_URL: ${RANKWATCH_PUBLIC_URL:-http://localhost:8642}
      # Blank means SQLite on the volume. The password goes apart, so that it needs no escaping.
      RANKWATCH_DB: ${RANKWATCH_POSTGRES_PASSWORD:+postgresql://rankwatch@postgres/rankwatch}
      PGPASSWORD: ${RANKWATCH_POSTGRES_PASSWORD:-}
    volumes:
      - data:/data
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client as h; c = h.HTTPConnection('127.0.0.1', 8642);
          c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 60s
    depends_on:
      postgres: { condition: service_healthy, required: false }
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  demo:
    profiles: [demo]
    build: { context: ., target: demo }
    init: true
    command:
      - sh
      - -c
      - >-
        RANKWATCH_TOKEN="$${RANKWATCH_TOKEN:-$$(cat /data/token)}"
        exec rankwatch demo --url http://server:8642 ${SCENARIO:-}
    environment:
      RANKWATCH_TOKEN: ${RANKWATCH_TOKEN:-}
    volumes:
      - data:/data:ro
    depends_on:
      server: { condition: service_healthy }

  server-2: &further-server
    <<: *server
    profiles: [cluster]
    ports: []
    depends_on:
      server: { condition: service_healthy }  # which has written the token that all of them use

  server-3: *further-server

  nginx:
    profiles: [cluster]
    image: nginx:stable-alpine
    restart: unless-stopped
    ports:
      - "${RANKWATCH_CLUSTER_PUBLISH:-127.0.0.1:8640}:8642"
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    ulimits:
      nofile: 65536
    depends_on:
      server-2: { condition: service_healthy }
      server-3: { condition: service_healthy }
      postgres: { condition: service_healthy }

  postgres:
    profiles: [postgresql, cluster]
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: rankwatch
      POSTGRES_PASSWORD: ${RANKWATCH_POSTGRES_PASSWORD:-}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it initialises, a passing server answers on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rankwatch]
      interval: 5s
      retries: 12

volumes:
  data:
  postgres:
