apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote .Release.Name }}
data:
  router.toml: {{ include "router.settings" . | toJson }}
