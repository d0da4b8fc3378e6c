# It runs before the release's other objects exist, so it has the database's URL and no settings or keys.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migration
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "router.labels" (list . "migration") | nindent 8 }}
    spec:
      {{- include "router.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migration
          args: [db, upgrade]
          {{- include "router.container" . | nindent 10 }}
          volumeMounts:
            - {name: home, mountPath: /var/lib/router}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
