{{- $server := list . "server" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "stackfleet.name" . }}
  labels: {{- include "stackfleet.selector" $server | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "stackfleet.selector" $server | nindent 4 }}
  ports:
    # A mesh would take the names for the protocols, and fail on TLS.
    - {name: grpc, port: 7450, targetPort: grpc, appProtocol: {{ .Values.tls.enabled | ternary "tls" "grpc" }}}
    - {name: http, port: 7451, targetPort: http, appProtocol: {{ include "stackfleet.scheme" . }}}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "stackfleet.name" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "stackfleet.selector" $server | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      scheme: {{ include "stackfleet.scheme" . }}
      {{- if .Values.tls.enabled }}
      tlsConfig:
        serverName: {{ include "stackfleet.host" . }}
        {{- with .Values.tls.caKey }}
        ca:
          secret: {name: {{ include "stackfleet.tlsSecret" $ }}, key: {{ quote . }}}
        {{- end }}
      {{- end }}
{{- end }}
