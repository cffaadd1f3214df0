# Put POSTGRES_PASSWORD=... in a file named .env beside this one, then: docker compose up
services:
  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: thetaline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password and put it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays shut while the image is still making its first database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, thetaline]
      interval: 2s
      retries: 30

  thetaline:
    build: .
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    command: [thetaline, serve, --host, 0.0.0.0, --workers, "${THETALINE_WORKERS:-2}"]
    environment:
      THETALINE_DATABASE_URL: postgresql://thetaline@database/thetaline
      # Kept out of the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password and put it in .env}
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      database:
        condition: service_healthy

volumes:
  database:
