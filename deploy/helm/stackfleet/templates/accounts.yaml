{{- range list "server" "worker" }}
---
# One each, so that the servers do not get the workers' cloud role.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stackfleet.metadata" (list $ .) | nindent 2 }}
  annotations: {{ toJson (get $.Values .).serviceAccountAnnotations }}
{{- end }}
