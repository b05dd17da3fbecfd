{{- if .Values.files }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fedsc.metadata" . | nindent 2 }}
data:
  {{- toYaml .Values.files | nindent 2 }}
{{- end }}
