{{- $name := include "stackfleet.name" . }}
{{- $scaling := .Values.worker.autoscaling }}
{{- if eq $scaling.kind "keda" }}
{{- /* Every replica reports the whole service's demand, hence the max. */}}
{{- $series := printf "stackfleet_wanted_slots{namespace=%q,service=%q,driver=~%q}" .Release.Namespace $name (join "|" .Values.worker.drivers) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "stackfleet.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ $name }}-worker
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "set worker.autoscaling.prometheusUrl" $scaling.prometheusUrl | quote }}
        query: {{ $scaling.query | default (printf "sum(max by (driver) (%s)) or vector(0)" $series) | quote }}
        threshold: {{ int .Values.worker.slots | quote }}
{{- else if eq $scaling.kind "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "stackfleet.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-worker}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: External
      external:
        metric:
          name: stackfleet_wanted_slots
          selector:
            matchLabels: {service: {{ $name }}}
            matchExpressions:
              - {key: driver, operator: In, values: {{ toJson .Values.worker.drivers }}}
        target: {type: AverageValue, averageValue: {{ int .Values.worker.slots | quote }}}
{{- else if ne $scaling.kind "none" }}
{{- fail "worker.autoscaling.kind must be none, keda or hpa" }}
{{- end }}
