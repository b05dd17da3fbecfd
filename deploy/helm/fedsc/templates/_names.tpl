{{/* A StatefulSet's name must leave room for the suffix of its revision label. */}}
{{- define "fedsc.name" -}}
{{ printf "%s-%s" (.Release.Name | trunc 40 | trimSuffix "-") .Values.role }}
{{- end }}

{{- define "fedsc.selector" -}}
app.kubernetes.io/name: fedsc
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: {{ .Values.role }}
{{- end }}

{{- define "fedsc.metadata" -}}
name: {{ include "fedsc.name" . }}
labels:
  {{- include "fedsc.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
