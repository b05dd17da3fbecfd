# The demo, with a container a site and mutual TLS: `docker compose up`. See docs/deploy.md.
name: fedsc-demo

# Docker hands the user's proxy to every container, and these talk only to each other.
x-direct: &direct
  no_proxy: "*"
  NO_PROXY: "*"

x-container: &container
  environment: *direct
  image: fedsc-demo
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-script: &script
  <<: *container
  entrypoint: [with-kernels, sh, -euc]

x-site: &site
  <<: *script
  depends_on:
    operator: {condition: service_completed_successfully}
  command:
    - |
      fedsc demo files --out /data --site $$SITE
      fedsc site join /demo/$$SITE/inbox/invitation --state /var/lib/fedsc/site
      rm /demo/$$SITE/inbox/invitation
      exec fedsc site run --state /var/lib/fedsc/site --data /data/$$SITE.csv \
        --out /demo/$$SITE/results --threads 1 --once --patience 300

services:
  coordinator:
    <<: *container
    build: {context: ., dockerfile: deploy/Dockerfile, target: demo}
    pull_policy: build
    command:
      - coordinator
      - --state=/var/lib/fedsc/coordinator
      - --listen=0.0.0.0:7443
      - --public-address=coordinator:7443
      - --metrics=127.0.0.1:9464
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz')"]
      interval: 2s
      start_period: 2m
    volumes:
      - coordinator-state:/var/lib/fedsc

  # Invites the sites and creates the job. The job of an earlier run makes way.
  operator:
    <<: *script
    depends_on:
      coordinator: {condition: service_healthy}
    environment:
      <<: *direct
      FEDSC_CREDENTIAL: /var/lib/fedsc/coordinator/admin.credential
    command:
      - |
        for site in site-1 site-2 site-3 site-4 site-5; do
          fedsc site invite $$site --file /demo/$$site/inbox/invitation --valid-days 1
        done
        if fedsc job wait digits --timeout 0 >/dev/null 2>&1; then fedsc job delete digits; fi
        fedsc job create digits --clusters 10 --sites 5
    volumes:
      - coordinator-state:/var/lib/fedsc:ro
      - site-1-inbox:/demo/site-1/inbox
      - site-2-inbox:/demo/site-2/inbox
      - site-3-inbox:/demo/site-3/inbox
      - site-4-inbox:/demo/site-4/inbox
      - site-5-inbox:/demo/site-5/inbox

  site-1:
    <<: *site
    environment: {<<: *direct, SITE: site-1}
    volumes:
      - site-1-data:/data
      - site-1-state:/var/lib/fedsc
      - site-1-inbox:/demo/site-1/inbox
      - site-1-results:/demo/site-1/results

  site-2:
    <<: *site
    environment: {<<: *direct, SITE: site-2}
    volumes:
      - site-2-data:/data
      - site-2-state:/var/lib/fedsc
      - site-2-inbox:/demo/site-2/inbox
      - site-2-results:/demo/site-2/results

  site-3:
    <<: *site
    environment: {<<: *direct, SITE: site-3}
    volumes:
      - site-3-data:/data
      - site-3-state:/var/lib/fedsc
      - site-3-inbox:/demo/site-3/inbox
      - site-3-results:/demo/site-3/results

  site-4:
    <<: *site
    environment: {<<: *direct, SITE: site-4}
    volumes:
      - site-4-data:/data
      - site-4-state:/var/lib/fedsc
      - site-4-inbox:/demo/site-4/inbox
      - site-4-results:/demo/site-4/results

  site-5:
    <<: *site
    environment: {<<: *direct, SITE: site-5}
    volumes:
      - site-5-data:/data
      - site-5-state:/var/lib/fedsc
      - site-5-inbox:/demo/site-5/inbox
      - site-5-results:/demo/site-5/results

  # Only a demo knows the truth, and may see every site's labels.
  score:
    <<: *script
    network_mode: none
    depends_on:
      site-1: {condition: service_completed_successfully}
      site-2: {condition: service_completed_successfully}
      site-3: {condition: service_completed_successfully}
      site-4: {condition: service_completed_successfully}
      site-5: {condition: service_completed_successfully}
    command: ["fedsc demo score /demo/site-*/results/digits.labels.csv"]
    volumes:
      - site-1-results:/demo/site-1/results:ro
      - site-2-results:/demo/site-2/results:ro
      - site-3-results:/demo/site-3/results:ro
      - site-4-results:/demo/site-4/results:ro
      - site-5-results:/demo/site-5/results:ro

networks:
  default: {internal: true}

volumes:
  coordinator-state:
  site-1-data:
  site-1-state:
  site-1-inbox:
  site-1-results:
  site-2-data:
  site-2-state:
  site-2-inbox:
  site-2-results:
  site-3-data:
  site-3-state:
  site-3-inbox:
  site-3-results:
  site-4-data:
  site-4-state:
  site-4-inbox:
  site-4-results:
  site-5-data:
  site-5-state:
  site-5-inbox:
  site-5-results:
