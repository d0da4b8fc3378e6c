# One host: PostgreSQL, the server and the scheduler. docs/guides/operator/containers.md has the commands.
name: router

x-router: &router
  image: kg-api-router:0.2.0
  environment:
    ROUTER_ENVIRONMENT: ${ROUTER_ENVIRONMENT:-prod}
    ROUTER_DATABASE_URL: postgresql://router@database/router
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  # The variables that manifests name as `env:NAME`.
  env_file:
    - path: secrets.env
      required: false
  volumes:
    # It holds the root key. Back that up apart from the database.
    - home:/var/lib/router
    - ./router.toml:/var/lib/router/router.toml:ro
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  # A stop takes up to `server.grace_s` and `server.drain_s`, which are 45 s together.
  stop_grace_period: 60s
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: router
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new database answers on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, router]
      interval: 2s
      retries: 30
    restart: unless-stopped

  migrate:
    <<: *router
    build: ..
    command: [db, upgrade]
    restart: "no"
    healthcheck: {disable: true}
    depends_on:
      database: {condition: service_healthy}

  server:
    <<: *router
    ports: ["127.0.0.1:8000:8000"]

  scheduler:
    <<: *router
    command: [schedule, --actor, scheduler]
    healthcheck: {disable: true}

volumes:
  database:
  home:
