# No value holds a secret: those are named Secrets, which you make yourself. See docs/deploy.md.

# coordinator or agent
role: coordinator

image:
  # Where you pushed the image that deploy/Dockerfile builds. Required.
  repository: ""
  # Default: the chart's appVersion. A digest (sha256:...) takes its place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

coordinator:
  # HOST or HOST:PORT, as sites dial it. Required.
  publicAddress: ""
  # A Secret with tls.crt, tls.key and ca.crt, in place of a certificate from the built-in CA.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 7443
    annotations: {}
  # NetworkPolicy peers that may read /metrics.
  metricsFrom: []

agent:
  # A Secret with the key "invitation". Required. It can be deleted once the site has joined.
  invitationSecret: ""
  # A claim that holds the rows, mounted read-only at /data. Required.
  dataClaim: ""
  # Each is FILE or NAME=FILE, as for --data.
  data: [/data/rows.csv]
  # A claim for labels and reports. Default: the folder "results" on the state volume.
  resultsClaim: ""

# The volume for keys, jobs and summaries. It must be block storage: SQLite is unsafe on NFS.
state:
  size: 10Gi
  storageClass: ""

# Further flags for `fedsc coordinator` or `fedsc site run`.
extraArgs: []
# Files by name, mounted in /etc/fedsc, for flags that take one. An agent takes policy.toml as its policy.
files: {}
# A Secret of environment variables, such as HTTPS_PROXY with its login.
envSecret: ""

# Shuts every port but the coordinator's own.
networkPolicy: true

threads: 2
resources:
  requests: {cpu: 500m, memory: 1Gi}
  # A third of it is passed as --memory, which holds for each of a coordinator's two workers.
  limits: {memory: 8Gi}
nodeSelector: {}
tolerations: []
