# linserve, Prometheus and Grafana on this machine's loopback address. See docs/operations.md.
name: linserve

x-hardened: &hardened
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  linserve:
    <<: *hardened
    build: ..
    read_only: true
    environment:
      LINSERVE_ADMIN_TOKEN: ${LINSERVE_ADMIN_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
      LINSERVE_READ_TOKEN: ${LINSERVE_READ_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["store:/data"]
    # Accepted requests get up to 30 s, and then training jobs 15 s.
    stop_grace_period: 50s

  prometheus:
    <<: *hardened
    image: prom/prometheus:v3.5.0
    read_only: true
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *hardened
    image: grafana/grafana:12.4.3
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to the password that Grafana's admin should have}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/linserve.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/linserve.json:/etc/grafana/dashboards/linserve.json:ro
      - grafana:/var/lib/grafana

volumes:
  store:
  prometheus:
  grafana:
