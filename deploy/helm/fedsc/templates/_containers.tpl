{{/* What every container has. It ends inside volumeMounts, so that a caller can add its own. */}}
{{- define "fedsc.container" -}}
{{- $repository := required "Set image.repository to where you pushed the image." .Values.image.repository -}}
{{- if .Values.image.digest -}}
image: "{{ $repository }}@{{ .Values.image.digest }}"
{{- else -}}
image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
{{- end }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .Values.resources }}
{{- with .Values.envSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
# As variables, these also serve the commands that are run with kubectl exec.
env:
  - {name: FEDSC_STATE, value: /var/lib/fedsc/{{ .Values.role }}}
  {{- if eq .Values.role "coordinator" }}
  - {name: FEDSC_CREDENTIAL, value: /var/lib/fedsc/coordinator/admin.credential}
  {{- if not .Values.coordinator.tlsSecret }}
  - {name: FEDSC_COORDINATOR, value: "localhost:7443"}
  {{- end }}
  {{- else }}
  - {name: FEDSC_DATA, value: {{ toJson .Values.agent.data | quote }}}
  - {name: FEDSC_OUT, value: {{ if .Values.agent.resultsClaim }}/results{{ else }}/var/lib/fedsc/results{{ end }}}
  {{- if hasKey .Values.files "policy.toml" }}
  - {name: FEDSC_POLICY, value: /etc/fedsc/policy.toml}
  {{- end }}
  {{- end }}
volumeMounts:
  - {name: state, mountPath: /var/lib/fedsc}
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.files }}
  - {name: files, mountPath: /etc/fedsc, readOnly: true}
  {{- end }}
{{- end }}

{{- define "fedsc.flags" -}}
- --threads={{ .Values.threads }}
- --log-format=json
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "fedsc.coordinator" -}}
{{- $address := required "Set coordinator.publicAddress to the name that sites dial." .Values.coordinator.publicAddress -}}
{{- if not (regexMatch ":[0-9]+$" (toString $address)) -}}
{{- $address = printf "%v:%v" $address .Values.coordinator.service.port -}}
{{- end -}}
containers:
  - name: coordinator
    args:
      - coordinator
      - --listen=0.0.0.0:7443
      - {{ printf "--public-address=%s" $address | quote }}
      - --metrics=0.0.0.0:9464
      {{- if .Values.coordinator.tlsSecret }}
      - --tls-cert=/run/fedsc/tls/tls.crt
      - --tls-key=/run/fedsc/tls/tls.key
      - --tls-ca=/run/fedsc/tls/ca.crt
      {{- end }}
      {{- include "fedsc.flags" . | nindent 6 }}
    ports:
      - {name: grpc, containerPort: 7443}
      - {name: metrics, containerPort: 9464}
    # The kubelet has no client certificate, so it cannot use the gRPC health service.
    {{- range $probe, $failures := dict "startupProbe" 30 "readinessProbe" 3 "livenessProbe" 6 }}
    {{ $probe }}:
      httpGet: {path: /healthz, port: metrics, scheme: HTTPS}
      timeoutSeconds: 5
      failureThreshold: {{ $failures }}
    {{- end }}
    {{- include "fedsc.container" . | nindent 4 }}
      {{- if .Values.coordinator.tlsSecret }}
      - {name: tls, mountPath: /run/fedsc/tls, readOnly: true}
      {{- end }}
{{- end }}

{{- define "fedsc.agent" -}}
initContainers:
  - name: join
    # A site that has joined starts even though its invitation has since expired, or been deleted.
    command:
      - sh
      - -c
      - fedsc site join /run/fedsc/invitation/invitation || test -f "$FEDSC_STATE/site.credential"
    {{- include "fedsc.container" . | nindent 4 }}
      - {name: invitation, mountPath: /run/fedsc/invitation, readOnly: true}
containers:
  - name: agent
    args:
      - site
      - run
      - --metrics=127.0.0.1:9464
      {{- include "fedsc.flags" . | nindent 6 }}
    # Ready means connected. There is no liveness probe: a restart does not bring a coordinator back.
    readinessProbe:
      exec:
        command:
          - python
          - -c
          - |
            from urllib.request import ProxyHandler, build_opener
            build_opener(ProxyHandler({})).open("http://127.0.0.1:9464/healthz")
      timeoutSeconds: 5
    {{- include "fedsc.container" . | nindent 4 }}
      - {name: data, mountPath: /data, readOnly: true}
      {{- if .Values.agent.resultsClaim }}
      - {name: results, mountPath: /results}
      {{- end }}
{{- end }}
