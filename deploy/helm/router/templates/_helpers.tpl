{{/* The labels that select one component's pods. Takes a list of the root and the component's name. */}}
{{- define "router.labels" -}}
app.kubernetes.io/name: router
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "router.settings" -}}
{{ tpl .Values.settings . }}
{{- end }}

{{/* What every pod has. */}}
{{- define "router.pod" -}}
enableServiceLinks: false
automountServiceAccountToken: {{ not (empty .Values.serviceAccountName) }}
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What every container has. */}}
{{- define "router.container" -}}
image: "{{ required "Set image.repository to where you pushed the image." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
env:
  - {name: ROUTER_ENVIRONMENT, value: {{ quote .Values.environment }}}
envFrom:
  - secretRef:
      name: {{ required "Set envSecret to a Secret that has ROUTER_DATABASE_URL." .Values.envSecret | quote }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A pod's home is lost with it. So no key may be made there, and no archive written. */}}
{{- define "router.mounts" -}}
volumeMounts:
  - {name: home, mountPath: /var/lib/router}
  - {name: tmp, mountPath: /tmp}
  - {name: settings, mountPath: /var/lib/router/router.toml, subPath: router.toml, readOnly: true}
  - {name: archive, mountPath: /var/lib/router/archive, readOnly: {{ empty .Values.archiveClaim }}}
  {{- if .Values.keysSecret }}
  - {name: keys, mountPath: /var/lib/router/keys, readOnly: true}
  {{- else if not (regexMatch "(?m)^\\s*keys_vault\\s*=" .Values.settings) }}
  {{- fail "Set keysSecret, or keys_vault in settings: every replica needs the same root key." }}
  {{- end }}
  {{- range .Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "router.volumes" -}}
volumes:
  - {name: home, emptyDir: {}}
  - {name: tmp, emptyDir: {}}
  - {name: settings, configMap: {name: {{ quote .Release.Name }}}}
  {{- with .Values.archiveClaim }}
  - {name: archive, persistentVolumeClaim: {claimName: {{ quote . }}}}
  {{- else }}
  - {name: archive, emptyDir: {}}
  {{- end }}
  {{- with .Values.keysSecret }}
  - {name: keys, secret: {secretName: {{ quote . }}, defaultMode: 288}}  # 0440
  {{- end }}
  {{- range .Values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
