{{- $worker := list . "worker" }}
{{- $tls := .Values.tls }}
{{- $hasCa := and $tls.enabled $tls.caKey }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stackfleet.metadata" $worker | nindent 2 }}
spec:
  {{- if eq .Values.worker.autoscaling.kind "none" }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  # A worker has no listener to probe. One that is refused exits, and so holds an upgrade back.
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "stackfleet.selector" $worker | nindent 6 }}
  template:
    metadata:
      labels: {{- include "stackfleet.selector" $worker | nindent 8 }}
      annotations: {{ toJson .Values.worker.podAnnotations }}
    spec:
      {{- include "stackfleet.pod" $worker | nindent 6 }}
      terminationGracePeriodSeconds: {{ int .Values.worker.drainSeconds }}
      containers:
        - {{ include "stackfleet.container" $worker | indent 10 | trim }}
            - {name: STACKFLEET_SERVER, value: "{{ include "stackfleet.scheme" . }}://{{ include "stackfleet.host" . }}:7450"}
            - {name: STACKFLEET_TOKEN_FILE, value: /secrets/worker/token}
            - {name: STACKFLEET_DRIVER, value: {{ join "," .Values.worker.drivers | quote }}}
            - {name: STACKFLEET_SLOTS, value: {{ int .Values.worker.slots | quote }}}
            {{- if $hasCa }}
            - {name: STACKFLEET_TLS_CA, value: /secrets/tls/ca.crt}
            {{- end }}
            {{- if $tls.clientSecretName }}
            - {name: STACKFLEET_TLS_CERT, value: /secrets/client/tls.crt}
            - {name: STACKFLEET_TLS_KEY, value: /secrets/client/tls.key}
            {{- end }}
          volumeMounts:
            - {name: worker, mountPath: /secrets/worker, readOnly: true}
            - {name: state, mountPath: /var/lib/stackfleet}
            {{- if $hasCa }}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            {{- end }}
            {{- if $tls.clientSecretName }}
            - {name: client, mountPath: /secrets/client, readOnly: true}
            {{- end }}
            {{- range .Values.worker.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      # Of the servers' Secrets, a worker sees only its token and the authority.
      volumes:
        - name: worker
          secret:
            secretName: {{ include "stackfleet.secret" . }}
            items: [{key: worker-token, path: token}]
        - {name: state, emptyDir: {}}
        {{- if $hasCa }}
        - name: tls
          secret:
            secretName: {{ include "stackfleet.tlsSecret" . }}
            items: [{key: {{ quote $tls.caKey }}, path: ca.crt}]
        {{- end }}
        {{- with $tls.clientSecretName }}
        - name: client
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- range .Values.worker.volumes }}
        - {{ toJson . }}
        {{- end }}
