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
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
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

{{/* Kubernetes kills the whole container at its limit, so a step must know to stay below it. */}}
{{- define "fedsc.memory" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" . -}}
{{- if not (hasKey $units $unit) -}}
{{- fail "Write resources.limits.memory in Mi or Gi." -}}
{{- end -}}
{{- divf (mulf (trimSuffix $unit .) (get $units $unit)) 3 1048576 | floor | int64 -}}M
{{- end }}

{{- define "fedsc.flags" -}}
- --threads={{ .Values.threads }}
{{- with dig "limits" "memory" "" .Values.resources }}
- --memory={{ include "fedsc.memory" (toString .) }}
{{- end }}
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
      # gRPC takes this address for IPv6 too.
      - --listen=0.0.0.0:7443
      - {{ printf "--public-address=%s" $address | quote }}
      # Probes go to the pod's own address, of either family.
      - --metrics=[$(POD_IP)]:9464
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
    # A site that has joined starts even though its invitation has since been deleted. Any refusal stops it.
    command:
      - sh
      - -c
      - |
        invitation=/run/fedsc/invitation/invitation
        if [ -e $invitation ] || [ ! -e "$FEDSC_STATE/site.credential" ]; then fedsc site join $invitation; fi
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
