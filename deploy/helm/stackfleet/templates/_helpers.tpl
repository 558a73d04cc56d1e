{{/* Short enough to take a component's name after it. */}}
{{- define "stackfleet.name" -}}
{{- contains "stackfleet" .Release.Name | ternary .Release.Name (printf "%s-stackfleet" .Release.Name) | trunc 56 | trimSuffix "-" -}}
{{- end }}

{{- define "stackfleet.host" -}}
{{ include "stackfleet.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "stackfleet.scheme" -}}
{{ .Values.tls.enabled | ternary "https" "http" }}
{{- end }}

{{- define "stackfleet.secret" -}}
{{ required "set secretName to a Secret with database-url, key, admin-token and worker-token" .Values.secretName | quote }}
{{- end }}

{{- define "stackfleet.tlsSecret" -}}
{{ required "set tls.secretName, or tls.enabled=false if something else encrypts the traffic" .Values.tls.secretName | quote }}
{{- end }}

{{/* The rest take a list of the root and a component: "server" or "worker". */}}

{{- define "stackfleet.selector" -}}
app.kubernetes.io/name: stackfleet
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "stackfleet.metadata" -}}
name: {{ include "stackfleet.name" (first .) }}-{{ last . }}
labels: {{- include "stackfleet.selector" . | nindent 2 }}
{{- end }}

{{- define "stackfleet.pod" -}}
{{- $root := first . }}
{{- $own := get $root.Values (last .) -}}
serviceAccountName: {{ include "stackfleet.name" $root }}-{{ last . }}
automountServiceAccountToken: false
# A Service named stackfleet would otherwise set STACKFLEET_* variables.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "stackfleet.selector" . | nindent 8 }}
{{- end }}

{{/* It ends in the list of variables, for the caller to continue. */}}
{{- define "stackfleet.container" -}}
{{- $root := first . }}
{{- $own := get $root.Values (last .) }}
{{- $image := $root.Values.image -}}
name: {{ last . }}
image: "{{ required "set image.repository to where you pushed the image" $image.repository }}:{{ $image.tag | default $root.Chart.AppVersion }}"
args: [{{ last . }}]
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson $own.resources }}
envFrom: {{ toJson $own.envFrom }}
env:
  - {name: STACKFLEET_LOG_FORMAT, value: json}
  {{- with $root.Values.tracing.endpoint }}
  - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
  {{- end }}
  {{- range $own.env }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
