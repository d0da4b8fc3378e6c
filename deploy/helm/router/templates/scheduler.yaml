{{- if .Values.scheduler.enabled }}
{{- $labels := include "router.labels" (list . "scheduler") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/settings: {{ include "router.settings" . | sha256sum | quote }}
    spec:
      {{- include "router.pod" . | nindent 6 }}
      containers:
        - name: scheduler
          args: [schedule, --actor, scheduler]
          {{- include "router.container" . | nindent 10 }}
          {{- include "router.mounts" . | nindent 10 }}
      {{- include "router.volumes" . | nindent 6 }}
{{- end }}
