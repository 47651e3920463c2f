# The whole exchange among three simulated sites, each with its own PostgreSQL on its own closed network.
# Only outboxes cross between them, through the `exchange` volume.
#
#   export ADMIN_PASSWORD=... READER_PASSWORD=...
#   docker compose -f docker/compose.yaml run --build --name omopstack-report report
#   docker cp omopstack-report:/work/report .

x-tool: &tool
  image: omopstack
  read_only: true
  tmpfs: /tmp
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-site: &site
  <<: *tool
  environment:
    PGPASSWORD: ${READER_PASSWORD:?Set READER_PASSWORD}

x-load: &load
  <<: *tool
  environment:
    PGPASSWORD: ${ADMIN_PASSWORD:?Set ADMIN_PASSWORD}
    READER_PASSWORD: ${READER_PASSWORD:?Set READER_PASSWORD}
  volumes: ["simulated:/simulated:ro", "./exchange:/scripts:ro"]

x-database: &database
  image: postgres:16
  shm_size: 512mb
  environment:
    POSTGRES_PASSWORD: ${ADMIN_PASSWORD:?Set ADMIN_PASSWORD}
  healthcheck:
    test: [CMD, pg_isready, --host, localhost]
    interval: 2s
    retries: 60

x-done: &done
  condition: service_completed_successfully

x-all-trained: &all-trained
  north-train: *done
  south-train: *done
  east-train: *done

services:
  prepare:
    <<: *tool
    build: {context: .., dockerfile: docker/Dockerfile}
    network_mode: none
    volumes: ["study:/study", "simulated:/simulated"]
    command: sh -c "omopstack init /study && omopstack simulate --out /simulated --people 30000"

  north-db:
    <<: *database
    networks: [north]
  north-load:
    <<: *load
    networks: [north]
    depends_on: {prepare: *done, north-db: {condition: service_healthy}}
    command: python /scripts/load.py /simulated/sim_commercial.duckdb postgresql://postgres@north-db/postgres
  north-train: &north
    <<: *site
    networks: [north]
    volumes: ["north:/work", "study:/study:ro", "exchange:/exchange", "./exchange:/scripts:ro"]
    depends_on: {north-load: *done}
    command: sh /scripts/site.sh train north postgresql://omopstack@north-db/postgres /study/study.json /exchange
  north-stack:
    <<: *north
    depends_on: *all-trained
    command: sh /scripts/site.sh stack north postgresql://omopstack@north-db/postgres /study/study.json /exchange

  south-db:
    <<: *database
    networks: [south]
  south-load:
    <<: *load
    networks: [south]
    depends_on: {prepare: *done, south-db: {condition: service_healthy}}
    command: python /scripts/load.py /simulated/sim_medicare.duckdb postgresql://postgres@south-db/postgres
  south-train: &south
    <<: *site
    networks: [south]
    volumes: ["south:/work", "study:/study:ro", "exchange:/exchange", "./exchange:/scripts:ro"]
    depends_on: {south-load: *done}
    command: sh /scripts/site.sh train south postgresql://omopstack@south-db/postgres /study/study.json /exchange
  south-stack:
    <<: *south
    depends_on: *all-trained
    command: sh /scripts/site.sh stack south postgresql://omopstack@south-db/postgres /study/study.json /exchange

  east-db:
    <<: *database
    networks: [east]
  east-load:
    <<: *load
    networks: [east]
    depends_on: {prepare: *done, east-db: {condition: service_healthy}}
    command: python /scripts/load.py /simulated/sim_ehr.duckdb postgresql://postgres@east-db/postgres
  east-train: &east
    <<: *site
    networks: [east]
    volumes: ["east:/work", "study:/study:ro", "exchange:/exchange", "./exchange:/scripts:ro"]
    depends_on: {east-load: *done}
    command: sh /scripts/site.sh train east postgresql://omopstack@east-db/postgres /study/study.json /exchange
  east-stack:
    <<: *east
    depends_on: *all-trained
    command: sh /scripts/site.sh stack east postgresql://omopstack@east-db/postgres /study/study.json /exchange

  report:
    <<: *tool
    network_mode: none
    volumes: ["lead:/work", "exchange:/exchange:ro"]
    depends_on: {north-stack: *done, south-stack: *done, east-stack: *done}
    command: omopstack report /exchange/stack --out /work/report

networks:
  north: {internal: true}
  south: {internal: true}
  east: {internal: true}

volumes: {study: {}, simulated: {}, exchange: {}, north: {}, south: {}, east: {}, lead: {}}
