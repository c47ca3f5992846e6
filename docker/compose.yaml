# Two daemons on the CPU that share through PostgreSQL, and Prometheus. Run make-secrets first.
name: hone

x-honed: &honed
  image: hone:cpu
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  depends_on: [postgres]
  env_file: secrets/postgres.env
  environment:
    HONE_POSTGRES: host=postgres user=hone dbname=hone
    HONE_USERS: /run/secrets/users
    HONE_CERTIFICATE: /run/secrets/certificate
    HONE_KEY: /run/secrets/key
    HONE_LOG_FORMAT: json
  secrets: [users, certificate, key]

services:
  honed-a:
    <<: *honed
    ports: ["127.0.0.1:7341:7341"]
    volumes: ["store-a:/var/lib/hone"]

  honed-b:
    <<: *honed
    ports: ["127.0.0.1:7351:7341"]
    volumes: ["store-b:/var/lib/hone"]

  postgres:
    image: docker.io/library/postgres:15
    restart: unless-stopped
    env_file: secrets/postgres.env
    environment: {POSTGRES_USER: hone}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --username=hone]

  prometheus:
    image: docker.io/prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro", "prometheus:/prometheus"]

volumes: {store-a: {}, store-b: {}, postgres: {}, prometheus: {}}

secrets:
  users: {file: secrets/users}
  certificate: {file: secrets/honed.pem}
  key: {file: secrets/honed.key}
