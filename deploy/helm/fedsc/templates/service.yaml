{{- if eq .Values.role "coordinator" }}
# The metrics port is left out, so that a load balancer never publishes it.
apiVersion: v1
kind: Service
metadata:
  {{- include "fedsc.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.coordinator.service.annotations }}
spec:
  type: {{ .Values.coordinator.service.type }}
  selector:
    {{- include "fedsc.selector" . | nindent 4 }}
  ports:
    # The name tells a service mesh to pass the connection through.
    - {name: tls, port: {{ .Values.coordinator.service.port }}, targetPort: grpc}
{{- end }}
