{{- if .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fedsc.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fedsc.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- if eq .Values.role "coordinator" }}
  ingress:
    - ports: [{port: grpc}]
    {{- with .Values.coordinator.metricsFrom }}
    - ports: [{port: metrics}]
      from: {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
