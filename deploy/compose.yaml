# Prefect on PostgreSQL, and one worker. docs/guides/gpu.md has the steps.
# Copy .env.example to .env, and fill it in. compose.gpu.yaml gives the worker a GPU.
name: cutline

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # Unlike the default, it rotates.

# The server runs from the worker's image, so that both have one version of Prefect.
x-cutline: &cutline
  <<: *service
  image: cutline:cpu
  pull_policy: never
  cap_drop: [ALL]

services:
  postgres:
    <<: *service
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: &database-password ${DATABASE_PASSWORD:?Set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Over TCP, because a first start answers on its socket before it is ready.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      start_period: 1m

  prefect:
    <<: *cutline
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        USER_ID: ${USER_ID:-1000}
    command: [prefect, server, start, --host, 0.0.0.0, --analytics-off]
    environment:
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: *database-password
      PREFECT_SERVER_API_AUTH_STRING: &login admin:${PREFECT_PASSWORD:?Set it in deploy/.env}
      PREFECT_SERVER_UI_API_URL: /api # Whichever address the browser came by.
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui # The default is one that only root can write.
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    # Whoever logs in here can run code on the workers.
    ports: ["${PREFECT_LISTEN:-127.0.0.1:4200}:4200"]
    networks: [default, database]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/ready')"]
      interval: 10s
      start_period: 2m

  worker:
    <<: *cutline
    command: [prefect, worker, start, --pool, cutline-cpu, --type, process, --limit, "1", --with-healthcheck]
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: *login
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
    env_file: &keys
      - { path: worker.env, required: false } # Keys for runs, such as AWS_SECRET_ACCESS_KEY.
    volumes: &folders
      - workspace:/workspace
      - cache:/cache
      - type: bind
        source: ${PHOTOS:?Set it in deploy/.env}
        target: /photos
        bind: { create_host_path: false } # A drive that is away must not look like an empty one.
    shm_size: 2gb
    stop_grace_period: 1m
    depends_on:
      prefect: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]
      interval: 30s
      start_period: 1m

  # docker compose run --rm review
  review:
    <<: *cutline
    profiles: [review]
    restart: "no"
    command: [cutline, review, --no-browser]
    environment: [CUTLINE_AUTHOR]
    env_file: *keys
    volumes: *folders
    network_mode: host # The app listens only on loopback, which must be the machine's.

networks:
  database: { internal: true }

volumes:
  postgres:
  workspace: # Holds people's decisions. `docker compose down --volumes` deletes them.
  cache:
