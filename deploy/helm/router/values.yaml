image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullSecrets: []

# The database records it, and refuses any other.
environment: prod
replicas: 2

# Required: a Secret whose entries become variables. It has ROUTER_DATABASE_URL, and each `env:NAME` of the manifests.
envSecret: ""
# A Secret with the files of the home's keys/ folder. Required unless `settings` has `keys_vault`.
keysSecret: ""
# A ReadWriteMany PersistentVolumeClaim for the audit's archive files. Without it, a pod refuses to archive.
archiveClaim: ""
# An existing service account, such as one that Vault knows.
serviceAccountName: ""

# The text of router.toml, as a template. The server answers only to `public_url` and `allowed_hosts`.
settings: |
  [server]
  allowed_hosts = ["{{ .Release.Name }}", "{{ .Release.Name }}.{{ .Release.Namespace }}.svc"]

scheduler:
  enabled: true

# Longer than `server.grace_s` and `server.drain_s` together.
terminationGracePeriodSeconds: 60

resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}

# Further volumes for the server and the scheduler, such as certificates.
volumes: []
volumeMounts: []
